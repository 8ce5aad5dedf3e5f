"""The overview, the lineage, the assets and the calendar, with the commands and the API that must agree with them."""

import re
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator.actions.mark import mark_run
from orchestrator.actions.trigger import trigger
from orchestrator.model.protocol import NewRun
from orchestrator.model.states import RunState
from orchestrator.queries import dags
from tests.support.browsing import in_two_browsers, serve
from tests.support.principals import admin
from tests.support.web import ROLES, add_user

REFUSED = "ConnectionRefusedError: <b>…</b> refused the connection"


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    home.write_dag("night", (Path(__file__).parent / "dags" / "night.py").read_text())
    home.write_dag("broken", "from airflow import DAG\nmisspelt()\n")
    home.configure("team.sales.git", home.path / "no_such_remote")
    for role in ROLES:
        add_user(home, role)
    serve(home)
    for dag_id in ("sales", "stock", "flaky", "by_name", "by_uri", "a_plain_uri", "daily"):
        home.finished_runs(dag_id)
    home.wait_for_state("release", "review", "deferred")
    return home


def press(tab, control):
    """Reach a control with Tab alone, and use it."""
    expect(control).to_be_visible()
    for _ in range(100):
        if control.evaluate("control => control === document.activeElement"):
            return tab.page.keyboard.press("Enter")
        tab.page.keyboard.press("Tab")
    pytest.fail("Tab does not reach it")


def test_the_overview_and_the_command_tell_the_same(home, visit):
    tab = visit("viewer", "/")
    rows = {row["summary"]: row["detail"] for row in home.cli.json("status")}
    for section, summary, detail, shown in (
        ("failures", f"3 tasks in 2 DAGs: {REFUSED}", "3 still failed", [REFUSED, "3 tasks in 2 DAGs"]),
        ("failures", "1 task in 1 DAG: TimeoutError: the feed was slow", "1 recovered", ["the feed was slow"]),
        ("waiting", "review: waits for a person", "Ship it?", ["release.review"]),
        ("broken", "broken.py, line 2", "misspelt", ["broken.py"]),
    ):
        assert [detail in said for heading, said in rows.items() if summary in heading] == [True], rows
        entry = tab.page.locator(f"#{section} li", has_text=detail)
        assert all(words in entry.inner_text() for words in shown)
    assert REFUSED in home.cli("status", "--period", "2h").stdout
    assert tab.page.locator(".lane > a").all_inner_texts()[:3] in (
        ["sales", "stock", "flaky"],
        ["stock", "sales", "flaky"],
    )
    expect(tab.page.locator("#lane-sales .is-failed")).to_have_attribute("href", re.compile("/dags/sales/runs/"))
    expect(tab.main.get_by_role("link", name=re.compile("Clear"))).to_have_count(0)
    expect(tab.open("/?period=7d").locator("#lane-daily .planned").first).to_be_visible()
    expect(tab.open("/?until=2024-06-01T00:00").locator("#failures")).to_have_count(0)


def test_a_remote_in_trouble_is_shown(home, visit):
    expect(visit("viewer", "/").page.locator("#code-not-live li")).to_contain_text("no_such_remote cannot be fetched")


def test_bad_and_old_addresses(home, visit):
    tab = visit("viewer", "/?status=failed")
    assert tab.page.url.endswith("/orch/dags?status=failed")
    assert tab.open("/datasets/events?dataset=orders").url.endswith("/orch/assets/events?asset=orders")
    for path, words in (
        ("/?period=1y", "must be like 90m"),
        ("/?period=0h", "must be like 90m"),
        ("/?until=0001-01-02", "cannot end in the year 1"),
        ("/failures/nothing", "There is no cause"),
        ("/lineage?node=asset:nothing", "There is no DAG or asset"),
        ("/lineage?page=9", "no such part"),
        ("/dags/daily/calendar?month=2024-13", "must be like 2024-01"),
        ("/dags/daily/calendar?month=1000-01&first=0002-01-01", "must be like 2024-01-31"),
        ("/dags/daily/calendar?month=8999-12&first=2024-02-02&last=2024-02-01", "ends before it starts"),
    ):
        assert words in tab.open(path).inner_text("main"), path
    assert "must be like 90m" in home.cli.error("status", "--period", "soon")


