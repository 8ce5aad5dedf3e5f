"""What holds under every executor."""

import contextlib
import re
import shutil

import pytest

from tests.executors.pod_api import PodApi

DAG = """
import os
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator, Variable
from airflow.operators.bash import BashOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent
from probe import note, wait_at

class Soon(BaseTrigger):
    def serialize(self):
        return f"{__name__}.Soon", {}

    async def run(self):
        yield TriggerEvent(os.environ["ORCH_HOME"])

class Deferring(BaseOperator):
    def execute(self, context):
        print("before the trigger")
        self.defer(trigger=Soon(), method_name="resume")

    def resume(self, context, event):
        print("after the trigger")
        return event

class Endless(BaseOperator):
    def execute(self, context):
        note("endless")
        wait_at("never")

    def on_kill(self):
        note("killed")

@task
def slow():
    note("slow", os.environ["ORCH_HOME"])
    print("so far:", Variable.get("api_password"))
    wait_at("slow")
    return {"rows": 3}

@task(retries=1, retry_delay=timedelta(0), on_retry_callback=lambda context: print("the retry callback"))
def flaky(result, ti=None):
    assert ti.try_number == 2, "not yet"
    return result["rows"]

def reusing(task_id):
    @task(task_id=task_id, trigger_rule="all_done", executor_config={"reuse_process": True})
    def says(word):
        print("the word is", word, Variable.get("api_password"))
        return os.getpid()

    return says

with DAG("contract", schedule="@once", start_date=datetime(2024, 1, 1)):
    flaky(slow())
    Deferring(task_id="deferring")
    BashOperator(task_id="shell", bash_command="airflow variables get api_password && $ORCH_PYTHON -c 'import airflow'")
    Endless(task_id="endless")
    # The first import on a machine writes `__pycache__`, which counts as a change to the plugins.
    reusing("compiles")("nothing") >> reusing("reuses")("one") >> reusing("reuses_too")("two")
    Endless(task_id="misrouted", executor="NoSuchExecutor", retries=3)
"""


@pytest.fixture(params=["local", "celery", "dask", "kubernetes", "celery-http", "dask-http", "kubernetes-http"])
def engine(request, cluster):
    cluster.home.write_dag("contract", DAG)
    cluster.home.cli("variables", "set", "api_password", "hunter2-hunter2")
    kind, _, is_on_http = request.param.partition("-")
    start_server = cluster.use_http(is_for_pods=kind == "kubernetes") if is_on_http else lambda: None
    with contextlib.ExitStack() as stack:
        if kind == "celery":
            cluster.use_celery()()
            cluster.machine("worker").start("celery", "worker")
        elif kind == "dask":
            cluster.use_dask()()
            cluster.start_dask_worker(cluster.machine("worker"))
        elif kind == "kubernetes":
            stack.enter_context(PodApi(cluster))
        start_server()
        yield kind


def test_tries_run_stop_retry_and_outlive_the_scheduler(cluster, engine):
    home = cluster.home
    first = home.start_scheduler()
    home.wait_for(lambda: home.notes("slow") and home.notes("endless"))
    assert (home.notes("slow") == [str(home.path)]) == (engine == "local")
    home.wait_for(lambda: "so far: ***" in home.log("contract", "slow"))
    home.wait_for(lambda: home.instances("contract")["reuses_too"].end_date)

    first.kill()
    home.start_scheduler()
    home.cli("tasks", "mark", "contract", "failed", "--past", "-t", "endless", "--yes")
    home.wait_for_state("contract", "endless", "failed")
    home.open_gate("slow")
    home.finished_runs("contract")

    ended = {name: (each.state, each.try_number) for name, each in home.instances("contract").items()}
    assert ended == {
        "slow": ("success", 1),
        "flaky": ("success", 2),
        "deferring": ("success", 1),
        "shell": ("success", 1),
        "endless": ("failed", 1),
        "misrouted": ("failed", 1),
    } | dict.fromkeys(("compiles", "reuses", "reuses_too"), ("failed" if engine == "kubernetes" else "success", 1))
    if engine == "kubernetes":
        assert "its own pod, so a task cannot have reuse_process" in home.log("contract", "reuses")
    else:
        assert home.xcom("contract", "reuses") == home.xcom("contract", "reuses_too")
        assert re.findall("the word is (.*)", home.log("contract", "reuses_too")) == ["two ***"]
    assert [len(home.notes(key)) for key in ("slow", "endless", "killed")] == [1, 1, 1]
    assert home.xcom("contract", "flaky") == 3
    assert "INFO - ***" in home.log("contract", "shell")
    assert home.xcom("contract", "deferring") == str(home.path), "triggers run beside the scheduler"
    home.wait_for(lambda: "the retry callback" in home.log("contract", "flaky", try_number=1))

    for machine in cluster.machines:
        machine.close()
        shutil.rmtree(machine.path, ignore_errors=True)
    before, _, after = home.cli("tasks", "logs", "contract", "deferring").stdout.partition("after the trigger")
    assert before.count("before the trigger") == 1 and after
    assert "AssertionError: not yet" in home.log("contract", "flaky", try_number=1)
    assert "hunter2" not in home.log("contract", "slow")
    assert "asks for the executor 'NoSuchExecutor'" in home.log("contract", "misrouted")
