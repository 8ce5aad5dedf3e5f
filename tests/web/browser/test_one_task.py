"""One task in a browser: its panel, its log, what has changed, and its question. Also on a slow network."""

import itertools
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from orchestrator.actions.trigger import trigger
from orchestrator.model.protocol import NewRun
from tests.support.browsing import LATENCIES, in_two_browsers, quick_and_slow, serve
from tests.support.principals import admin
from tests.support.web import ROLES, add_user

SOURCE = (Path(__file__).parent / "dags" / "inquiry.py").read_text(encoding="utf-8")
LOAD = "/dags/ledger/runs/bad/tasks/load"
PHONE = {"viewport": {"width": 390, "height": 844}}
REFRESH = "import(document.querySelector('[type=module]').src.replace('app.js', 'live.js')).then((it) => it.refresh())"
EDITED = """
    from airflow import DAG
    from airflow.operators.python import PythonOperator
    from probe import wait_at

    with DAG("edited", schedule=None):
        first = PythonOperator(task_id="first", python_callable=lambda: print("{word}"))
        first >> PythonOperator(task_id="gate", python_callable=lambda: wait_at("edited")) >> PythonOperator(
            task_id="last", python_callable=int
        )
"""


def start(home, dag_id, run_id, **conf):
    trigger(admin(home.db, "test"), NewRun(dag_id=dag_id, run_id=run_id, conf=json.dumps(conf)))


def fill(home):
    home.write_dag("inquiry", SOURCE)
    for role in ROLES:
        add_user(home, role)
    add_user(home, "operator", "outsider")
    serve(home)
    home.wait_for(lambda: home.runs("long_names"))
    start(home, "killed", "only")
    start(home, "ledger", "good")
    home.finished_runs("ledger")
    home.write_dag("inquiry", SOURCE.replace("json.loads(rows)", "json.loads(rows.strip())"))
    home.wait_for(lambda: edits_seen(home, "ledger") == 2)
    start(home, "ledger", "bad", rows="[1,", api_key="hunter33")
    home.finished_runs("ledger", 2)


def edits_seen(home, dag_id):
    with home.db.read() as tx:
        return tx.exec_driver_sql("select count(*) from dag_version where dag_id = ?", (dag_id,)).scalar()


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    fill(sqlite_module_home)
    return sqlite_module_home


def ask(home, run_id, dag_id="release", task_id="review"):
    start(home, dag_id, run_id)
    home.wait_for_state(dag_id, task_id, "deferred", run_id)
    return f"/dags/{dag_id}/runs/{run_id}/tasks/{task_id}"


@LATENCIES
def test_a_task_opens_beside_the_tree_by_keyboard_alone(visit, latency):
    tab = visit("operator", "/dags/ledger", latency=latency)
    page, panel = tab.page, tab.page.locator("#panel")
    page.evaluate("window.stayed = true")
    cell = page.get_by_label("load: failed")
    cell.focus()
    page.keyboard.press("Enter")
    expect(panel.locator("#why")).to_contain_text("JSONDecodeError")
    expect(panel.locator(".target")).to_contain_text("Task failed with exception")
    expect(panel.locator(".target")).to_be_in_viewport()
    expect(cell).to_have_attribute("aria-current", "true")
    expect(panel).to_be_focused()
    page.keyboard.press("c")
    expect(tab.dialog).to_contain_text("2 tasks in 1 run")
    page.keyboard.press("Escape")
    expect(tab.dialog).to_have_count(0)
    page.keyboard.press("Escape")
    expect(panel).to_have_count(0)
    expect(cell).to_be_focused()
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    panel.get_by_role("link", name="total[oslo]").last.press("Enter")
    expect(panel.locator("orch-log")).to_contain_text("adding up oslo")
    page.go_back()
    expect(panel.locator("tbody tr")).to_have_count(3)
    assert page.evaluate("window.stayed")


