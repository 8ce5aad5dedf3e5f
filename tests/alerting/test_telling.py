"""A real scheduler tells real receivers."""

import contextlib
import re
import signal
from datetime import timedelta

import psutil
import pytest
import sqlalchemy as sa

from orchestrator.actions import assets, variables
from orchestrator.alerting import conditions
from orchestrator.clock import utcnow
from orchestrator.queries import alerts
from orchestrator.queries.paging import Slice
from orchestrator.store.schema import asset_event, dag, dag_run, holdup, task_instance
from tests.executors.engines import Cluster
from tests.support.hooks import add_rule
from tests.support.mail import Mailbox
from tests.support.principals import admin
from tests.support.remote import follow

DAGS = """
from datetime import datetime, timedelta
from airflow import DAG, Dataset
from airflow.decorators import task
from airflow.models import Variable
from airflow.providers.standard.operators.hitl import HITLOperator
from probe import is_open, wait_at

@task(retries=1, retry_delay=timedelta(0))
def load():
    print("connecting with", secret := Variable.get("api_secret", "none"))
    if not is_open("fixed"):
        raise ValueError(f"<b>@channel</b> refused {secret}")

@task
def fail(number, other=0):
    raise TimeoutError(f"No answer after {number} s")

with DAG("sales_eu", schedule=None, tags=["gold"]):
    load()
with DAG("storm", schedule=None):
    fail.expand(number=list(range(500)))
with DAG("too_wide", schedule=None):
    numbers = task(lambda: list(range(30)), task_id="count")()
    fail.expand(number=numbers, other=numbers)
with DAG("asking", schedule=None):
    HITLOperator(task_id="ask", subject="Ship it?", options=["yes"])
with DAG("slow", schedule="@once", start_date=datetime(2020, 1, 1), is_paused_upon_creation=True):
    task(lambda: wait_at("slow"), task_id="crawl", sla=timedelta(seconds=1))()
with DAG("gated", schedule=None):
    task(lambda: wait_at("go") + 1, task_id="t")()
with DAG("making", schedule=None):
    task(lambda: None, task_id="make", outlets=[Dataset("s3://shop/orders")])()
"""


def entries(home, **filters):
    return alerts.page(admin(home.db), Slice(2000), **filters).rows


def alerter_of(home):
    for process in home.processes():
        with contextlib.suppress(psutil.Error):
            if "orchestrator.alerting" in " ".join(process.cmdline()):
                return process
    return None


@pytest.fixture(scope="module")
def told(module_home, hooks):
    home, mailbox = module_home, Mailbox()
    mailbox.controller.start()
    hooks.got.clear()
    hooks.hanging.add("hanging")
    home.env |= mailbox.settings
    home.mailbox = mailbox
    home.configure("core.max_map_length", 500)
    home.configure("webserver.base_url", "https://orch.example/")
    home.write_dag("all", DAGS)
    home.remote = follow(home, "git", home.path.with_name(f"{home.path.name}-remote"))
    home.configure("team.git.refresh_interval", 1)
    to = f"{hooks.url('hanging')}?rto=600, {hooks.url('gold')}, ops@example.com"
    add_rule(home, "gold", on="task_failed, run_failed", tags="gold", to=to, interval=0.2)
    add_rule(home, "storm", on="task_failed", dags="storm", to=hooks.url("storm"), interval=2)
    add_rule(home, "rest", on="all", dags="asking slow too_*", to=hooks.url("rest"), interval=0.05)
    add_rule(home, "git", on="all", teams="git", to=hooks.url("git"), interval=0.05)
    home.start_scheduler()
    home.wait_for(lambda: admin(home.db).rows(sa.select(dag)))
    yield home
    mailbox.controller.stop()


