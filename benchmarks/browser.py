"""How long the browser takes to open a local page, with its sandbox, proxy and cookie file."""

import tempfile
from itertools import count
from pathlib import Path

import psutil
import uvloop
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agent.browser import chromium
from agent.browser.browser import Browser
from agent.browser.jar import Jar
from agent.sandbox import Sandbox
from benchmarks.timing import BRIEF_MS, LARGE_MS, exit_by_targets, measure, report

ROWS = "".join(f'<li><a href="/{n}">Item {n}</a> is in stock.</li>' for n in range(100))


async def page(request):
    response = web.Response(text=f"<h1>{request.path}</h1>{ROWS}", content_type="text/html")
    response.set_cookie("last", request.path)
    return response


async def main(folder):
    async with RawTestServer(page) as server:
        host, numbers = f"127.0.0.1:{server.port}", count()
        browser = Browser(Sandbox(), [host], Jar(folder))

        async def open_a_page():
            path = f"/page{next(numbers)}"
            assert path in (await browser.do("open", url=f"http://{host}{path}"))["text"]

        try:
            report("first page", {"p50_ms": LARGE_MS}, **await measure(open_a_page, 1))
            report("warm page", {"p95_ms": BRIEF_MS}, **await measure(open_a_page, 20))
            programs = psutil.Process().children(recursive=True)
            megabytes = sum(each.memory_full_info().pss for each in programs) / 2**20
            report("size", mb=megabytes, threads=sum(p.num_threads() for p in programs))
        finally:
            await browser.close()


if __name__ == "__main__":
    if problem := chromium.problem():
        raise SystemExit(problem)
    with tempfile.TemporaryDirectory() as temporary:
        uvloop.run(main(Path(temporary)))
    exit_by_targets()
