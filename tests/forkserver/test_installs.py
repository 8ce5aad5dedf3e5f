"""What is installed or upgraded under a running scheduler is seen by parses, tries, callbacks and triggers."""

import pytest

from orchestrator.store import files
from tests.support.home import Home
from tests.support.venvs import Venv

PACKAGE = """
from airflow.triggers.base import BaseTrigger, TriggerEvent
from probe import is_open, note
import asyncio

VERSION = {version}

class Trigger(BaseTrigger):
    def __init__(self, gate):
        self.gate = gate

    def serialize(self):
        return "acme.Trigger", dict(gate=self.gate)

    async def run(self):
        note("hosted", self.gate)
        while self.gate and not is_open(self.gate):
            await asyncio.sleep(0.05)
        yield TriggerEvent(VERSION)
"""
DAG = """
import acme, psutil
from airflow import DAG
from airflow.models import BaseOperator
from probe import note

class Defer(BaseOperator):
    def execute(self, context):
        note(context["run_id"], ["try", acme.VERSION])
        self.defer(trigger=acme.Trigger(context["dag_run"].conf.get("gate")), method_name="resume")

    def resume(self, context, event):
        note(context["run_id"], ["trigger", event])

with DAG("uses", schedule=None, on_success_callback=lambda c: note(c["run_id"], ["callback", acme.VERSION])):
    Defer(task_id=f"v{acme.VERSION}")
    Defer(task_id="always")
"""
REUSES = """
from airflow import DAG
from airflow.decorators import task

with DAG("reuses", schedule=None):
    task(lambda: __import__("acme").VERSION, task_id="looks", executor_config={"reuse_process": True})()
"""
LONG = """
from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import wait_at

with DAG("long", schedule=None):
    PythonOperator(task_id="wait", python_callable=wait_at, op_args=["end"])
"""


@pytest.fixture
def venv(tmp_path):
    return Venv(tmp_path / "venv")


@pytest.fixture
def home(tmp_path, venv):
    home = Home(tmp_path / "home")
    home.command = [venv.python, *Home.command[1:]]
    yield home
    home.close()


def known(home, file):
    with home.db.read() as tx:
        return files.known(tx).get(file)


def trigger(home, dag_id, *options):
    home.orch("dags", "trigger", dag_id, *options)


def test_installs_and_upgrades_need_no_restart_and_disturb_no_try(home, venv):
    home.write_dag("uses", DAG)
    home.write_dag("long", LONG)
    home.start_scheduler()
    assert "acme" in home.wait_for(lambda: known(home, "uses.py")).error.message
    home.wait_for(lambda: known(home, "long.py"))
    trigger(home, "long")
    home.wait_for_state("long", "wait", "running")

    for version, options in enumerate([["--editable"], [], []], start=1):
        before = known(home, "uses.py").parsed_at
        venv.install("acme", version, {"__init__.py": PACKAGE.format(version=version)}, *options)
        home.wait_for(lambda before=before: (file := known(home, "uses.py")).parsed_at > before and not file.error)
        run_id = f"after_{version}"
        trigger(home, "uses", "--run-id", run_id)
        home.wait_for(lambda run_id=run_id: any(seer == "callback" for seer, _ in home.notes(run_id)))
        assert {*map(tuple, home.notes(run_id))} == {(seer, version) for seer in ("try", "trigger", "callback")}
        assert home.states("uses", run_id)[f"v{version}"] == "success"
        if version == 1:  # A trigger that goes on waiting keeps its process, and the old version, alive.
            trigger(home, "uses", "--run-id", "waiting", "--conf", '{"gate": "never"}')
            home.wait_for(lambda: "never" in home.notes("hosted"))

    home.open_gate("end")
    assert home.finished_runs("long")[0].state == "success"
    assert home.instances("long")["wait"].try_number == 1


def test_an_upgrade_reaches_a_task_that_reuses_its_process(home, venv):
    home.write_dag("reuses", REUSES)
    for version in (1, 2):
        venv.install("acme", version, {"__init__.py": f"VERSION = {version}"})
        if version == 1:
            home.start_scheduler()
            home.wait_for(lambda: known(home, "reuses.py"))
        home.cli("dags", "trigger", "reuses")
        home.finished_runs("reuses", version)
        assert home.xcom("reuses", "looks") == version
