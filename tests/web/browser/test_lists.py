"""What happened can be found in the lists, and many rows can be acted on at once."""

import re
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from orchestrator.actions.clear import clear
from orchestrator.actions.selection import Selection
from orchestrator.queries import activity, dags
from orchestrator.queries.instances import InstanceFilter
from orchestrator.queries.paging import Slice
from orchestrator.queries.runs import RunFilter
from orchestrator.store.schema import dag_run, task_instance
from tests.support.browsing import LATENCIES, quick_and_slow, serve
from tests.support.principals import admin
from tests.support.web import add_user

DAGS = """
from datetime import datetime
from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator

def days(count):
    return {"schedule": "@daily", "start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, count)}

with DAG("recovered", **days(3)):
    PythonOperator(task_id="load", python_callable=lambda ds: 1 / (ds != "2024-01-01"))
with DAG("failing", **days(3)):
    PythonOperator(task_id="load", python_callable=lambda: 1 / 0)
with DAG("sound", **days(4)):
    EmptyOperator(task_id="rest")
"""
COUNTS = {"recovered": 3, "failing": 3, "sound": 4}


@pytest.fixture(scope="module")
def home(module_home):
    """The runs of `sound` are made to have happened on 1 June 2024, and those of the others have just ended."""
    home = module_home
    home.write_dag("lists", DAGS)
    add_user(home, "operator")
    serve(home)
    for dag_id, count in COUNTS.items():
        home.finished_runs(dag_id, count)
    with home.db.write() as tx:
        for hour, run in enumerate(home.runs("sound")):
            start = datetime(2024, 6, 1, hour, tzinfo=UTC)
            times = {"start_date": start, "end_date": start + timedelta(minutes=1)}
            tx.execute(sa.update(dag_run).where(dag_run.c.id == run.id).values(times))
            tx.execute(sa.update(task_instance).where(task_instance.c.run_pk == run.id).values(times))
    return home


def titles(tab):
    return tab.main.locator("tbody .title")


@LATENCIES
def test_a_dag_that_has_recovered_is_under_failed_and_each_count_opens_its_rows(visit, latency):
    tab = visit("operator", "/dags?status=failed", latency=latency)
    expect(titles(tab)).to_have_text(["failing", "recovered"])
    tab.follow("1 failed in the last 24 hours")
    expect(titles(tab)).to_have_text([re.compile("2024-01-01")])
    tab.open("/dags")
    tab.follow("1 failed")
    expect(tab.main.locator("tbody tr")).to_have_text([re.compile("2024-01-03")])


@LATENCIES
def test_dates_narrow_each_list(visit, latency):
    tab = visit("operator", "/runs", latency=latency)
    tab.main.get_by_text("Any time").first.click()
    day = {name: tab.main.locator(f"[name={name}]") for name in ("from", "from_time", "to")}
    day["to"].fill("2024-06-01")
    expect(titles(tab)).to_have_count(4)
    day["from"].fill("2024-06-02")
    expect(tab.main).to_contain_text("The range ends before it starts.")
    day["from"].fill("2024-06-01")
    day["from_time"].fill("02:00")
    expect(titles(tab)).to_have_text([re.compile("01-04"), re.compile("01-03")])
    tab.follow("Last hour")
    expect(titles(tab)).to_have_count(6)

    for path, found in (
        ("/tasks?to=2024-06-01", ["rest"] * 4),
        ("/tasks?hours=1&state=failed", ["load"] * 4),
        ("/dags/sound/tasks?from=2024-06-01T03:00Z", ["rest"]),
        ("/tasks?by=date&from=2024-01-04", ["rest"]),
        ("/dags?to=2024-06-01", ["sound"]),
        ("/dags?to=2024-06-01&status=failed", []),
    ):
        tab.open(path)
        expect(titles(tab)).to_have_text(found)