@in_two_browsers
def test_an_asset_has_one_row_however_it_is_named(home, visit):
    tab = visit("viewer", "/assets")
    names = tab.page.locator("tbody .title").all_inner_texts()
    assert names == ["exports alias", "orders", "sales_table"]
    assert [each["name"] for each in home.cli.json("assets", "list")] == ["exports", "orders", "sales_table"]
    in_api = tab.page.request.get(f"{tab.root}/api/v2/assets").json()["assets"]
    assert sorted(each["name"] for each in in_api) == ["orders", "sales_table"]
    expect(tab.page.locator("tr", has_text="s3://lake/orders")).to_contain_text("a_plain_uri, by_name, by_uri")


@in_two_browsers
def test_an_alias_that_has_fired_says_when_and_lists_its_events(home, visit):
    tab = visit("viewer", "/assets?q=exports")
    expect(tab.page.locator("tbody time")).to_have_count(1)
    assert home.cli.json("assets", "list", "--alias")[0]["updated_at"]
    tab.follow("exports alias")
    expect(tab.page.locator("tbody tr")).to_contain_text(["s3://out/today.csv"])
    expect(tab.page.locator("tbody tr")).to_contain_text(["flaky.export[oslo]"])
    expect(tab.page.locator("tbody tr")).to_have_count(1)


@in_two_browsers
def test_an_event_links_to_the_runs_that_it_started(home, visit):
    tab = visit("viewer", "/assets/events?asset=orders")
    tab.follow("by_uri")
    expect(tab.main).to_contain_text(home.runs("by_uri")[0].run_id)


def test_the_lineage_shows_what_a_failure_holds_up(home, visit):
    tab = visit("viewer", "/lineage")
    assert sorted(tab.page.locator(".node.held b").all_inner_texts()) == ["mail", "report", "sales_table"]
    expect(tab.page.locator("#holdups")).to_contain_text("3 behind sales")
    expect(tab.page.locator(".node", has_text="gone")).to_contain_text("unknown DAG")
    drawn = sorted(tab.page.locator(".node b").all_inner_texts())
    press(tab, tab.page.locator(".node a[title=mail]"))
    expect(tab.page.locator("#chosen")).to_contain_text(
        re.compile(r"Held up by\s*sales.*report by the trigger send", re.S)
    )

    dot = home.cli("dags", "show-dependencies").stdout
    assert sorted(re.findall(r'label="([^"]+)" shape', dot)) == drawn
    for edge in (
        '"dag:sales" -> "asset:s3://lake/orders" [label="aside"',
        '"asset:s3://lake/orders" -> "dag:by_name"',
        '"alias:exports" -> "asset:s3://out/today.csv"',
        '"asset:sales_table" -> "dag:audit" [label="inlet count"',
        '"asset:s3://lake/addresses" -> "dag:mail" [label="inlet send"',
        '"dag:report" -> "dag:mail" [label="trigger send"',
        '"dag:sales" -> "dag:audit" [label="sensor wait"',
        '"dag:audit" -> "dag:gone" [label="marker mark"',
    ):
        assert edge in dot


