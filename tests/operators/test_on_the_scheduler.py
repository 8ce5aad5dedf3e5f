"""The folder `home` holds the scenarios. One scheduler runs them all."""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.smoke

STATES = {
    "bash": {
        "skipped": "skips",
        "failed": "fails no_folder too_slow",
    },
    "python": {"skipped": "exits other", "failed": "throws"},
    "calendar": {"skipped": "weekend_yes night_no"},
    "parent": {"skipped": "skips_repeat", "failed": "repeats sees_failure misspelt"},
    "nested": {
        "failed": "bad bad.first",
        "upstream_failed": """bad.pick bad.inner bad.outer
            blocked blocked.subdag_start blocked.first blocked.pick blocked.inner blocked.outer""",
        "skipped": """good.outer blocked.tidy
            unchosen unchosen.subdag_start unchosen.first unchosen.pick unchosen.inner unchosen.outer unchosen.tidy""",
    },
    "errors": {"skipped": "never bash_waits", "failed": "soft_is_not_for_bugs backs_off bash_fails"},
    "files": {"skipped": "in_vain"},
    "times": {"failed": "never_there"},
    "queries": {"failed": "zero failure empty wrong"},
    "watchers": {"skipped": "follows_skip", "failed": "failure no_such_run misspelt"},
    "extended": {"failed": "broken"},
}
"""Every task that is not named succeeds."""


@pytest.fixture(scope="module")
def ran(sqlite_module_home, mailbox):
    home = sqlite_module_home
    shutil.copytree(Path(__file__).with_name("home"), home.path, dirs_exist_ok=True)
    home.env |= mailbox.settings | {
        "AIRFLOW_CONN_HOME": json.dumps({"conn_type": "fs", "extra": {"path": str(home.path)}}),
        "AIRFLOW_CONN_SHOP": f"sqlite:///{home.path}/shop.db",
        "AIRFLOW_CONN_VAULT": "http://me:correct-horse@vault",
    }
    home.orch("initdb")
    home.start_scheduler()
    for dag_id in STATES:
        home.finished_runs(dag_id)
    return home


@pytest.mark.parametrize("dag_id", STATES)
def test_each_task_ends_as_it_should(ran, dag_id):
    unsuccessful = {task: state for task, state in ran.states(dag_id).items() if state != "success"}
    assert unsuccessful == {task: state for state, tasks in STATES[dag_id].items() for task in tasks.split()}


@pytest.mark.parametrize(
    ("dag_id", "task_id", "value"),
    [
        ("bash", "last_line", "two"),
        ("bash", "processed", 42),
        ("bash", "own_env", "2024-01-01||own_env"),
        ("bash", "script", "hello 2024-01-01"),
        ("bash", "named_like_a_script", "x.sh"),
        ("bash", "huge_command", "ran"),
        ("bash", "long_line", 3_000_000),
        ("bash", "bad_bytes", r"caf\xe9"),
        ("python", "arguments", [1, "2024-01-01", {"day": "2024-01-01"}, "20240101", "default"]),
        ("python", "abroad", [5, "2024-01-01", 2, {"size": 2}, "two\nlines", ["s"]]),
        ("python", "isolated", ["notes.txt", "2024-01-01", None]),
        ("python", "one_of_several", 3),
        ("extended", "reads_inlet", "[]"),
        ("nested", "read", "inner"),
        ("extended", "macro", "10.0 platform"),
    ],
)
def test_a_task_returns_its_value(ran, dag_id, task_id, value):
    assert ran.xcom(dag_id, task_id) == value


@pytest.mark.parametrize(
    ("dag_id", "task_id", "words"),
    [
        ("bash", "fails", "exit code 99"),
        ("python", "throws", 'raise KeyError("abroad")\n'),
        ("parent", "misspelt", "Did you mean 'child'?"),
        ("parent", "repeats", "reset_dag_run=True"),
        ("nested", "bad", "bad.inner, bad.outer did not succeed"),
        ("queries", "wrong", "no such table: ordres"),
        ("watchers", "misspelt", "Did you mean 'optional'?"),
        ("times", "never_there", "timed out"),
        ("extended", "secret", "echo ***"),
    ],
)
def test_the_log_gives_the_cause_and_none_of_our_frames(ran, dag_id, task_id, words):
    log = ran.log(dag_id, task_id)
    assert words in log
    assert "/orchestrator/" not in log
    assert "correct-horse" not in log


def test_a_time_out_or_a_fatal_exit_code_is_not_retried(ran):
    assert ran.instances("times")["never_there"].try_number == ran.instances("errors")["bash_fails"].try_number == 1


def test_only_the_latest_run_publishes(ran):
    runs = ran.finished_runs("latest", 2)
    assert [ran.states("latest", run.run_id)["publish"] for run in runs] == ["skipped", "success"]


def test_triggered_runs_get_their_conf_and_a_reset_one_runs_again(ran):
    ran.wait_for(lambda: ran.instances("child", "failing")["divide"].try_number == 2)
    runs = {run.run_id: (run.state, json.loads(run.conf)) for run in ran.finished_runs("child", 3)}
    assert runs == {
        "first": ("success", {"by": "2"}),
        "deferred": ("success", {"by": 3}),
        "failing": ("failed", {"by": 0}),
    }
    assert ran.xcom("parent", "waits", "trigger_run_id") == "first"


def test_a_triggered_run_of_dialect_3_has_a_date_unless_told_to_have_none(ran):
    has_date = {run.run_id: run.logical_date is not None for run in ran.finished_runs("child3", 2)}
    assert has_date == {"dated": True, "undated": False}


def test_the_mail_arrives(ran, mailbox):
    assert [(to, mail["Subject"]) for to, mail in mailbox.mails] == [(["ops@example.com"], "Sales of 2024-01-01")]


def test_listeners_hear_of_tasks_and_runs(ran):
    heard = ran.path / "heard"
    ran.wait_for(lambda: heard.exists() and heard.read_text().count("\n") >= 2)
    assert sorted(heard.read_text().splitlines()) == ["broken failed: AirflowException", "run failed"]


def test_a_policy_skips_or_refuses_a_dag_and_a_broken_plugin_is_named(ran):
    assert {"left_out", "refused"}.isdisjoint(dag["dag_id"] for dag in ran.json("dags", "list"))
    assert "refused has a forbidden tag" in ran.orch("dags", "list-import-errors", "-o", "json", check=False).stdout
    assert "broken.py cannot be loaded: RuntimeError: half written" in ran.service_log


def test_the_sql_sensor_reads_postgres(sqlite_home, postgres_server):
    sqlite_home.env["AIRFLOW_CONN_WAREHOUSE"] = postgres_server.new_database()
    sqlite_home.write_dag(
        "query",
        """
        from orchestrator import DAG
        from orchestrator.sensors import SqlSensor

        defaults = {"conn_id": "warehouse", "timeout": 0}
        with DAG("query", schedule="@once", start_date="2024-01-01", default_args=defaults):
            SqlSensor(task_id="percent", sql="select 'ab'::text like 'a%'")
            SqlSensor(task_id="bound", sql="select %(n)s = 2", parameters={"n": 2})
            SqlSensor(task_id="null", sql="select null")
        """,
    )
    sqlite_home.start_scheduler()
    sqlite_home.finished_runs("query")
    assert sqlite_home.states("query") == {"percent": "success", "bound": "success", "null": "failed"}
