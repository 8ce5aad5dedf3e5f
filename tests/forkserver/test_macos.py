"""The path that orch takes on macOS, run on Linux with the calls that a Mac lacks taken away."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import pytest
import urllib3

from tests.support.waiting import free_port

AS_MACOS = {"PYTHONPATH": str(Path(__file__).parents[1] / "support" / "macos")}
SOURCE = """
import os, subprocess, sys, time
from datetime import datetime, timedelta
import sitecustomize
from airflow import DAG
from airflow.decorators import task
from airflow.models.baseoperator import chain
from airflow.operators.bash import BashOperator
from probe import note

assert not sitecustomize.is_fork and not hasattr(os, "waitid")
ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}
ASKS = "from airflow.models import Variable; print(Variable.get('api_password'))"

with DAG("plain", **ONCE):
    @task
    def asks():
        return "hunter2-hunter2" in subprocess.check_output([sys.executable, "-c", ASKS], text=True)

    asks()
    BashOperator(task_id="tells", bash_command=f'{sys.executable} -c "{ASKS}" && echo done')
    BashOperator(task_id="leaves", bash_command="sleep 600 &>/dev/null & echo $!")
    BashOperator(
        task_id="overruns",
        bash_command="(sleep 600 & echo $! > $ORCH_HOME/orphan); trap '' TERM; sleep 600",
        execution_timeout=timedelta(seconds=1),
    )

    @task(memory_limit="150M")
    def swells():
        held = b"x" * (300 << 20)
        time.sleep(60)

    swells()
    reusing = task(lambda: os.getpid(), executor_config={"reuse_process": True})
    chain(*(reusing.override(task_id=f"reusing_{number}")() for number in range(5)))

with DAG("stays", schedule=None):
    @task(retries=1, retry_delay=timedelta(0))
    def works(run_id=None, ti=None):
        if ti.try_number == 1:
            orphan = int(subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True))
            detached = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
            note(run_id, [os.getpid(), orphan, detached])
            time.sleep(600)

    works()
"""
OF_A_TEAM = """
from datetime import datetime
import sitecustomize
from airflow import DAG
from airflow.operators.bash import BashOperator

assert not sitecustomize.is_fork
with DAG("of_sales", schedule="@once", start_date=datetime(2024, 1, 1)):
    BashOperator(task_id="tells", bash_command="echo $ORCH_TEAM")
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    home.env |= AS_MACOS
    home.configure("core.killed_task_cleanup_time", 1)
    home.cli("variables", "set", "api_password", "hunter2-hunter2")
    home.write_dag("mac", SOURCE)
    home.configure("team.sales.dags", home.write("sales/sales.py", OF_A_TEAM).parent)
    home.port = free_port()
    home.start("standalone", "--port", home.port)
    home.finished_runs("plain")
    return home


def alive(pids):
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [pid] if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE else []
    return found


def start_run(home, run_id):
    """Return the try's process, an orphan in its session, and a child that has left the session."""
    home.cli("dags", "trigger", "stays", "--run-id", run_id)
    return home.wait_for(lambda: home.notes(run_id))[0]


def test_a_process_can_be_reused(home):
    """A try may be handed out just before the last one's process is free."""
    assert len({int(home.xcom("plain", f"reusing_{number}")) for number in range(5)}) < 5


def test_tasks_run_in_new_interpreters_and_their_programs_reach_the_server(home):
    assert home.xcom("plain", "asks") is True
    assert home.xcom("plain", "tells") == "done"
    assert "hunter2" not in home.log("plain", "tells")
    assert urllib3.request("GET", f"http://127.0.0.1:{home.port}/login").status == 200
    assert "Traceback" not in home.service_log


def test_limits_of_time_and_memory_hold(home):
    states = home.states("plain")
    assert (states["overruns"], states["swells"]) == ("failed", "failed")
    assert not alive([int((home.path / "orphan").read_text())])
    assert "passed its memory_limit" in home.log("plain", "swells")


def test_a_team_without_a_user_of_its_own_works(home):
    home.finished_runs("of_sales")
    assert home.xcom("of_sales", "tells") == "sales"


def test_a_stop_ends_the_whole_tree(home):
    pids = start_run(home, "stopped")
    home.cli("tasks", "mark", "stays", "failed", "--run-id", "stopped", "--yes")
    home.wait_for(lambda: not alive(pids))


@pytest.mark.parametrize("victims", ["worker", "keeper", "worker keeper", "worker keeper try"])
def test_nothing_of_a_try_is_left_when_its_retry_starts(home, victims):
    pids = start_run(home, run_id := victims.replace(" ", "_"))
    own = psutil.Process(pids[0])
    chosen = [{"try": own, "keeper": own.parent(), "worker": own.parent().parent()}[name] for name in victims.split()]
    if own in chosen:
        os.kill(pids.pop(), signal.SIGKILL)  # It would have neither a parent nor the session.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in chosen:
            process.send_signal(number)
    home.wait_for(lambda: home.instances("stays", run_id)["works"].try_number == 2)
    assert not alive(pids)
    home.wait_for_state("stays", "works", "success", run_id)
    assert alive([int(home.xcom("plain", "leaves"))]), "A try that ended well has released it."


def test_what_needs_linux_is_refused_by_name(sqlite_home):
    sqlite_home.env |= AS_MACOS
    assert "Several web workers need Linux" in sqlite_home.orch("webserver", "-p", 0, "-w", 2, check=False).stderr
    sqlite_home.write("orchestrator.cfg", "[team.sales]\ndags = sales\nuser = nobody\n")
    assert "another user, here nobody, only on Linux" in sqlite_home.orch("scheduler", check=False).stderr


def test_a_web_server_goes_into_the_background_as_a_new_interpreter(sqlite_home):
    sqlite_home.env |= AS_MACOS
    sqlite_home.orch("webserver", "--daemon", "--port", port := free_port())
    retries = urllib3.Retry(connect=50, backoff_factor=0.1, backoff_max=0.5)
    assert urllib3.request("GET", f"http://127.0.0.1:{port}/login", retries=retries, timeout=60).status == 200
    server = psutil.Process(int((sqlite_home.path / "orch-webserver.pid").read_text()))
    assert not server.children()
    server.terminate()
    sqlite_home.wait_for(lambda: not alive([server.pid]))