def test_a_failure_is_told_with_its_cause_log_and_link_and_so_is_the_recovery(told, hooks):
    variables.set_variable(admin(told.db), "api_secret", "s3cr3t-value", None)
    told.cli("dags", "trigger", "sales_eu", "-r", "first")
    text = told.wait_for(lambda: "The run first of sales_eu has failed" in (text := hooks.text("gold")) and text)
    assert text.count("sales_eu.load in first has failed") == 1  # The try that was retried is no news.
    assert "https://orch.example/dags/sales_eu/runs/first/tasks/load\n" in text
    assert "refused ***" in text and "connecting with ***" in text
    assert "s3cr3t" not in text and "@channel" not in text and "<b>" not in text
    ((recipients, mail), *_) = told.wait_for(lambda: told.mailbox.mails)
    html = mail.get_body().get_content()
    assert recipients == ["ops@example.com"] and "sales_eu" in mail["Subject"]
    assert "&lt;b&gt;@channel&lt;/b&gt; refused ***" in html and '<a href="https://orch.example/dags/sales_eu' in html

    told.open_gate("fixed")
    told.cli("tasks", "clear", "sales_eu", "-y")
    told.wait_for(lambda: "sales_eu has succeeded again" in hooks.text("gold"))
    told.wait_for(lambda: "sales_eu.load has succeeded again" in hooks.text("gold"))
    assert "ops@example.com" not in told.service_log
    assert hooks.got["gold"][-1]["type"] == "success"
    assert hooks.held and len(entries(told, rule="gold", standing="waiting")) >= 4
    assert "sales_eu" not in hooks.text("rest") + hooks.text("git") + hooks.text("storm")


def test_a_task_that_the_scheduler_fails_is_told(told, hooks):
    told.cli("dags", "trigger", "too_wide")
    told.wait_for(lambda: re.search(r"too_wide\.fail.* has failed.*\n.*\nIt would map over", hooks.text("rest")))


def test_conditions_are_told_as_they_begin_and_end(told, hooks):
    def hear(name, *sentences):
        told.wait_for(lambda: all(sentence in hooks.text(name) for sentence in sentences))

    told.write_dag("new", "from airflow import DAG\nmistake()\n")
    told.cli("dags", "trigger", "asking", "-r", "r")
    told.cli("dags", "unpause", "slow")
    hear("rest", "new.py does not import", "Line 2: NameError", "asking.ask in r waits for an answer", "Ship it?")
    hear("rest", "of slow is late", "an SLA passed")
    hear("git", "The code of git cannot be updated")

    told.write_dag("new", "from airflow import DAG\n")
    told.cli("tasks", "mark", "asking", "success", "-t", "ask", "--run-id", "r", "-y")
    told.open_gate("slow")
    told.remote.commit({"notes.txt": ""})
    hear("rest", "new.py is no longer broken", "asking.ask in r no longer waits", "of slow is no longer running late")
    hear("git", "The code of git is up to date again")
    assert [each.headline for each in entries(told, rule="git")] == [
        "The code of git is up to date again",
        "The code of git cannot be updated",
    ]


@pytest.mark.parametrize("module_home", ["sqlite"], indirect=True)
def test_500_failures_are_a_few_messages(told, hooks):
    told.cli("dags", "trigger", "storm")
    told.wait_for(lambda: len(entries(told, rule="storm", standing="sent")) == 500, timeout=150)
    counts = [re.search(r"tasks: (\d+)|$", each["title"])[1] or 1 for each in hooks.got["storm"]]
    assert sum(map(int, counts)) == 500 and 2 <= len(counts) <= 8


def test_alerts_outlast_a_failing_receiver_and_kill_9(home, hooks):
    hooks.refusing.add("flaky")
    hooks.got.clear()
    home.write_dag("all", DAGS)
    add_rule(home, "flaky", on="run_failed", to=hooks.url("flaky"))
    home.start_scheduler()
    home.cli("dags", "trigger", "sales_eu", "-r", "kept")
    home.wait_for(lambda: entries(home, standing="failing"))
    (row,) = home.cli.json("alerts", "list", "--state", "failing")
    assert (row["rule"], row["to"], row["event"]) == ("flaky", "json", "run_failed") and "500" in row["error"]
    assert "flaky cannot send 1 alert to json" in home.cli("status").stdout
    cleaning = ("db", "clean", "--tables", "alert", "--clean-before-timestamp", utcnow().isoformat(), "-y")
    home.cli(*cleaning)

    first = alerter_of(home)
    first.kill()
    home.wait_for(lambda: alerter_of(home) not in (None, first))
    home.close()
    hooks.refusing.remove("flaky")
    home.start_scheduler()
    home.wait_for(lambda: entries(home, standing="sent"))
    assert "The run kept of sales_eu has failed" in hooks.text("flaky")
    home.cli(*cleaning)
    assert not entries(home)


