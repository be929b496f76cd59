"""A real browser. A test file imports both fixtures, `chromium` and `page`, and asks for `page`.

With TEST_BROWSER=firefox, that is the `firefox-esr` or `firefox` on PATH: see docs/development.md.
"""

import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

_NO_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Each window's address bar loads two pages of its own, which take more CPU than most tests. This
# flag replaces Playwright's, so it also names the features that use the network.
_NO_EXTRAS = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,PreconnectToSearch"
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "browser.download.alwaysOpenPanel": False,  # the panel would take the keys
}
_DOWNLOADS = {}  # the folder of each Firefox
_LOCAL = ("file:", "data:", "blob:")
PHONE = {"width": 360, "height": 740}
IS_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def launched():
    from playwright.sync_api import sync_playwright  # `make check` does not install it

    with TemporaryDirectory() as downloads, sync_playwright() as playwright:
        if IS_FIREFOX:
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=shutil.which("firefox-esr") or shutil.which("firefox"),
                firefox_user_prefs=_FIREFOX_PREFERENCES,
                downloads_path=downloads,
            )
            _DOWNLOADS[browser] = Path(downloads)
        else:
            browser = playwright.chromium.launch(
                executable_path=chromium_path(),
                args=[*_NO_NETWORK, _NO_EXTRAS, "--disable-gpu", "--mute-audio"],
            )
        yield browser
        browser.close()


@contextmanager
def watched_page(browser):
    """A page that fails, when it closes, if it logged an error or asked for more than files."""
    context = browser.new_context(viewport={"width": 1280, "height": 900}, offline=True)
    page, faults = context.new_page(), []

    def on_console(message):
        if message.type == "error":
            faults.append(f"console error: {message.text}")

    def on_request(request):
        if not request.url.startswith(_LOCAL):
            faults.append(f"outside request: {request.url}")

    context.on("console", on_console)
    context.on("request", on_request)
    context.on("weberror", lambda error: faults.append(f"uncaught: {error.error}"))
    try:
        yield page
        page.evaluate("0")  # a round trip, so that the last events have arrived
    finally:
        context.close()
    assert not faults, "\n".join(faults)


# Playwright keeps an event loop running while it is open, in which `asyncio.run` would fail.
# So the browser lasts for one file of tests, not for the session.
@pytest.fixture(scope="module")
def chromium():
    if not (IS_FIREFOX or chromium_path()):
        reason = "there is no chromium on PATH: run scripts/install_chromium.sh"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with launched() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with watched_page(chromium) as opened:
        yield opened


def download(link):
    """Clicks it, and saves the file in the working folder under the name that the page gives."""
    if not IS_FIREFOX:
        with link.page.expect_download() as started:
            link.click()
        started.value.save_as(path := Path(started.value.suggested_filename))
        return path
    # Playwright is not told of Firefox's downloads. A file is empty until it is whole.
    link.click()
    for _ in range(300):
        match list(_DOWNLOADS[link.page.context.browser].iterdir()):
            case [file] if file.suffix != ".part" and file.stat().st_size:
                return Path(shutil.move(file, file.name))
        time.sleep(0.1)
    pytest.fail("nothing was downloaded")


def scrolls_sideways(page):
    return page.evaluate(
        "document.documentElement.scrollWidth > document.documentElement.clientWidth"
    )
