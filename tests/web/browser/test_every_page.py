"""Every page and dialog, under axe-core in both themes and on screens of each size."""

import re
import time
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from orchestrator.web.app import create_app
from tests.support.browsing import in_two_browsers
from tests.support.node.environment import NODE
from tests.web.browser import gallery
from tests.web.browser.gallery import CROWDED, DIALOGS, LONG, PAGES, open_dialog
from tests.web.browser.showcase import BAD, BAD_RUN
from tests.web.routes import every_route

PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 720}
NOT_PAGES = r"static|api\..*|workers\..*|airflow_links\..*|log\..*|sign_on|signed_on"
NOT_PAGES += r"|assets\.as_datasets|tasks\.download_xcom|variables\.export"
"""These endpoints answer with data or a redirect."""
SIGNING_IN = ("login", "login_by_link")

SERIOUS = """async (options) => (await axe.run(document, {...options, resultTypes: ["violations"]})).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .map(({ id, nodes }) => `${id} at ${nodes.slice(0, 3).map((node) => `${node.target}: ${node.failureSummary}`)}`)"""
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll("dialog[open], .scrolls:has(> .list)")]
  .filter((each) => each.scrollWidth > each.clientWidth)
  .map((each) => `${each.localName} is ${each.scrollWidth} px wide`)"""
PROSE = """() => {
  const copy = document.body.cloneNode(true);
  for (const each of copy.querySelectorAll("pre, code, textarea, .source, orch-log")) each.remove();
  return copy.textContent;
}"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    gallery.fill(sqlite_module_home)
    return sqlite_module_home