def test_a_task_that_fails_while_no_scheduler_runs_is_told_later(sqlite_home, hooks):
    home = sqlite_home
    home.write_dag("all", DAGS)
    home.cli("dags", "trigger", "gated")
    add_rule(home, "later", on="task_failed", to=hooks.url("later"))
    home.configure("scheduler.heartbeat_url", hooks.url("beat", "http"))
    home.configure("scheduler.heartbeat_url_interval", 0.1)
    scheduler = home.start_scheduler()
    home.wait_for_state("gated", "t", "running")
    home.wait_for(lambda: len(hooks.got["beat"]) > 2)
    scheduler.send_signal(signal.SIGKILL)
    home.wait_for(lambda: not alerter_of(home))
    home.open_gate("go")
    home.wait_for_state("gated", "t", "failed")
    home.start_scheduler()
    home.wait_for(lambda: "TypeError" in hooks.text("later"))


def test_what_takes_minutes_to_go_wrong_agrees_with_the_overview(home):
    """The times are set back, and no scheduler is left to put them right."""
    add_rule(home, "all", on="all", to="ops@example.com")
    home.write_dag("all", DAGS)
    home.cli("dags", "trigger", "sales_eu", "-r", "r")
    who, long_ago = admin(home.db), utcnow() - timedelta(hours=1)

    def look(*changes):
        with home.db.write() as tx:
            for change in changes:
                tx.execute(change)
        before = len(entries(home))
        for events, source in conditions.SOURCES.items():
            conditions.look(home.db, events, source)
        return {each.headline for each in entries(home)[::-1][before:]}

    for _ in range(4):
        assets.publish(who, "s3://shop/orders", "{}")
    assert look() == set()
    assert look(
        *(
            sa.update(asset_event).where(asset_event.c.id == n).values(created_at=long_ago + timedelta(0, n))
            for n in range(5)
        ),
        sa.update(dag).where(dag.c.dag_id == "storm").values(awaited_since=long_ago),
        sa.update(dag_run).values(queued_at=long_ago, run_after=long_ago),
    ) == {"The asset s3://shop/orders is stale", "storm has not started a run", "sales_eu has not started a run"}
    status = home.cli("status").stdout
    assert "storm: not started" in status and "sales_eu r: stuck" in status
    assert look() == set()

    (run_pk,) = who.column(sa.select(dag_run.c.id))
    queued = {"run_pk": run_pk, "task_id": "load", "state": "queued", "token": "t", "queued_at": long_ago}
    assets.publish(who, "s3://shop/orders", "{}")
    assert look(
        sa.update(dag).values(awaited_since=None),
        sa.update(dag_run).values(state="running", start_date=long_ago),
        sa.delete(task_instance),
        sa.insert(task_instance).values(queued),
        sa.insert(holdup).values(token="t", cause="No worker serves the queue 'gpu'."),
    ) == {
        "The asset s3://shop/orders is no longer stale",
        "storm is no longer behind",
        "sales_eu is no longer behind",
        "sales_eu has a stuck run",
        "sales_eu waits for a worker",
    }
    assert look(sa.delete(holdup)) == set()

    home.cli("dags", "trigger", "sales_eu", "-r", "behind")  # The overview has one row for both runs.
    waits = sa.update(dag_run).where(dag_run.c.run_id == "behind").values(queued_at=long_ago, run_after=long_ago)
    assert look(waits) == {"sales_eu has not started a run"}
    assert look(sa.delete(dag_run)) == {
        "sales_eu is no longer stuck",
        "sales_eu is no longer behind",
        "sales_eu no longer waits for a worker",
    }


@pytest.mark.slow
def test_a_failure_on_a_worker_over_http_is_told_with_its_log(tmp_path, hooks):
    with Cluster(tmp_path, None) as cluster:
        home = cluster.home
        home.write_dag("all", DAGS)
        add_rule(home, "remote", on="task_failed", to=hooks.url("remote"))
        cluster.use_celery()()
        cluster.use_http()()
        cluster.machine("worker").start("celery", "worker")
        home.start_scheduler()
        home.cli("variables", "set", "api_secret", "s3cr3t-value")
        home.cli("dags", "trigger", "sales_eu")
        home.wait_for(lambda: hooks.got["remote"])
        assert "connecting with ***" in hooks.text("remote")