@LATENCIES
def test_the_panel_of_the_graph_shows_the_last_choice_and_has_an_address(visit, latency):
    tab = visit("operator", "/dags/ledger/graph", latency=latency)
    panel = tab.page.locator("#panel")
    for name in ("cities", "load", "report"):
        tab.page.locator(".node a", has_text=name).dispatch_event("click")
    expect(panel.locator("#panel-title")).to_have_text("report")
    panel.locator("#why .tag").click()
    expect(panel.locator("#panel-title")).to_have_text("load")
    expect(tab.page.locator(".node [aria-current]")).to_be_in_viewport()
    tab.page.keyboard.press("m")
    expect(tab.dialog.locator("h1")).to_contain_text("load")

    other = visit("viewer", tab.page.url.removeprefix(tab.root), latency=latency)
    expect(other.page.locator("#panel orch-log")).to_contain_text("the warehouse is slow")
    expect(other.page.locator("#panel [data-dialog]")).to_have_count(0)
    other.page.keyboard.press("[")
    expect(other.page.locator("#panel-head")).to_contain_text(re.compile(r"load\s+success"))
    expect(other.open("/dags/ledger?run=gone&task=load").locator("#panel")).to_contain_text("no run of ledger")


@LATENCIES
def test_sections_and_library_frames_are_folded(visit, latency):
    log = visit("viewer", LOAD, latency=latency).page.locator("orch-log")
    frames = log.locator("details", has_text="3 frames in json")
    expect(frames.get_by_text("in raw_decode")).to_be_hidden()
    expect(log.get_by_text("json.loads(rows.strip())")).to_be_visible()
    frames.locator("summary").press("Enter")
    expect(frames.get_by_text("in raw_decode")).to_be_visible()
    expect(log.get_by_text("connecting to the warehouse")).to_be_hidden()
    log.locator("summary", has_text="9,000 lines").click()
    expect(log.get_by_text("copied batch 0", exact=True)).to_be_visible()
    log.get_by_role("button", name="Show more of this section").click()
    expect(log.get_by_text("copied batch 2500", exact=True)).to_be_visible()


@LATENCIES
def test_a_log_is_searched_and_filtered(visit, latency):
    page = visit("viewer", LOAD, latency=latency).page
    log, status = page.locator("orch-log"), page.locator("#log-status")
    page.keyboard.press("f")
    page.keyboard.type("BATCH 456")
    expect(status).to_have_text("11 lines")
    log.get_by_role("button", name="copied batch 4567").press("Enter")
    expect(log.locator(".target")).to_have_text("copied batch 4567")
    expect(log.get_by_text("copied batch 4568")).to_be_in_viewport()
    status.get_by_role("button", name="Back to the matches").press("Enter")
    expect(log.get_by_role("button", name="copied batch 4567")).to_be_focused()
    page.get_by_label("Search the log").fill("")
    page.get_by_label("Level").select_option("warning")
    expect(log.locator(".line").first).to_contain_text("the warehouse is slow")
    page.reload()
    expect(log.locator(".line").last).to_contain_text("JSONDecodeError")
    expect(log).not_to_contain_text("copied")


def test_a_search_that_is_slower_than_the_poll_still_counts(visit):
    page, held = visit("viewer", "/dags").page, []
    page.route(re.compile(r"\?q=ledger"), lambda route: route.continue_() if held else held.append(route))
    with page.expect_response(re.compile(r"\?q=ledger")):
        page.get_by_label("Search DAGs").fill("ledger")
    held[0].continue_()
    expect(page.locator("tbody tr")).to_have_count(1)


@in_two_browsers
def test_the_log_of_a_killed_task_opens_at_its_death(visit, home):
    home.finished_runs("killed")
    target = visit("viewer", "/dags/killed/runs/only/tasks/hog").page.locator("orch-log .target")
    expect(target).to_contain_text("SIGKILL")
    expect(target).to_be_in_viewport()