def faults_of(page):
    """Only colours differ between the themes, and only the layout between the screens."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((NODE.modules / "axe-core" / "axe.min.js").read_text(encoding="utf-8"))
    page.wait_for_function("!document.querySelector('[aria-busy]')")
    found = page.evaluate(SERIOUS, {}) + page.evaluate(OVERFLOWING)
    found += re.findall(r".{0,30}(?:`|(?<![\d,.])1 (?:task|run|DAG|slot|day)s\b).{0,30}", page.evaluate(PROSE))
    page.emulate_media(color_scheme="dark")
    found += (f"dark: {each}" for each in page.evaluate(SERIOUS, {"runOnly": ["color-contrast", "link-in-text-block"]}))
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(PHONE)
    found += (f"on a phone: {each}" for each in page.evaluate(OVERFLOWING))
    page.set_viewport_size(LAPTOP)
    return found


def assert_none(faults):
    assert not any(faults.values()), "\n".join(f"{path}: {each}" for path, found in faults.items() for each in found)


def test_no_page_is_left_out(home):
    app = create_app(home.db)
    routes = app.url_map.bind("")
    visited = {routes.match(unquote(urlsplit(path).path))[0] for path in (*PAGES, *DIALOGS)}
    pages = {route.endpoint for route in every_route(app) if route.method == "GET"} - {*SIGNING_IN}
    assert sorted(name for name in pages - visited if not re.fullmatch(NOT_PAGES, name)) == [], "Add it to gallery.py."


@pytest.mark.timeout(600)
def test_pages(visit):
    NODE.require()
    tab, faults = visit("admin", "/account"), {}
    for path in PAGES:
        assert tab.page.goto(tab.root + path).status == (404 if "missing" in path else 200), path
        faults[path] = faults_of(tab.page)
    assert_none(faults)


def test_menus_and_ticked_rows(visit):
    NODE.require()
    tab, faults = visit("admin", "/dags"), {}
    tab.page.get_by_label("Tick all").check()
    for menu in tab.page.locator(".menu > summary").all():
        menu.click()
        faults[f"the menu {menu.inner_text()}"] = faults_of(tab.page)
        tab.page.keyboard.press("Escape")
    assert_none(faults)


@pytest.mark.timeout(600)
def test_dialogs(visit):
    NODE.require()
    tab, faults = visit("admin", "/account"), {}
    for path in DIALOGS:
        open_dialog(tab, path)
        tab.dialog.evaluate("dialog => dialog.querySelectorAll('details').forEach((each) => (each.open = true))")
        faults[path] = faults_of(tab.page)
        tab.page.keyboard.press("Escape")
    tab.follow("New token")
    tab.fill(name=LONG)
    tab.is_refused("Create", "already has a token", at="name")
    faults["a refusal"] = faults_of(tab.page)
    tab.fill(name="new")
    tab.press("Create")
    expect(tab.dialog).to_contain_text("Copy it now")
    assert_none(faults | {"a new token": faults_of(tab.page)})


def test_the_pages_for_signing_in(visit, home):
    NODE.require()
    tab = visit("nobody", "/login")
    link = re.search(r"/login/link\S+", home.cli("users", "login-link", "-u", "viewer").stdout)[0]
    assert_none({path: faults_of(tab.open(path)) for path in ("/login", "/login?token=spent", link)})


def test_the_checks_find_a_fault(visit):
    NODE.require()
    page = visit("viewer", "/account").page
    spoilt = '<p style="width: 500px; color: #444">Run `this` on 1 tasks</p><button></button>'
    page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", spoilt)
    found = "\n".join(faults_of(page))
    assert all(words in found for words in ("button-name", "dark: color-contrast", "on a phone: html", "`this`")), found


@pytest.mark.parametrize("path", ["/", "/dags", "/dags/orders/runs", CROWDED])
@in_two_browsers
def test_on_a_phone_each_menu_opens_on_the_screen(visit, path):
    page = visit("admin", path, viewport=PHONE).page
    for menu in page.locator(".menu").all():
        menu.locator("summary").click()
        expect(menu.locator("> div")).to_be_in_viewport(ratio=1)
        page.keyboard.press("Escape")
    page.locator(".top summary").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")


@in_two_browsers
def test_on_a_phone_the_list_of_dags_shows_their_state(visit):
    row = visit("operator", "/dags?q=copy", viewport=PHONE).page.locator(f"#dag-{LONG}")
    for part in (".switch", ".strip .is-failed >> nth=-1", ".counts .is-failed", "text=Trigger"):
        expect(row.locator(part)).to_be_in_viewport(ratio=1)


@in_two_browsers
def test_two_fingers_zoom_the_graph_and_one_pans_it(visit):
    page = visit("viewer", f"/dags/orders/graph?{BAD_RUN}", viewport=PHONE, has_touch=True).page
    devtools, node = page.context.new_cdp_session(page), page.locator(".node.is-failed")

    def touch(*steps, rest=0):
        for at, places in enumerate(steps):
            points = [{"id": number, "x": x, "y": y} for number, (x, y) in enumerate(places)]
            devtools.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if at else "touchStart", "touchPoints": points}
            )
        devtools.send(
            "Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": [], "timestamp": time.time() + rest}
        )
        page.evaluate("new Promise(requestAnimationFrame)")
        return node.bounding_box()

    before = node.bounding_box()
    x, y = before["x"] + before["width"] / 2, before["y"] + before["height"] / 2
    zoomed = touch(*([(x - gap, y), (x + gap, y)] for gap in (30, 50, 60)))
    assert zoomed["width"] == pytest.approx(2 * before["width"], abs=1)
    assert zoomed["x"] + zoomed["width"] / 2 == pytest.approx(x, abs=1)
    # The finger comes to rest, since Chromium would take the tap after a fling for the end of that fling.
    assert touch(*([(x, y + down)] for down in (0, 30, 60)), rest=1)["y"] == pytest.approx(zoomed["y"] + 60, abs=1)
    assert "task=" not in page.url
    node.tap()
    expect(page.locator("#panel")).to_contain_text("the totals differ")


@pytest.mark.parametrize("path", [f"/dags/orders/graph?{BAD_RUN}", f"{CROWDED}/gantt", BAD])
@in_two_browsers
def test_on_a_laptop_a_runs_buttons_stand_on_its_line(visit, path):
    page = visit("operator", path).page
    first, *others = (
        page.get_by_text(name).first.bounding_box()["y"] for name in ("‹ Earlier", "Clear run", "Mark run")
    )
    assert others == pytest.approx([first, first], abs=1)


@in_two_browsers
def test_a_long_key_leaves_edit_and_delete_in_view(visit):
    tab = visit("admin", "/account")
    for path in ("/variables", "/connections", "/pools", "/users"):
        row = tab.open(path).get_by_role("row", name=LONG)
        for name in ("Edit", "Delete"):
            expect(row.get_by_role("link", name=name)).to_be_in_viewport(ratio=1)


@in_two_browsers
def test_the_runs_of_an_hour_that_comes_twice_are_told_apart(visit):
    tab = visit("viewer", "/dags/autumn/graph", timezone_id="Europe/Berlin")
    times = [text.split(" · ")[0] for text in tab.page.locator("#run option").all_inner_texts()]
    assert times == [f"2024-10-27 {time}" for time in ("03:00:00", "02:00:00+01:00", "02:00:00+02:00", "01:00:00")]
    for path, labels, name in (
        ("/dags/autumn", "orch-tree .run", "aria-label"),
        ("/dags?q=autumn", ".strip a", "title"),
    ):
        named = [each.get_attribute(name).split("(")[0] for each in tab.open(path).locator(labels).all()]
        assert len(set(named)) == 4, path


@in_two_browsers
def test_long_names_keep_their_ends_in_the_tree_and_the_graph(visit):
    tab = visit("viewer", "/account")
    for view in ("", "/graph"):
        page = tab.open(CROWDED + view)
        for ending in ("s_first", "ls_then"):
            expect(page.locator("#beside").get_by_text(ending, exact=True)).to_be_in_viewport(ratio=0.95)


@in_two_browsers
def test_a_group_of_one_task(visit):
    tab = visit("viewer", CROWDED)
    expect(tab.page.locator(".row.group small")).to_have_text("1 task")
    expect(tab.open(f"{CROWDED}/graph?groups=closed").locator(".closed small")).to_have_text(re.compile("1 task$"))
