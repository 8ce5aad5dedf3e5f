"""Mapping, XCom, templates and the context under a real scheduler. All scenarios share one."""

import pytest

pytestmark = pytest.mark.smoke

SHAPES = """
from dataclasses import dataclass

@dataclass
class Box:
    size: tuple
"""

DAGS = """
import math
from datetime import datetime
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.exceptions import AirflowSkipException
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from probe import note
from shapes import Box

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}

@task
def give(value):
    return value

@task(trigger_rule="all_done")
def show(value, ti=None):
    note(ti.task_id, repr(value))

@task
def halve(n):
    if n % 2:
        raise AirflowSkipException
    return n // 2

with DAG("maps", **ONCE):
    numbers, letters = give([2, 3, 4]), give({"a": 1, "b": 2})
    halves = halve.expand(n=numbers)
    show.override(task_id="with_gaps")(halves)
    show.override(task_id="over_gaps")(give.override(trigger_rule="none_failed").expand(value=halves.concat(letters)))
    show.override(task_id="zipped")(give.expand(value=numbers.map(str).zip(letters)))

    @task_group
    def lane(n):
        return give(halve(n))

    show.override(task_id="lanes")(lane.expand(n=numbers))

with DAG("bad_map", **ONCE):
    give.expand(value=give("text"))

with DAG("values", **ONCE):
    show.override(task_id="odd_values")(give([math.inf, "\\0", {1: b"x"}, Box((1, 2))]))

    @task
    def remember():
        Variable.set("api_token", "t0ps3cret")

    remember() >> BashOperator(task_id="secret", bash_command="echo is {{ var.value.api_token }}")

def look_back(ti, ds, prev_data_interval_end_success, dag_run, **rest):
    earlier = ti.xcom_pull("look_back", include_prior_dates=True)
    states = [each.state for each in dag_run.get_task_instances()]
    note("look_back", [ds, earlier, prev_data_interval_end_success, states])
    return ds

with DAG("days", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 2), max_active_runs=1):
    PythonOperator(task_id="look_back", python_callable=look_back)
"""


@pytest.fixture(scope="module")
def ran(module_home):
    module_home.write("dags/shapes.py", SHAPES)
    module_home.write_dag("scenarios", DAGS)
    module_home.start_scheduler()
    for dag_id, count in {"maps": 1, "bad_map": 1, "values": 1, "days": 2}.items():
        module_home.finished_runs(dag_id, count)
    return module_home


def test_maps_close_the_gaps_that_skips_leave(ran):
    assert ran.notes("with_gaps") == ran.notes("lanes") == ["[1, 2]"]
    assert ran.notes("over_gaps") == ["[1, 2, ('a', 1), ('b', 2)]"]
    assert ran.notes("zipped") == ["[('2', ('a', 1)), ('3', ('b', 2))]"]


def test_a_map_over_text_fails_its_source(ran):
    assert ran.states("bad_map") == {"give": "failed", "give__1": "upstream_failed"}
    assert "must be a list or a dict, not str" in ran.log("bad_map", "give")


def test_values_that_json_lacks_come_back(ran):
    assert ran.notes("odd_values") == ["[inf, '\\x00', {'1': b'x'}, Box(size=(1, 2))]"]


def test_a_templated_secret_is_masked_in_the_log(ran):
    log = ran.log("values", "secret")
    assert "is ***" in log
    assert "t0ps3cret" not in log


def test_a_run_sees_the_one_before(ran):
    assert ran.notes("look_back") == [
        ["2024-01-01", None, None, ["running"]],
        ["2024-01-02", "2024-01-01", "2024-01-02 00:00:00+00:00", ["running"]],
    ]
