import textwrap

import pytest

PREAMBLE = '''
import ctypes, os, signal, subprocess, sys, time
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from probe import HOME, is_open, note, wait_at

RETRY_AT_ONCE = {"retries": 1, "retry_delay": timedelta(0)}

def once(dag_id, **options):
    return DAG(dag_id, **{"schedule": "@once", "start_date": datetime(2024, 1, 1)} | options)

def by_hand(dag_id, **options):
    return once(dag_id, schedule=None, **options)

def tell(event):
    """A callback that notes the state and the try that it sees."""
    return lambda context: note(f"{context['dag'].dag_id}.{event}", [context["ti"].state, context["ti"].try_number])

@task
def gated(ti=None, run_id=None):
    """Notes its process under its run's id, and waits at the gate of that name."""
    note(run_id, os.getpid())
    wait_at(run_id)
    note(f"{run_id} ended")
    return run_id

@task
def after(value, run_id=None):
    note(f"{run_id} after", value)
'''


@pytest.fixture(scope="session")
def write_dags():
    return lambda home, source, name="dags": home.write_dag(name, PREAMBLE + textwrap.dedent(source))
