import re
import shutil
import subprocess
import time

import pytest

from tests.admin import give_tokens
from tests.gateway.features.tools.obedient import obey
from tests.gateway.web.console.visitors import GLOBEX, Visitor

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


@pytest.fixture(autouse=True)
def two_tenants(site, model):
    give_tokens(site)
    site.tables["tenants"]["globex"] = {"console_token": GLOBEX}
    site.tables["models"]["default"]["prices"] = {"input": 100, "output": 500}
    model.answer_with(obey)


@pytest.fixture
async def visitor(site):
    """`await visitor(token)` is logged in, and `await visitor()` is not."""
    made = []

    async def arrive(token=None):
        made.append(one := Visitor(site.admin_url))
        if token:
            assert (await one.post("/login", token=token)).status == 200
        return one

    yield arrive
    for one in made:
        await one.http.close()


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
async def tab(site, chromium):
    """`await tab(token)` is a page of a real Chromium. Any script error or CSP report fails."""
    playwright = pytest.importorskip("playwright.async_api")
    faults = []

    def hear(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async def open_tab(token, **options):
        context = await browser.new_context(**{"base_url": site.admin_url} | options)
        page = await context.new_page()
        page.on("console", hear)
        page.on("pageerror", faults.append)
        await page.goto("/")
        await page.get_by_label("Token").fill(token)
        await page.get_by_role("button", name="Log in").click()
        await page.get_by_role("button", name="Log out").wait_for()
        return page

    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.connect_over_cdp(chromium)
        yield open_tab
        await browser.close()
    assert not faults