@LATENCIES
def test_a_followed_log_outlasts_a_failed_request_and_a_smaller_window(visit, home, latency):
    start(home, "talker", run_id := f"song{latency}-")
    home.wait_for_state("talker", "talk[0]", "running", run_id)
    tab = visit("viewer", "/pools", latency=latency)
    page, log = tab.page, tab.page.locator("orch-log")
    expect(page.get_by_role("row", name="default_pool")).to_contain_text("1 task (3 slots)")
    page.route(re.compile(r"/log\?"), lambda route: route.abort())
    tab.open(f"/dags/talker/runs/{run_id}/tasks/talk?map_index=0")
    expect(page.locator("#log-status")).to_contain_text("cannot be read")
    page.unroute_all()
    expect(log.get_by_text("verse 0 line 99")).to_be_in_viewport()
    expect(page.locator("#task-head .subject")).to_have_text("talk[oslo]")

    page.set_viewport_size({"width": 1100, "height": 600})
    page.locator("#alerts").evaluate("alerts => alerts.before(Object.assign(new Image(), {height: 40}))")
    home.open_gate(f"{run_id}0")
    expect(log.get_by_text("verse 1 line 99")).to_be_in_viewport()

    log.press("Home")
    follow = page.locator("#log-status").get_by_role("button", name="Follow")
    expect(follow).to_be_visible()
    home.open_gate(f"{run_id}1")
    home.wait_for(lambda: "verse 2 line 99" in home.log("talker", "talk[0]", run_id=run_id))
    expect(log.get_by_text("verse 0 line 1", exact=True)).to_be_in_viewport()
    follow.click()
    expect(log.get_by_text("verse 2 line 99")).to_be_in_viewport()
    home.open_gate(f"{run_id}2")
    expect(page.locator("#task-state")).to_have_text("success")


def test_a_failed_try_is_compared_with_the_last_good_one(visit):
    page = visit("viewer", f"{LOAD}?tab=changes").page
    expect(page.locator("#compared tbody tr")).to_contain_text(["good", "bad"])
    expect(page.locator("#changed-code .deleted")).to_contain_text("json.loads(rows)")
    expect(page.locator("#changed-code .added")).to_contain_text("json.loads(rows.strip())")
    expect(page.locator("#changed-fields .added")).to_contain_text('"[1,"')
    expect(page.locator("#changed-params h3")).to_have_text("rows")
    assert "hunter33" not in page.content()


@in_two_browsers
def test_an_earlier_try_does_not_show_the_xcoms_of_a_later_one(visit):
    tab = visit("viewer", f"{LOAD}?tab=xcom&try=1")
    expect(tab.main).to_contain_text("The XComs of try 1 are gone")
    expect(tab.main).not_to_contain_text("pushed by")
    tab.follow("those of try 3")
    expect(tab.main).to_contain_text("pushed by try 3")


@in_two_browsers
def test_a_mapped_instance_has_one_name(visit):
    tab, run = visit("operator", "/dags"), "/dags/ledger/runs/good"
    for path in (run, f"{run}/tasks/sums.total", "/dags/ledger/gantt?run=good", "/dags/ledger/tasks", f"{run}/clear"):
        names = set(re.findall(r"total\[(\w+)\]", tab.open(path).locator("main").inner_text()))
        assert names == {"lima", "quito", "oslo"}, path


def test_code_says_which_tasks_ran_which_version_and_a_clean_keeps_it(visit, home):
    home.write_dag("edited", EDITED.format(word="before"))
    home.wait_for(lambda: edits_seen(home, "edited"))
    start(home, "edited", "across")
    home.wait_for_state("edited", "gate", "running")
    for count, word in enumerate(("unused", "after"), 2):
        home.write_dag("edited", EDITED.format(word=word))
        home.wait_for(lambda: edits_seen(home, "edited") == count)  # noqa: B023
    home.open_gate("edited")
    home.finished_runs("edited")
    tomorrow = datetime.now(UTC) + timedelta(1)
    home.cli("db", "clean", "-t", "dag_version", "--clean-before-timestamp", tomorrow.isoformat(), "-y")
    assert edits_seen(home, "edited") == 2
    for each in quick_and_slow(visit):
        tab = each("viewer", "/dags/edited/code?run=across")
        expect(tab.page.locator("#mixed-code")).to_contain_text("Version 1 ran first, gate. Version 2 ran last.")
        tab.open("/dags/edited/runs/across/tasks/first")
        tab.follow("as this try ran it")
        expect(tab.page.locator(".source")).to_contain_text('print("before")')


def test_every_view_names_the_same_next_run_after_a_backfill(visit, home):
    today = f"{datetime.now(UTC):%F}"
    home.orch("dags", "backfill", "long_names", "-s", today, "-e", today, "--include-unfinished")
    for each in quick_and_slow(visit):
        tab = each("viewer", "/dags/long_names/details")
        due = re.search(r"next run due (\S+ \S+),", tab.main.inner_text())[1]
        assert due == f"{home.runs('long_names')[-1].data_interval_end + timedelta(1):%F %T}"
        expect(tab.main).to_contain_text(f"Its next run is due at {due}")
        expect(tab.open("/dags?q=long_names").locator("tbody")).to_contain_text(due)


