"""Drives one Chromium. It is a script that runs in the sandbox, and imports nothing of ours.

It reads one order a line, as JSON, and answers each with a length of four bytes and then JSON.
"""

import asyncio
import base64
import json
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import (
    BrowserContext,
    Dialog,
    ElementHandle,
    Error,
    Frame,
    Page,
    Request,
    Response,
    async_playwright,
)
from playwright.async_api import TimeoutError as PlaywrightTimeout

Json = dict[str, Any]

PATIENCE_MS = 20_000
QUIET_SECONDS, LONGEST_SETTLING = 0.15, 3
"""A page is read once it has asked for nothing for the first, or else after the second."""
MOST_TABS = 4
LONGEST_TEXT = 1_000_000
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-zygote", "--renderer-process-limit=4"),
    "--no-proxy-server",
    "--disable-site-isolation-trials",  # Or each site's frame takes a process. All is one person's.
]


class Driver:
    def __init__(self, context: BrowserContext) -> None:
        self._context = context
        self._loading: set[Request] = set()
        self._stirred = 0.0
        self._remarks: list[str] = []
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", self._began)
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._ended)
        context.on("response", self._note_status)
        context.on("dialog", self._accept)
        context.on("page", lambda page: page.on("crash", Page.close))

    async def obey(self, order: Json) -> Json:
        try:
            if "cookies" in order:
                await self._context.clear_cookies()
                await self._context.add_cookies(order["cookies"])
            answer: Json = await getattr(self, order["action"])(**order["arguments"])
        except Error as error:
            answer = {"error": error.message.partition("\n")[0]}
        remarks, self._remarks = self._remarks, []
        return answer | {"remarks": remarks, "cookies": await self._context.cookies()}

    async def ready(self) -> Json:
        return {}

    async def open(self, url: str) -> Json:
        """It stops short of a redirect to another host, which must be cleared first."""
        page = self._context.pages[-1] if self._context.pages else await self._context.new_page()
        # Playwright's own routes are not asked about a redirect.
        devtools, elsewhere = await self._context.new_cdp_session(page), list[str]()
        top = (await devtools.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

        async def judge(paused: Json) -> None:
            to, held = paused["request"]["url"], {"requestId": paused["requestId"]}
            is_redirect = paused["frameId"] == top and "redirectedRequestId" in paused
            with suppress(Error):
                if is_redirect and urlsplit(to).hostname != urlsplit(url).hostname:
                    elsewhere.append(to)
                    await devtools.send("Fetch.failRequest", held | {"errorReason": "Aborted"})
                else:
                    await devtools.send("Fetch.continueRequest", held)

        devtools.on("Fetch.requestPaused", judge)
        await devtools.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
        self._loading.clear()
        try:
            await page.goto(url, wait_until="commit")
        except Error:
            if elsewhere:
                return {"redirect": elsewhere[0]}
            raise
        finally:
            await devtools.detach()
        return await self.read()

    async def read(self) -> Json:
        await self._settle()
        for old in self._context.pages[:-MOST_TABS]:
            await old.close()
        try:
            outline = await self._page.aria_snapshot(mode="ai")
        except PlaywrightTimeout:
            await self._page.close()  # Or it would hold up the next page too.
            raise Error("The page has frozen, and was closed") from None
        text = outline.replace(" [cursor=pointer]", "")[:LONGEST_TEXT]
        return {"url": self._page.url, "title": await self._page.title(), "text": text}

    async def click(self, ref: str) -> Json:
        await (await self._element(ref)).click()
        return await self.read()

    async def locate(self, ref: str) -> Json:
        if host := _host_of(await (await self._element(ref)).owner_frame()):
            return {"host": host}
        raise Error("This page has no address of its own, so nothing may be typed on it")

    async def type(self, ref: str, text: str, submit: bool, host: str) -> Json:
        field = await self._element(ref)
        if _host_of(await field.owner_frame()) != host:
            raise Error("The page has changed")
        if await field.query_selector("option"):
            await field.select_option(text)
        else:
            await field.fill(text)
        if submit:
            await field.press("Enter")
        return await self.read()

    async def picture(self) -> Json:
        return {
            "url": self._page.url,
            "png": base64.b64encode(await self._page.screenshot()).decode(),
        }

    @property
    def _page(self) -> Page:
        """The newest tab."""
        if not self._context.pages:
            raise Error("The page was closed")
        return self._context.pages[-1]

    async def _element(self, ref: str) -> ElementHandle:
        """A handle, unlike a locator, cannot pass on to whatever takes the element's place."""
        if not (found := await self._page.locator(f"aria-ref={ref}").element_handles()):
            raise Error(f"The page has no {ref}")
        return found[0]

    async def _settle(self) -> None:
        await self._page.wait_for_load_state("domcontentloaded")
        began = self._stirred = time.monotonic()
        while (now := time.monotonic()) - began < LONGEST_SETTLING:
            if not self._loading and now - self._stirred > QUIET_SECONDS:
                break
            await asyncio.sleep(0.02)
        self._loading.clear()  # What is still open is a stream, and need not be awaited again.
        await self._page.wait_for_load_state("domcontentloaded")

    def _began(self, request: Request) -> None:
        self._loading.add(request)

    def _ended(self, request: Request) -> None:
        self._loading.discard(request)
        self._stirred = time.monotonic()

    def _note_status(self, response: Response) -> None:
        if response.status >= 400 and response.request.is_navigation_request():
            self._remark(f"{urlsplit(response.url).hostname} gave HTTP {response.status}.")

    async def _accept(self, dialog: Dialog) -> None:
        self._remark(f"A dialog was accepted: {dialog.message[:300]}")
        with suppress(Error):
            await dialog.accept()

    def _remark(self, text: str) -> None:
        self._remarks = [*self._remarks[-4:], text]


def _host_of(frame: Frame | None) -> str:
    """A frame with no address of its own belongs to the one around it."""
    while frame and not urlsplit(frame.url).hostname:
        frame = frame.parent_frame
    return (urlsplit(frame.url).hostname or "") if frame else ""


async def serve(chromium: str, proxy: str) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS, timeout=0)
        # Only pages get the proxy. What passes it by has no network, so Chromium cannot call home.
        context = await browser.new_context(
            proxy={"server": proxy, "bypass": "content-autofill.googleapis.com"},
            accept_downloads=False,
            service_workers="block",
        )
        driver = Driver(context)
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            answer = json.dumps(await driver.obey(json.loads(line))).encode()
            sys.stdout.buffer.write(len(answer).to_bytes(4) + answer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
