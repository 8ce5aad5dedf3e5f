"""A person at a browser: a tab with shortcuts for dialogs, on a network that can be slow or cut.

The fixture `visit` needs a `home` on which `serve` has been called. Each call of it is another browser, with a
session of its own:

    ann, bob = visit("operator", "/pools", latency=300), visit("admin", "/pools")

A slow browser is never alone: if it is a test's first, a second one keeps the same page open meanwhile.
"""

import functools
import re

import pytest
from playwright.sync_api import expect

from tests.support import chromium
from tests.support.waiting import free_port
from tests.support.web import PASSWORD

PATIENCE = 60_000
LATENCIES = pytest.mark.parametrize("latency", [0, 300], ids=["quick", "slow"])

expect.set_options(timeout=PATIENCE)


def in_two_browsers(test):
    """For a test that changes nothing. It runs again on a slow network, while its first browser stays open."""

    @functools.wraps(test)
    def twice(visit, **fixtures):
        for each in quick_and_slow(visit):
            test(visit=each, **fixtures)

    return twice


def quick_and_slow(visit):
    return visit, functools.partial(visit, latency=300, starts_slow=True)


class Tab:
    def __init__(self, context, home):
        self.page, self.root, self.errors = context.new_page(), home.settings.webserver.base_url, []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.main, self.dialog = self.page.locator("main"), self.page.locator("dialog[open]")
        self.toast = self.page.locator("#toast")
        self._devtools = None

    def set_network(self, *, latency=0, is_cut=False):
        """`latency` is added to each request, in milliseconds."""
        self._devtools = self._devtools or self.page.context.new_cdp_session(self.page)
        conditions = {"offline": is_cut, "latency": latency, "downloadThroughput": -1, "uploadThroughput": -1}
        self._devtools.send("Network.enable")
        self._devtools.send("Network.emulateNetworkConditions", conditions)

    def open(self, path):
        self.page.goto(self.root + path)
        return self.page

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def field(self, name):
        return self.page.locator(f'.sheet [name="{name}"]')

    def fill(self, **by_name):
        for name, text in by_name.items():
            self.field(name).fill(text)

    def press(self, label):
        self.page.locator(".sheet").get_by_role("button", name=label, exact=True).click()

    def confirm(self, label):
        self.press(label)
        expect(self.page.locator(".sheet")).to_have_count(0)
        self.page.wait_for_load_state()  # On a page whose scripts have not run yet, a link opens no dialog.

    def is_refused(self, label, words, at=None):
        """`at` names the field that must show the words. The browser logs each answer of 4xx as an error."""
        self.press(label)
        if at:
            expect(self.field(at).first).to_have_accessible_description(re.compile(re.escape(words)))
        expect(self.page.locator(".sheet .fault", has_text=words).first).to_be_in_viewport()
        assert re.search("status of 40[0139]", self.errors.pop())


def serve(home, command="standalone"):
    """Start the pages under a path prefix, and wait until they answer."""
    port, before = free_port(), len(home.service_log)
    home.configure("webserver.base_url", f"http://127.0.0.1:{port}/orch")
    home.start(command, "-p", port)
    home.wait_for(lambda: "Web: " in home.service_log[before:])


@pytest.fixture(scope="module")
def browser():
    if not chromium.PROGRAM:
        pytest.skip("Chromium is not installed")
    with chromium.launched() as browser:
        yield browser


@pytest.fixture
def visit(browser, home):
    tabs = []

    def visit(username, path, *, latency=0, starts_slow=False, **options):
        if latency and not tabs:
            visit(username, path, **options)
        context = browser.new_context(**{"timezone_id": "UTC"} | options)
        tabs.append(tab := Tab(context, home))
        context.request.post(f"{tab.root}/login", form={"username": username, "password": PASSWORD}, max_redirects=0)
        context.add_cookies(
            [{"name": "orch_browser_zone", "value": options.get("timezone_id", "UTC"), "url": f"{tab.root}/"}]
        )
        if starts_slow:
            tab.set_network(latency=latency)
        tab.open(path)
        if latency and not starts_slow:
            tab.set_network(latency=latency)
        return tab

    yield visit
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors if "Failed to load resource" not in error] == []
