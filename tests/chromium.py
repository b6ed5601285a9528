"""Fixtures for tests in a real browser."""

import re
import shutil
import subprocess
import time

import pytest

QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-extensions"),
    *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-startup-window"),
    *("--disable-breakpad", "--password-store=basic", "--disable-back-forward-cache"),
    # Nothing that the browser does of its own accord can leave this machine.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Each would start a process for every new context.
    "--disable-features=SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
]


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of one browser, in which each test has contexts of its own."""
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    profile = tmp_path_factory.mktemp("chromium")
    words = [program, *QUIET_BROWSER, f"--user-data-dir={profile}", "--remote-debugging-port=0"]
    with (
        (log := profile / "log").open("w") as output,
        subprocess.Popen(words, stdout=output, stderr=output) as browser,
    ):
        try:
            while not (address := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                assert browser.poll() is None, log.read_text()
                time.sleep(0.05)
            yield address[1]
        finally:
            browser.terminate()


@pytest.fixture
async def window(chromium):
    """`await window()` is a page of a real Chromium. Any script error or CSP report fails."""
    playwright = pytest.importorskip("playwright.async_api")
    faults = []

    def hear(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async def open_window(**options):
        page = await (await browser.new_context(**options)).new_page()
        page.on("console", hear)
        page.on("pageerror", faults.append)
        return page

    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.connect_over_cdp(chromium)
        yield open_window
        await browser.close()
    assert not faults
