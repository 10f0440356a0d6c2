"""Debian's Chromium, driven by Playwright. It reaches nothing but the test's own servers and files."""

from contextlib import contextmanager

import pytest

from tests.support.programs import needs, program

_QUIET = ("background-networking", "component-update", "domain-reliability", "quic", "sync")
_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}


@contextmanager
def chromium():
    needs("playwright")
    path = program("chromium", "google-chrome")
    from playwright.sync_api import sync_playwright

    flags = [*(f"--disable-{each}" for each in _QUIET), _ONLY_LOOPBACK, "--no-proxy-server"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path, args=flags) as browser:
        yield browser


@contextmanager
def tab(browser, **options):
    """A page with cookies of its own. A script's error or a breach of the page's policy fails the test."""
    problems = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
        yield page
    assert not problems


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which must be gone before another module's tests start theirs."""
    with chromium() as started:
        yield started


@pytest.fixture(params=[PHONE, DESKTOP], ids=["phone", "desktop"])
def screen(browser, request):
    with tab(browser, **request.param) as page:
        yield page


def sign_in(page, token, name="Ana"):
    page.fill("#name", name)
    page.fill("#token", token)
    page.keyboard.press("Enter")
    page.wait_for_selector("#search")
