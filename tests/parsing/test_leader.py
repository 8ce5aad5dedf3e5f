"""Only the leading scheduler says what the DAGs are."""

import contextlib
import shutil
import signal

import pytest

from orchestrator.parsing import refresh
from orchestrator.queries.explain import explain_obstacles
from orchestrator.store import dags, leadership, schema
from tests.support.databases import all_rows
from tests.support.home import Home
from tests.support.principals import admin


def source(dag_id, *tasks, top="", schedule=None):
    return f"""
import os, sys
from datetime import datetime
from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import note, wait_at
TASKS = {list(tasks or ["work"])}
{top}
with DAG({dag_id!r}, schedule={schedule!r}, start_date=datetime(2024, 1, 1)):
    for name in TASKS:
        PythonOperator(task_id=name, python_callable=print, op_args=[f"ran {{name}}"])
"""


# No watch sees this, as none sees the interpreter, the user or a library's own look at the environment.
IN_PRODUCTION = "import posix; is_production = posix.environ.get(b'STAGE') == b'prod'"


def tasks_of(home, dag_id):
    with home.db.read() as tx:
        status = dags.find(tx, dag_id)
        return status and status.is_active and sorted(dags.plan(tx, status.version_id).tasks)


def lead(home, **variables):
    home.env |= variables
    scheduler = home.start_scheduler()
    for name in variables:
        del home.env[name]
    home.wait_for(lambda: getattr(leadership.current(home.db), "pid", None) == scheduler.pid)
    return scheduler


def stop(scheduler):
    scheduler.terminate()
    scheduler.wait(30)


def branch_of(home):
    """Returns the environment of a shell that works on another folder."""
    home.write("branch/etl.py", source("etl", "work", "draft"))
    home.write("branch/novel.py", source("novel", schedule="@once"))
    return home.env | {"ORCH__CORE__DAGS_FOLDER": str(home.path / "branch")}


@pytest.fixture
def second_home(home):
    """It shares the first one's database and key."""
    home.cli("db", "check")
    with contextlib.closing(Home(home.path.with_name("second"), home.settings.database_url)) as second:
        shutil.copy(home.path / "secret.key", second.path)
        yield second


@pytest.fixture(scope="module")
def production(module_home):
    module_home.write_dag("etl", source("etl", top=f"{IN_PRODUCTION}\nTASKS += ['publish'] * is_production"))
    lead(module_home, STAGE="prod")
    module_home.wait_for(lambda: tasks_of(module_home, "etl"))
    return module_home


def test_another_folder_is_shown_and_run_and_nothing_is_stored(production, monkeypatch):
    home = production
    home.cli("dags", "list")
    before = all_rows(home.db)
    monkeypatch.setattr(home, "env", branch_of(home))
    assert [row["dag_id"] for row in home.cli.json("dags", "list")] == ["etl", "novel"]
    assert home.cli("tasks", "list", "etl").stdout.split() == ["draft", "work"]
    assert "ran draft" in home.orch("tasks", "test", "etl", "draft").stdout
    assert "ran work" in home.orch("dags", "test", "novel").stdout
    script = f"import airflow.models as m; m.DagBag({str(home.path / 'branch')!r}).dags['etl'].test()"
    assert "ran draft" in home.orch("python", "-c", script).stdout
    for words in ("trigger", "etl"), ("reserialize",), ("backfill", "etl", "-s", "2024-01-01"):
        assert f"holds the DAGs of {home.dags}" in home.cli.error("dags", *words)
    after = all_rows(home.db)
    for table in ("dag", "dag_version", "dag_run", "audit_log"):
        assert after[table] == before[table]


def test_the_leader_parses_for_a_command_in_its_own_environment(production):
    home = production
    home.cli("dags", "reserialize")
    assert tasks_of(home, "etl") == ["publish", "work"]
    home.write_dag("fresh", source("fresh", top=f"{IN_PRODUCTION}\nTASKS += ['publish'] * is_production"))
    home.cli("dags", "trigger", "fresh")
    home.finished_runs("fresh")
    assert home.states("fresh") == {"work": "success", "publish": "success"}