def test_a_range_of_the_calendar_is_backfilled_and_cleared_by_keyboard(home, visit):
    tab = visit("operator", "/dags/daily/calendar")
    keys, later = tab.page.keyboard, datetime.now(UTC).date() + timedelta(2)
    expect(tab.page.locator(f"#day-{later}")).to_have_accessible_name(re.compile(": planned$"))
    tab.open("/dags/daily/calendar?month=2024-06")
    expect(tab.page.locator("#day-2024-01-02")).to_have_accessible_name("2 January 2024: due, but has no run")
    press(tab, tab.page.locator("#day-2024-01-01"))
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        keys.press(key)
    expect(tab.page.locator("#picked")).to_contain_text("3 days, 0 runs")
    keys.press("b")
    expect(tab.dialog).to_contain_text("3 runs will run")
    press(tab, tab.dialog.get_by_role("button", name="Start the backfill"))
    tab.page.wait_for_url("**/backfills")
    home.finished_runs("daily", 4)

    tab.open("/dags/daily/calendar?month=2024-06&first=2024-01-02&last=2024-01-09")
    expect(tab.page.locator("#day-2024-01-03")).to_have_accessible_name("3 January 2024: 1 success")
    expect(tab.page.locator("tbody tr")).to_have_count(2)
    keys.press("c")
    press(tab, tab.dialog.get_by_role("button", name="Clear 2 tasks"))
    home.wait_for(lambda: [run.clear_number for run in home.runs("daily")] == [0, 1, 1, 0])


def test_a_day_of_the_calendar_is_one_of_the_picked_zone(home, visit):
    (*_, run) = home.runs("daily")
    day = run.logical_date.date() - timedelta(1)
    tab = visit("viewer", f"/dags/daily/calendar?first={day}", timezone_id="America/Los_Angeles")
    expect(tab.page.locator("tbody .title")).to_have_text([run.run_id])
    expect(tab.page.locator(f"#day-{day}")).to_have_accessible_name(re.compile(": 1 success$"))


def test_the_count_of_runs_that_succeeded_opens_those_runs(visit):
    tab = visit("viewer", "/?until=2024-06-01T00:00")
    tab.follow("0 Runs succeeded")
    expect(tab.main).to_contain_text("2024-05-31")
    expect(tab.main.locator("tbody .title")).to_have_count(0)


def test_runs_with_no_failed_task_are_cleared_though_one_dag_has_gone(home, visit):
    head = "from airflow.sdk import DAG\nfrom airflow.providers.standard.operators.empty import EmptyOperator\n"
    who = admin(home.db)
    for dag_id in ("stays", "goes"):
        home.write_dag(dag_id, f"{head}with DAG('{dag_id}'):\n    EmptyOperator(task_id='only')\n")
        home.wait_for(partial(dags.find, who, dag_id))
        trigger(who, NewRun(dag_id=dag_id, run_id="first"))
        home.finished_runs(dag_id)
        mark_run(who, dag_id, "first", RunState.FAILED)
    (home.dags / "goes.py").unlink()
    home.wait_for(lambda: not dags.status(who, "goes").is_active)
    tab = visit("operator", "/")
    expect(tab.page.locator("#failures li", has_text="no failed task")).to_contain_text("2 runs in 2 DAGs")
    tab.follow("Clear 1 run")
    tab.confirm("Clear 1 task")
    assert [home.finished_runs(dag_id)[0].state for dag_id in ("stays", "goes")] == ["success", "failed"]


def test_one_action_clears_a_cause_and_another_browser_sees_it_recover(home, visit):
    tab, other = visit("operator", "/?period=6h", latency=300), visit("viewer", "/lineage")
    home.open_gate("database")
    press(tab, tab.main.get_by_role("link", name="Clear 3 tasks"))
    expect(tab.dialog).to_contain_text("4 tasks in 2 runs of 2 DAGs will run again")
    press(tab, tab.dialog.get_by_role("button", name="Clear 4 tasks"))
    expect(tab.page.locator("#failures li", has_text=REFUSED)).to_contain_text("3 recovered")
    expect(other.page.locator(".node.held")).to_have_count(0)
    assert home.finished_runs("mail")[0].state == "success"
    tab.follow(REFUSED)
    expect(tab.page.locator("tbody tr", has_text="recovered")).to_have_count(3)
