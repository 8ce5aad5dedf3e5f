"""The UI as a person uses it: one real browser and one `orch standalone`, under a path prefix."""

import json
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from orchestrator.actions.trigger import trigger
from orchestrator.files.logs import log_url
from orchestrator.model.protocol import NewRun
from orchestrator.queries import connections, variables
from orchestrator.store import dags
from orchestrator.store.schema import dag_run
from tests.support import chromium
from tests.support.browsing import Tab, serve
from tests.support.principals import admin
from tests.support.web import PASSWORD
from tests.web.browser.showcase import BAD, BAD_RUN, CHINESE, GOOD, NOISY, PAGES, fill, wait_until_settled

NIGHTLY = """
    from datetime import datetime
    from airflow import DAG
    from airflow.operators.python import PythonOperator
    from probe import wait_at

    def load():
        wait_at("nightly")
        print("loaded", {rows})

    with DAG("nightly", schedule="@once", start_date=datetime(2024, 1, 1), is_paused_upon_creation=True):
        PythonOperator(task_id="load", python_callable=load) >> PythonOperator(task_id="report", python_callable=int)
"""

INSPECTION = """[
    document.querySelector("main").textContent,
    document.documentElement.scrollWidth > innerWidth,
    [...document.querySelectorAll("main img, [onerror], [href^=javascript], [href^='/']:not([href^='/orch/'])")]
        .map((stray) => stray.outerHTML),
]"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    fill(home)
    serve(home)
    wait_until_settled(home)
    return home


@pytest.fixture(scope="module")
def session(browser, home):
    context = browser.new_context(timezone_id="America/New_York")
    chromium.sign_in(Tab(context, home).open("/"), "admin", PASSWORD)
    context.pages[0].close()
    return context


@pytest.fixture
def tab(session, home):
    tab = Tab(session, home)
    yield tab
    tab.page.close()
    assert tab.errors == []


def version_of(home, dag_id):
    with home.db.read() as tx:
        return dags.get(tx, dag_id).version_id


def test_the_daily_loop(browser, home):
    home.write_dag("nightly", NIGHTLY.format(rows="1 / 0"))
    with browser.new_context() as context:
        tab = Tab(context, home)
        page = tab.open("/dags?q=nightly")
        chromium.sign_in(page, "operator", PASSWORD)

        tab.follow("Unpause nightly")
        expect(tab.dialog).to_contain_text("starts 1 run now")
        tab.confirm("Unpause")
        tab.follow("nightly")
        expect(page.get_by_label("load: running")).to_be_visible()
        home.open_gate("nightly")
        page.get_by_label("load: failed").click()
        expect(page.locator("orch-log .error").last).to_have_text("ZeroDivisionError: division by zero")

        broken = version_of(home, "nightly")
        home.write_dag("nightly", NIGHTLY.format(rows="42"))
        home.wait_for(lambda: version_of(home, "nightly") != broken)  # Or the run may end under the old one.
        page.keyboard.press("c")
        expect(tab.dialog).to_contain_text("2 tasks in 1 run will run again")
        tab.confirm("Clear 2 tasks")
        expect(page.locator("#task-state")).to_have_text("success")
        expect(page.locator("orch-log")).to_contain_text("loaded 42")

        tab.follow("Graph")
        expect(page.locator(".node.is-success")).to_have_count(2)
        tab.follow("Code")
        tab.follow("What this version changed")
        expect(page.locator(".source .deleted")).to_contain_text("1 / 0")
        expect(page.locator(".source .added")).to_contain_text("42")
        assert tab.errors == []


@pytest.mark.timeout(600)
def test_every_page_draws_without_an_error(tab):
    for path, words in PAGES.items():
        text, is_too_wide, strays = tab.open(path).evaluate(INSPECTION)
        assert (words in text, is_too_wide, strays) == (True, False, []), path
    expect(tab.open(f"{GOOD}/tasks/publish").get_by_role("link", name="Dashboard")).to_be_visible()
    expect(tab.page.locator("#import-errors")).to_contain_text("broken.py")


def test_a_long_description_does_not_widen_the_list(tab):
    table = tab.open("/dags").locator("table")
    widths = """(table) => ["short", "long ".repeat(99)].map((text) => {
        table.style.width = "min-content";
        table.querySelector("small[title]").textContent = text;
        return table.offsetWidth;
    })"""
    with_short, with_long = table.evaluate(widths)
    assert with_long == with_short


def test_a_mailed_link_leads_to_the_log(tab, home):
    tab.page.goto(log_url(home.settings, home.instances("销售日报")["汇总"].key))
    expect(tab.page.locator("orch-log")).to_contain_text("你好，世界")


def test_a_search_keeps_its_focus_and_has_an_address(tab):
    page = tab.open("/dags")
    page.keyboard.press("/")
    page.keyboard.type("销售")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_label("Search DAGs")).to_be_focused()
    assert page.url.endswith("?q=%E9%94%80%E5%94%AE")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("销售日报")


def test_the_tree_by_keyboard(tab):
    page = tab.open("/dags/orders")
    page.get_by_role("button", name="transform").click()
    expect(page.locator("orch-tree .row:not(.head)")).to_have_count(6)
    page.reload()
    page.locator("orch-tree .run").last.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#pointed")).to_contain_text("transform: failed")
    page.keyboard.press("Enter")
    expect(tab.main).to_contain_text("transform.quality.validate")


def test_the_graph_folds_and_zooms(tab):
    page = tab.open(f"/dags/orders/graph?{BAD_RUN}")
    expect(page.locator("orch-graph text")).to_have_count(2)
    expect(page.locator(".node.is-failed")).to_contain_text("validate")
    page.get_by_label("Tasks of transform").click()
    failed = page.locator(".node.is-failed")
    expect(failed).to_contain_text("3 tasks")
    width = failed.bounding_box()["width"]
    page.keyboard.press("+")
    assert failed.bounding_box()["width"] == pytest.approx(width * 1.25, rel=0.01)


def test_a_log_opens_its_error_and_grows_as_one_scrolls(tab):
    page = tab.open(NOISY)
    log = page.locator("orch-log")
    expect(log).to_contain_text("宽宽宽")
    page.keyboard.press("e")
    expect(log.locator(".target")).to_be_in_viewport()
    first = log.locator(".line").first.text_content()
    log.evaluate("log => log.scrollTop = 0")
    expect(log.locator(".line").first).not_to_have_text(first)
    expect(log.get_by_text(first, exact=True)).to_be_in_viewport()


def test_the_end_of_a_log_is_on_a_laptop_screen(tab):
    tab.page.set_viewport_size({"width": 1280, "height": 640})
    box = tab.open(NOISY).locator("orch-log").bounding_box()
    assert box["y"] + box["height"] <= 640


def test_a_late_task_stands_out_is_followed_and_can_be_stopped(tab, home):
    for run_id in ("usual", "late"):
        run = trigger(admin(home.db, "test"), NewRun(dag_id="slow", run_id=run_id))
        home.wait_for_state("slow", "wait", "running", run_id)
    page = tab.open("/dags/slow/runs/usual")
    tab.follow("Mark run")
    expect(tab.dialog).to_contain_text("1 running task will be stopped")
    tab.confirm("Mark success")
    with home.db.write() as tx:
        tx.execute(sa.update(dag_run).where(dag_run.c.id == run.id).values(start_date=run.queued_at - timedelta(1)))

    tab.follow("Tree")
    expect(page.locator(".row.blocking")).to_have_text("wait")
    page.locator(".alert.late").get_by_role("link", name="wait").click()
    expect(page.locator("orch-log")).to_contain_text("waiting at the gate")
    page.get_by_text("waiting at the gate").select_text()
    home.open_gate("first")
    expect(page.locator("orch-log")).to_contain_text("through the first gate")
    assert page.evaluate("String(getSelection())").strip() == "waiting at the gate"

    tab.page.keyboard.press("m")
    tab.dialog.get_by_role("radio", name="failed").check()
    tab.confirm("Mark failed")
    expect(page.locator("#task-state")).to_have_text("failed")


def test_a_trigger_form_is_made_from_params(tab, home):
    page = tab.open("/dags/export")
    tab.follow("Trigger")
    tab.fill(
        **{"param.table": "t", "param.limit": "25", "param.columns": "id\n名字", "param.since": "2024-07-01T08:00"}
    )
    tab.dialog.get_by_label("format").select_option(label="parquet")
    tab.dialog.get_by_label("compress").uncheck()
    tab.dialog.get_by_label("south").check()
    tab.is_refused("Trigger", "The param 'table' is not valid")
    tab.fill(**{"param.table": "refunds"})
    tab.confirm("Trigger")
    expect(page.locator("#run-state")).to_have_text("success")
    assert home.notes("export") == [
        {
            "table": "refunds",
            "limit": 25,
            "format": "parquet",
            "compress": False,
            "columns": ["id", "名字"],
            "regions": ["north", "south"],
            "since": "2024-07-01T08:00:00-04:00",
            "options": {"header": True},
        }
    ]
    page.locator("#run-state").click()
    tab.follow("Delete")
    assert tab.errors == []
    tab.confirm("Delete")
    expect(tab.main).to_contain_text("No runs yet")
    # The run's page may refresh itself between the deletion and the next page.
    tab.errors[:] = [error for error in tab.errors if "status of 404" not in error]


def test_a_backfill_is_previewed_and_shows_progress(tab):
    tab.open("/dags/history/backfills")
    tab.follow("New backfill")
    tab.fill(first=f"{datetime.now() - timedelta(3):%Y-%m-%d}")
    expect(tab.dialog).to_contain_text("The last interval is not over")
    tab.dialog.get_by_label("Include an interval that is not over").check()
    expect(tab.dialog).not_to_contain_text("left to the schedule")
    tab.fill(first="2024-01-01", last="2024-01-03")
    expect(tab.dialog).to_contain_text("3 runs will run")
    tab.confirm("Start the backfill")
    expect(tab.main).to_contain_text("3 of 3 runs finished")


def test_the_time_zone_and_the_theme_are_remembered(tab):
    page = tab.open(CHINESE)
    for choice, time in (("dag", "2024-01-01 08:00"), ("utc", "2024-01-01 00:00"), ("browser", "2023-12-31 19:00")):
        page.get_by_label("Time zone").select_option(choice)
        expect(page.locator("dt:text('Logical date') + dd")).to_contain_text(time)
    page.locator(".top summary").click()
    page.get_by_label("Theme").select_option("dark")
    expect(tab.open(BAD).locator("html")).to_have_css("color-scheme", "dark")


def test_variables(tab, home):
    page = tab.open("/variables")
    tab.follow("New variable")
    tab.fill(key="DB_Password", value="hunter22")
    tab.confirm("Save")
    tab.follow("Edit")
    tab.fill(description="of the warehouse")
    assert "hunter22" not in page.content()
    tab.confirm("Save")
    tab.follow("Import")
    file = {"name": "all.json", "mimeType": "application/json", "buffer": '\ufeff{"问候": "\\n你好\\n"}'.encode()}
    tab.dialog.get_by_label("File").set_input_files(file)
    tab.confirm("Import")
    page.get_by_role("row", name="问候").get_by_role("link", name="Edit").click()
    tab.confirm("Save")
    with page.expect_download() as download:
        tab.follow("Export")
    assert json.loads(download.value.path().read_text())["DB_Password"]["value"] == "hunter22"
    assert variables.true_value(admin(home.db), "问候") == "\n你好\n"
    page.get_by_role("row", name="问候").get_by_role("link", name="Delete").click()
    tab.confirm("Delete")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_connections_pools_users_and_tokens(tab, home):
    page = tab.open("/connections")
    tab.follow("New connection")
    tab.fill(conn_id="warehouse", conn_type="postgres", password="hunter22", extra='{"key": "hunter33"}')
    tab.confirm("Save")
    tab.follow("Edit")
    tab.fill(host="db")
    assert "hunter" not in page.content()
    tab.dialog.get_by_label("Remove the stored extra").check()
    tab.confirm("Save")
    saved = connections.get(admin(home.db), "warehouse")
    assert (saved.host, saved.password, saved.extra) == ("db", "hunter22", None)

    tab.follow("Pools")
    tab.follow("New pool")
    tab.fill(name="default_pool", slots="3")
    tab.is_refused("Save", "There is already a pool")
    tab.fill(name="gpu")
    tab.confirm("Save")
    expect(page.get_by_role("row", name="gpu")).to_contain_text("0 of 3")

    tab.follow("Users")
    tab.follow("New user")
    tab.fill(username="auditor", password=PASSWORD, repeated=PASSWORD)
    tab.confirm("Save")
    expect(page.get_by_role("row", name="auditor")).to_contain_text("viewer")

    tab.open("/account")
    tab.follow("New token")
    tab.fill(name="deploys")
    page.keyboard.press("Enter")
    expect(page.locator("#secret")).to_contain_text("orch_")
