import textwrap

import pytest

PREAMBLE = """
import os
from datetime import datetime, timedelta
from airflow import DAG, Dataset
from airflow.decorators import task, task_group
from airflow.models.param import Param
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
from airflow.sensors.external_task import ExternalTaskMarker
from airflow.utils.task_group import TaskGroup
from probe import is_open, note, wait_at

def days(count):
    return {"schedule": "@daily", "start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, count)}

def empty(task_id, **options):
    return EmptyOperator(task_id=task_id, **options)

def step(task_id, waits_at=None, fails_until=None, on=None, **options):
    '''Notes its date under `dag.task`. May wait at a gate, or fail while one is shut: always, or `on` a date.'''
    def work(ti, ds=None):
        note(f"{ti.dag_id}.{task_id}", ds)
        if on in (None, ds):
            if waits_at:
                wait_at(waits_at)
            if fails_until and not is_open(fails_until):
                raise RuntimeError("the gate is shut")
    return PythonOperator(task_id=task_id, python_callable=work, **options)
"""

FAULTY_SCHEDULER = """
from orchestrator.executors.local import LocalExecutor
from orchestrator.scheduler import gate
from probe import is_open

class Lossy(LocalExecutor):
    def submit(self, dispatches):
        super().submit([each for each in dispatches if each.task.task_id != "lost" or is_open("found")])

def tend_unless_cursed(memory, step, dag, tend=gate._tend):
    assert dag.status.dag_id != "cursed"
    tend(memory, step, dag)

gate._tend = tend_unless_cursed
"""


@pytest.fixture(scope="session")
def write_dags():
    return lambda home, source, name="dags": home.write_dag(name, PREAMBLE + textwrap.dedent(source))


@pytest.fixture(scope="session")
def plant_faults():
    """Tries of tasks called `lost` reach no worker until the gate `found` is open, and the DAG `cursed` fails."""

    def configure(home):
        # Among the plugins, it would make each try import the scheduler.
        home.write("faults/lossy.py", FAULTY_SCHEDULER)
        home.env["PYTHONPATH"] = f"{home.path / 'faults'}:{home.path / 'plugins'}"
        home.configure("core.executor", "lossy.Lossy")

    return configure