def test_a_command_waits_for_a_slow_parse_and_sees_an_edit_made_during_it(production, monkeypatch):
    monkeypatch.setattr(refresh, "PATIENCE", 3)
    home, slow = production, "note('slow'); import time; time.sleep({})"
    home.write_dag("slow", source("slow", "old", top=slow.format(4)))
    home.wait_for(lambda: home.notes("slow"))
    home.write_dag("slow", source("slow", "new"))
    assert home.cli("tasks", "list", "slow").output == "new\n"


def test_a_frozen_leader_holds_no_command_for_long(sqlite_home, monkeypatch):
    monkeypatch.setattr(refresh, "PATIENCE", 0.5)
    home = sqlite_home
    home.write_dag("etl", source("etl"))
    scheduler = lead(home)
    home.wait_for(lambda: tasks_of(home, "etl"))
    scheduler.send_signal(signal.SIGSTOP)
    home.write_dag("etl", source("etl", "edited"))
    listed = home.cli("tasks", "list", "etl")
    assert (listed.stdout, "does not answer" in listed.stderr) == ("work\n", True)
    assert "does not answer" in home.cli.error("dags", "reserialize")
    scheduler.send_signal(signal.SIGCONT)
    home.wait_for(lambda: tasks_of(home, "etl") == ["edited"] and not all_rows(home.db)["parse_request"])


@pytest.mark.parametrize("home", ["postgres"], indirect=True)
def test_a_leader_that_slept_through_a_commands_parse_is_deposed(home):
    sleeper = leadership.candidate(home.db, 1, backfills_only=False)
    with contextlib.ExitStack() as stack:
        stack.callback(sleeper.release)
        assert sleeper.acquire() and sleeper.resume()
        with home.db.write() as tx:
            tx.exec_driver_sql("update leader set heartbeat_at = heartbeat_at - interval '8 s'")
        home.write_dag("etl", source("etl"))
        assert home.cli("tasks", "list", "etl").output == "work\n"
        assert not sleeper.resume()
        assert sleeper.acquire()


def test_no_run_comes_from_what_a_command_saw_while_no_scheduler_was_up(home):
    top = f"{IN_PRODUCTION}\nif is_production: wait_at('parse'); TASKS = ['publish']"
    home.write_dag("etl", source("etl", top=top, schedule="@once"))
    home.write_dag("quick", source("quick", schedule="@once"))
    home.cli("dags", "reserialize")
    home.cli("dags", "reserialize")  # The first import has left a __pycache__, which alone would be a change.
    assert tasks_of(home, "etl") == ["work"]
    lead(home, STAGE="prod")
    home.finished_runs("quick")
    assert home.runs("etl") == []
    assert [answer.cause for answer in explain_obstacles(admin(home.db), "etl")] == ["file_unconfirmed"]
    home.open_gate("parse")
    home.finished_runs("etl")
    assert home.states("etl") == {"publish": "success"}


def test_a_run_that_was_under_way_goes_on_once_its_file_is_confirmed(home):
    top = f"{IN_PRODUCTION}\nif is_production: wait_at('parse')"
    slow = "    PythonOperator(task_id='slow', python_callable=wait_at, op_args=['slow']) >> dag.get_task('work')\n"
    text = source("etl", top=top, schedule="@once").replace("1, 1)):", "1, 1)) as dag:") + slow
    home.write_dag("etl", text)
    first = lead(home)
    home.wait_for_state("etl", "slow", "running")
    stop(first)
    home.open_gate("slow")
    home.wait_for_state("etl", "slow", "success")
    home.write_dag("etl", f"{text}# An edit.\n")
    home.write_dag("quick", source("quick", schedule="@once"))
    home.cli("dags", "reserialize")
    lead(home, STAGE="prod")
    home.finished_runs("quick")
    assert home.states("etl")["work"] != "success"
    home.open_gate("parse")
    home.finished_runs("etl")
    assert home.states("etl") == {"slow": "success", "work": "success"}


def test_a_scheduler_that_starts_in_the_middle_of_a_command_has_the_last_word(home):
    top = f"{IN_PRODUCTION}\nif not is_production: note('begun'); wait_at('parse'); TASKS = ['draft']"
    home.write_dag("etl", source("etl", top=top))
    command = home.start("dags", "reserialize")
    home.wait_for(lambda: home.notes("begun"))
    lead(home, STAGE="prod")
    home.wait_for(lambda: tasks_of(home, "etl"))
    home.open_gate("parse")
    assert command.wait(60) == 0
    assert (tasks_of(home, "etl"), len(all_rows(home.db)["dag_version"])) == (["work"], 1)


