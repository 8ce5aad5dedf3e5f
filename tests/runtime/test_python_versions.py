"""What Python has changed since 3.11, as a DAG file meets it. tests/services runs this file on each version."""

import sys
import zipfile

import pytest

POOLS = """
import multiprocessing, os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable

@dataclass
class Square:
    area: int

def square(side):
    print("It has read", Variable.get("api_password"))
    return Square(side * side)

with DAG("NAME", schedule="@once", start_date=datetime(2024, 1, 1)):
    @task
    def in_pool(method):
        with multiprocessing.get_context(method).Pool(1) as pool:
            return [each.area for each in pool.map(square, [2, 3])]

    @task
    def by_default():
        with ProcessPoolExecutor(1) as pool:
            return [each.area for each in pool.map(square, [2, 3])]

    by_default()
    for method in METHODS:
        in_pool.override(task_id=method)(method)
"""
ANNOTATED = """
from datetime import datetime
from typing import TYPE_CHECKING
from airflow.sdk import BaseOperator, dag, task, task_group
from airflow.operators.python import PythonOperator
from probe import note
if TYPE_CHECKING:
    from airflow.sdk import Context
    from pandas import DataFrame

class Own(BaseOperator):
    def __init__(self, frame: DataFrame | None = None, **kwargs):
        super().__init__(**kwargs)

    def execute(self, context: Context) -> DataFrame:
        return "own"

def called_back(context: Context):
    note("called back")

def plain(ds: DataFrame) -> DataFrame:
    return ds

@dag(schedule="@once", start_date=datetime(2024, 1, 1))
def annotated(size: DataFrame = 1):
    @task(on_success_callback=called_back)
    def split(size: DataFrame) -> dict[str, int]:
        return {"left": size}

    @task
    def passes(frame: DataFrame) -> DataFrame:
        return frame

    @task_group
    def group(frame: DataFrame):
        passes(frame)

    group(split(size)["left"])
    Own(task_id="own") >> PythonOperator(task_id="plain", python_callable=plain)

annotated()
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    home.cli("variables", "set", "api_password", "hunter2-hunter2")
    home.write_dag("pools", POOLS.replace("NAME", "pools").replace("METHODS", "('fork', 'forkserver', 'spawn')"))
    with zipfile.ZipFile(home.dags / "packed.zip", "w") as archive:
        archive.writestr("packed.py", POOLS.replace("NAME", "packed").replace("METHODS", "['spawn']"))
    # From 3.14, annotations are evaluated only when someone asks for them.
    home.write_dag("annotated", "from __future__ import annotations" * (sys.version_info < (3, 14)) + ANNOTATED)
    home.start_scheduler()
    return home


@pytest.mark.parametrize(
    ("dag_id", "task"),
    [("pools", "by_default"), ("pools", "fork"), ("pools", "forkserver"), ("pools", "spawn"), ("packed", "spawn")],
)
def test_a_pool_runs_the_functions_of_a_dag_file_as_part_of_the_try(home, dag_id, task):
    home.finished_runs(dag_id)
    log = home.log(dag_id, task)
    assert home.xcom(dag_id, task) == [4, 9], log
    assert "It has read ***" in log
    assert not [word for word in ("hunter2", "Warning", "Traceback") if word in log], log


def test_annotations_may_name_what_only_type_checkers_import(home):
    assert home.finished_runs("annotated")[0].state == "success"
    assert (home.xcom("annotated", "split", "left"), home.xcom("annotated", "group.passes")) == (1, 1)
    home.wait_for(lambda: home.notes("called back"))
