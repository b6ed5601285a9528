"""Many open website chats on a real daemon: their memory, and how soon a reply reaches a page.

A reply is timed from the model's answer, so the wait includes the turn's last write. The pages are
plain connections that read what the script reads.
"""

import asyncio
import resource
import time

from aiohttp import ClientSession, TCPConnector

from benchmarks.stage import PATIENCE, prose, spread, staged
from benchmarks.timing import exit_by_targets, report
from tests.gateway.features.site.visiting import Guest, add_site

CHATS, TURNS, AT_ONCE = 2000, 200, 50


class Page(Guest):
    arrival = None

    def heard(self, event):
        self.events = [event]
        if self.arrival and any(not line["own"] for line in event.get("lines", ())):
            self.arrival.set_result(time.perf_counter())
            self.arrival = None

    async def answered(self, text):
        """When its reply came."""
        arrival = self.arrival = asyncio.get_running_loop().create_future()
        assert await self.send(text) == (204, "")
        return await asyncio.wait_for(arrival, PATIENCE)


async def in_batches(pages, work):
    for first in range(0, len(pages), AT_ONCE):
        await asyncio.gather(*map(work, pages[first : first + AT_ONCE]))


async def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * CHATS), most))
    async with staged() as stage, ClientSession(connector=TCPConnector(limit=0)) as http:
        answered_at = 0

        async def answer(body):
            nonlocal answered_at
            reply = await stage.answer(body)
            answered_at = time.perf_counter()
            return reply

        stage.model.answer_with(answer)
        stage.site.settings["proxies"] = 1
        add_site(stage.site)
        await stage.start()
        url = f"{stage.site.url}/site/acme"
        first, *pages = (
            Page(http, url, {"X-Forwarded-For": f"10.0.{n >> 8}.{n & 255}"})
            for n in range(CHATS + 1)
        )

        async def arrive(page):
            await page.get_an_id()
            await page.open()
            await page.answered(prose(12))

        await arrive(first)  # The first turn loads the model's SDK.
        before = stage.megabytes()
        await in_batches(pages, arrive)
        more = {name: now - before[name] for name, now in stage.megabytes().items()}
        report("open_site_chats", {"total_mb": 100}, chats=CHATS, **more)

        waits = []
        for page in pages[:: CHATS // TURNS]:
            waits.append((await page.answered(prose(12)) - answered_at) * 1000)
        report("site_reply", {"p95_ms": 50}, chats=CHATS, **spread(waits))
        await in_batches([first, *pages], Page.close)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