def test_a_second_home_takes_the_dags_over_only_on_purpose(home, second_home):
    home.write_dag("etl", source("etl"))
    second_home.write_dag("etl", source("etl", "draft"))
    scheduler = lead(home)
    for is_up in (True, False):
        refused = second_home.orch("scheduler", check=False, timeout=30)
        assert (refused.returncode, "such as etl.py" in refused.stderr) == (1, True)
        assert second_home.cli("tasks", "list", "etl").stdout == "draft\n"
        assert tasks_of(home, "etl") == ["work"]
        if is_up:
            assert "Stop it" in second_home.cli.error("dags", "adopt", "--yes")
            stop(scheduler)
    second_home.cli("dags", "adopt", "--yes")
    lead(second_home)
    home.wait_for(lambda: tasks_of(home, "etl") == ["draft"])


def test_a_copy_at_another_path_may_stand_by_and_then_follows_its_own_folder(home, second_home):
    for each in (home, second_home):
        each.write_dag("etl", source("etl"))
    scheduler = lead(home)
    second_home.start_scheduler()
    second_home.wait_for(lambda: "Standing by" in second_home.service_log)
    second_home.cli("dags", "trigger", "etl")
    home.finished_runs("etl")
    second_home.write_dag("etl", source("etl", "deployed"))
    stop(scheduler)
    home.wait_for(lambda: tasks_of(home, "etl") == ["deployed"])


def test_a_stopped_home_may_come_back_with_another_folder(sqlite_home):
    home = sqlite_home
    home.write_dag("etl", source("etl"))
    scheduler, env = lead(home), branch_of(home)
    assert "orch dags adopt" in home.orch("scheduler", env=env, check=False, timeout=30).stderr
    refusal = home.orch("standalone", "-p", 0, env=env, check=False, timeout=30).stderr
    assert "orch dags adopt" in refusal and "http://" not in refusal
    stop(scheduler)
    home.env = env
    lead(home)
    home.finished_runs("novel")
    assert tasks_of(home, "etl") == ["draft", "work"]


def test_on_a_new_host_the_same_path_needs_a_familiar_file(sqlite_home):
    home = sqlite_home
    home.write_dag("etl", source("etl"))
    scheduler = lead(home)
    home.wait_for(lambda: tasks_of(home, "etl"))
    stop(scheduler)
    with home.db.write() as tx:
        tx.execute(schema.leader.update().values(hostname="an-earlier-container"))
    (home.dags / "etl.py").unlink()
    home.write_dag("novel", source("novel"))
    assert "on an-earlier-container" in home.orch("scheduler", check=False, timeout=30).stderr
    home.write_dag("etl", source("etl", "deployed"))
    lead(home)
    home.wait_for(lambda: tasks_of(home, "etl") == ["deployed"])


def test_a_paused_dag_that_is_deleted_comes_back_paused(production):
    home = production
    home.write_dag(
        "eager", source("eager", schedule="@once").replace("schedule=", "is_paused_upon_creation=False, schedule=")
    )
    home.finished_runs("eager")
    home.cli("dags", "pause", "eager")
    home.cli("dags", "delete", "eager", "--yes")
    assert (home.cli.json("dags", "details", "eager")[0]["is_paused"], home.runs("eager")) == (True, [])
    home.cli("dags", "unpause", "eager")
    home.finished_runs("eager")
    home.cli("dags", "delete", "eager", "--yes")
    home.finished_runs("eager")


def test_the_scheduler_says_whether_a_new_dag_is_paused_unless_someone_has_chosen(home):
    for dag_id in ("left", "chosen"):
        home.write_dag(dag_id, source(dag_id, schedule="@once"))
    home.cli("dags", "unpause", "chosen")
    lead(home, ORCH__CORE__DAGS_ARE_PAUSED_AT_CREATION="true")
    home.finished_runs("chosen")
    assert {row["dag_id"]: row["is_paused"] for row in home.cli.json("dags", "list")} == {"left": True, "chosen": False}
    assert home.runs("left") == []
