"""The Chromium on PATH, under Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

# The headless shell is the same engine without a window's tabs and toolbars, and takes far less CPU.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
PROGRAM = next(filter(None, map(shutil.which, _NAMES)), None)
_STAY_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def launched():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PROGRAM, args=_STAY_OFFLINE)
        yield browser
        browser.close()


def sign_in(page, username, password):
    page.get_by_label("User name").fill(username)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")
    page.locator("header.top").wait_for()
