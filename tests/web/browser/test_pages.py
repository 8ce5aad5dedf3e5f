"""The pages over plain HTTP, on both databases."""

import hashlib
import html
import re
from pathlib import Path
from urllib.parse import quote

import pytest

import orchestrator.web
from orchestrator.actions.pause import pause
from orchestrator.files import logs
from orchestrator.queries import changes
from orchestrator.queries.log_windows import WINDOW
from tests.support.principals import admin
from tests.support.web import Site, bearer
from tests.web.browser.showcase import BAD, BAD_RUN, GOOD, NOISY, PAGES, fill, wait_until_settled

pytestmark = pytest.mark.smoke


@pytest.fixture(scope="module")
def site(module_home):
    fill(module_home)
    site = Site(module_home, "standalone")
    wait_until_settled(module_home)
    return site


def get(site, path, headers=None):
    return site.request("GET", quote(path, safe="/?&=%+:"), headers=headers or site.as_admin)


def words_of(answer):
    return html.unescape(re.sub(r"<[^>]*>", "", answer.data.decode()))


def test_every_page_shows_what_it_should(site):
    for path, words in PAGES.items():
        answer = get(site, path)
        assert answer.status == 200, path
        assert words in words_of(answer), path


def test_a_task_beside_a_view_and_the_inbox(site):
    failed = f"{BAD_RUN}&task=transform.quality.validate"
    for path, words in (
        (f"/dags/orders?{failed}&tab=changes", "in scheduled__2024-01-03"),
        (f"/dags/orders/graph?{failed}&tab=details", "Peak memory"),
        (f"/dags/orders/graph?{BAD_RUN}&group=transform", "transform.quality.profile"),
        ("/dags/orders?task=gone", "no task"),
        (f"/dags/orders/code?{BAD_RUN}", "ran 4 tasks of this run"),
        ("/approvals", "No task waits for a person"),
        ("/approvals?show=answered", "Nothing has been answered"),
    ):
        answer = get(site, path)
        assert (answer.status, words in words_of(answer)) == (200, True), path


def test_a_bad_address_is_told_what_is_wrong(site):
    for path, status, words in (
        ("/dags/ordres", 404, "Did you mean 'orders'?"),
        ("/dags/orders/graph?run=gone", 404, "no run of orders called 'gone'"),
        (f"{GOOD}/tasks/extract?map_index=9", 404, "9"),
        (f"{GOOD}/tasks/regions?try=7", 404, "no try with the number '7'"),
        (f"{GOOD}/groups/nothing", 404, "task group"),
        ("/dags/orders?runs=100000", 400, "runs must be a whole number from 1 to 200"),
        ("/dags/orders?until=soon", 400, "until must be a date"),
        ("/dags/orders/code?version=2", 400, "version must be"),
        (f"{NOISY}/log/search?level=loud", 400, "level must be one of"),
        ("/runs?state=fine", 400, "state must be one of"),
        ("/dags?page=-1", 400, "page must be"),
    ):
        answer = get(site, path)
        assert (answer.status, words in words_of(answer)) == (status, True), path


def test_a_viewer_is_offered_no_action_and_no_secret(site):
    viewer = bearer(site.home, "viewer", "pages")
    for path in ("/", "/dags", "/pools", "/dags/orders/graph", BAD, f"{GOOD}/tasks/regions?tab=xcom"):
        page = get(site, path, viewer).data.decode()
        assert page.count("data-dialog") == 1, path  # The list of keys.
        assert "data-action" not in page
        assert "do-not-show" not in page
    assert get(site, f"{GOOD}/tasks/regions/xcom?key=api_key", viewer).json() == "***"
    assert get(site, f"{GOOD}/tasks/regions/xcom?key=large", viewer).json() == "x" * 30_000


def test_an_unchanged_page_is_not_sent_again(site):
    def current():
        return re.search(r'data-fingerprint="(\w+)"', get(site, "/dags/history").data.decode())[1]

    def status_for(seen):
        return get(site, "/dags/history", site.as_admin | {"Orch-Fingerprint": seen}).status

    site.home.wait_for(lambda: status_for(current()) == 204)
    assert status_for("stale") == 200


def test_an_action_moves_the_fingerprint_of_its_own_dag_only(site):
    def fingerprints():
        who = admin(site.home.db)
        return [changes.of_dag(who, changes.take(who), dag_id) for dag_id in ("slow", "export")]

    own, other = fingerprints()
    pause(admin(site.home.db, "test"), "slow")
    assert [now == before for now, before in zip(fingerprints(), (own, other), strict=True)] == [False, True]


def test_the_windows_of_a_log_join_up_in_both_directions(site):
    def window(query):
        return get(site, f"{NOISY}/log?{query}").json()

    def walk(first, onward, is_last):
        windows = [window(first)]
        while not is_last(windows[-1]):
            windows.append(window(onward(windows[-1])))
        assert all(each["end"] - each["start"] <= WINDOW for each in windows)
        return sorted(windows, key=lambda each: each["start"])

    whole = get(site, f"{NOISY}/log.txt").data.decode()
    expected = re.sub(r"(?m)^\[[\dT:+-]+\] ", "", whole).replace("\n", "")
    forwards = walk("at=start", lambda last: f"after={last['end']}", lambda last: last["end"] == last["size"])
    backwards = walk("at=end", lambda last: f"before={last['start']}", lambda last: last["start"] == 0)
    assert "宽" * 50_000 in expected
    for windows in (forwards, backwards):
        assert "".join(line["text"] for each in windows for line in each["lines"]) == expected
    assert [line["text"][-10:] for line in window("at=error")["lines"] if line["kind"] == "error"] == ["the needle"]


def test_a_log_that_airflow_wrote_shows_its_error(site):
    path = logs.path_of(site.home.settings, site.home.instances("orders", BAD.rpartition("/")[2])["regions"].key)
    path.write_text("[2024-01-04T00:00:01.250+0000] {taskinstance.py:3313} ERROR - Task failed\n")
    (line,) = get(site, f"{BAD}/tasks/regions/log?at=error").json()["lines"]
    assert (line["kind"], line["time"]) == ("error", "2024-01-04 00:00:01")


def test_browser_libraries_are_the_pinned_ones():
    folder = Path(orchestrator.web.__file__).parent / "static" / "vendor"
    pinned = dict(re.findall(r"\| (\S+\.js) \|.*\| (\w{64}) \|", (folder / "README.md").read_text()))
    assert pinned == {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.glob("*.js")}
    assert all((folder / name.replace("min.js", "LICENSE.txt")).exists() for name in pinned)