@in_two_browsers
def test_the_log_and_the_gantt_chart_on_a_phone(visit, home):
    tab = visit("viewer", LOAD, **PHONE)
    box = tab.page.locator("orch-log").bounding_box()
    assert box["y"] < 844 * 0.6
    assert box["height"] > 480
    for path in (LOAD, "/dags/ledger?run=bad&task=load", "/approvals", "/dags/long_names/gantt"):
        assert tab.open(path).evaluate("document.documentElement.scrollWidth") == 390, path
    marks = [each.bounding_box() for each in tab.page.locator("thead .track span").all()]
    assert len(marks) > 1
    assert all(one["x"] + one["width"] < other["x"] for one, other in itertools.pairwise(marks))
    names = tab.page.locator(".gantt td:first-child")
    assert names.evaluate_all("cells => cells.map((cell) => cell.scrollWidth <= cell.clientWidth)") == [True, True]


@LATENCIES
def test_a_question_is_answered_once_by_the_signed_in_user(visit, home, latency):
    path = ask(home, run_id := f"week{latency}")
    ann, bob = visit("operator", path, latency=latency), visit("admin", "/approvals?show=mine", latency=latency)
    bob.page.get_by_role("listitem").filter(has_text=run_id).get_by_role("link", name="Answer").press("Enter")
    expect(bob.dialog).to_contain_text("You answer as admin")

    question = ann.page.locator("#question")
    expect(question.locator("strong")).to_have_text("4%")
    assert "hunter22" not in ann.page.content()
    question.get_by_label("Comment").fill("looks right")
    question.get_by_label("Comment").press("Enter")
    question.get_by_label("login").fill("{")
    question.get_by_role("button", name="Approve").press("Enter")
    expect(question.get_by_label("login")).to_have_accessible_description(re.compile("JSON"))
    ann.page.evaluate(REFRESH)
    expect(question.locator("small.fault")).to_be_visible()
    question.get_by_label("login").fill('{"user": "bob", "password": "***"}')
    question.get_by_role("button", name="Approve").dblclick()
    expect(question).to_contain_text("Approve by operator")

    bob.is_refused("Reject", "operator has answered Approve")
    (answer,) = home.wait_for(lambda: home.notes(run_id))
    assert (answer["chosen_options"], answer["responded_by_user"]["name"]) == (["Approve"], "operator")
    login = {"user": "bob", "password": "hunter22"}
    assert answer["params_input"] == {"comment": "looks right", "copies": 1, "login": login}
    expect(bob.open("/approvals?show=answered").locator("#inbox li").first).to_contain_text("Approve by operator")


def test_only_those_who_are_asked_may_answer(visit, home):
    path = ask(home, "guarded")
    assert path in home.cli.error("tasks", "answer", "release", "review", "guarded", "-c", "Approve")
    for name in ("outsider", "viewer"):
        tab = visit(name, path)
        expect(tab.page.locator("#question")).to_contain_text("Only operator or admin may answer")
        expect(tab.page.locator("#question button")).to_have_count(0)
        assert tab.page.request.post(f"{tab.root}{path}/answer", form={"option": "Approve"}).status == 403
        expect(tab.open("/approvals").locator("main")).to_contain_text("guarded")
        expect(tab.open("/approvals?show=mine").locator("main")).not_to_contain_text("guarded")


def test_an_open_form_does_not_answer_the_question_after_a_clear(visit, home):
    tab = visit("operator", ask(home, "again", "menu", "pick") + "/answer")
    home.cli("tasks", "clear", "menu", "-y")
    home.wait_for(lambda: (each := home.instances("menu")["pick"]).try_number == 2 and each.state == "deferred")
    tab.page.get_by_label("north").check()
    tab.is_refused("Answer", "has asked again")

    question = tab.open("/dags/menu?run=again&task=pick").locator("#question")
    question.get_by_role("button", name="Answer").click()
    expect(question).to_contain_text("Choose one or more of the options")
    for option in ("south", "华东"):
        question.get_by_label(option).check()
    question.get_by_role("button", name="Answer").click()
    expect(tab.page.locator("#task-state")).to_have_text("success")
    assert home.xcom("menu", "pick")["chosen_options"] == ["south", "华东"]
    tab.page.get_by_label("Try 1:").click()
    expect(question).to_contain_text("Nobody answered this")