def test_a_fresh_failure_of_an_old_run_comes_first(visit, home):
    oldest = home.runs("failing")[0].run_id
    clear(admin(home.db), Selection(dag_id="failing", run_ids=(oldest,)))
    home.finished_runs("failing")
    for each in quick_and_slow(visit):
        tab = each("operator", "/runs")
        for path in ("/runs", "/tasks", "/dags/failing/runs", "/dags/failing/tasks"):
            for query in ("", "?state=failed"):
                expect(tab.open(path + query).locator("tbody tr").first).to_contain_text(re.compile(re.escape(oldest)))


def test_the_pages_of_a_list_join_up_even_where_times_are_missing(home):
    undated = [run.id for run in home.runs("recovered")[1:]]
    times = dict(zip(undated, (run.end_date for run in home.runs("recovered")[1:]), strict=True))
    with home.db.write() as tx:
        tx.execute(sa.update(dag_run).where(dag_run.c.id.in_(undated)).values(end_date=None))
        tx.execute(sa.update(task_instance).where(task_instance.c.run_pk.in_(undated)).values(start_date=None))
    who, always = admin(home.db), activity.Period()
    for read, chosen in (
        (activity.of_runs, RunFilter()),
        (activity.of_instances, InstanceFilter()),
        (activity.of_instances, InstanceFilter(RunFilter(dag_ids=tuple(COUNTS)))),
    ):
        whole = [row.id for row in read(who, chosen, always, Slice(50)).rows]
        pages = [read(who, chosen, always, Slice(3, offset)) for offset in range(0, 12, 3)]
        assert ([row.id for page in pages for row in page.rows], len(set(whole))) == (whole, 10)
        assert [page.has_more for page in pages] == [True, True, True, False]
    with home.db.write() as tx:
        for pk, end_date in times.items():
            tx.execute(sa.update(dag_run).where(dag_run.c.id == pk).values(end_date=end_date))


@LATENCIES
def test_a_poll_does_not_outdate_a_slow_search(visit, latency):
    def is_search(request):
        return "q=sound" in request.url

    tab, held = visit("operator", "/dags", latency=latency), []
    tab.page.route(re.compile("q=sound"), held.append, times=1)
    with tab.page.expect_request(is_search):
        tab.page.get_by_label("Search DAGs").fill("sound")
    with tab.page.expect_response(is_search):  # This is the poll, which has overtaken the search.
        pass
    held[0].continue_()
    expect(titles(tab)).to_have_text(["sound"])


@LATENCIES
def test_ticked_rows_are_acted_on_by_keyboard_alone(visit, home, latency):
    def press(*keys):
        for key in keys:
            ann.page.keyboard.press(key)

    def agree(words):
        expect(ann.dialog).to_contain_text(words)
        press("Enter")
        expect(ann.dialog).to_have_count(0)
        expect(ann.page.locator("#ticked")).to_be_hidden()

    ann, bob = visit("operator", "/dags", latency=latency), visit("operator", "/dags")
    press("j", "x", "j", "x")
    bob.page.get_by_label("Pause sound").click()
    expect(ann.page.get_by_label("Unpause sound")).to_be_visible()
    expect(ann.page.locator("#ticked output")).to_have_text("2 DAGs")
    press("p")
    agree("Pause 2 DAGs")
    assert [dags.status(admin(home.db), dag_id).is_paused for dag_id in COUNTS] == [True, True, True]

    ann.open("/dags/failing/runs?by=date")
    press("j", "x", "c")
    agree("1 task in 1 run will run again")
    ann.open("/dags/failing/tasks?by=date")
    press("j", "j", "x", "m")
    agree("1 task in 1 run will be marked success")
    assert [home.states("failing", run.run_id)["load"] for run in home.runs("failing")] == ["failed", "success", "none"]

    clear(admin(home.db), Selection(dag_id="failing"))
    bob.page.get_by_label("Tick all rows").check()
    bob.page.get_by_role("button", name="Unpause", exact=True).click()
    bob.confirm("Unpause")
    home.finished_runs("failing")
