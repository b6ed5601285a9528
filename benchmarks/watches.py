"""What a thousand watches on unchanged pages cost. The target is no model call."""

import asyncio
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.timing import exit_by_targets, report
from gateway.features.heartbeats import pages
from gateway.store.change import Change
from gateway.store.schedules import Jobs
from tests.fakes.model import FakeModel, Reply, call
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.watches.pages import on_loopback, open_shop
from tests.redis_server import RedisServer
from tests.site import Site
from tests.waiting import until

PEOPLE, EACH = 20, 50
PATIENCE = 600


async def set_watches(site, shop):
    """From chat, as many as each person may have."""
    telegram, jobs = site.platform, Jobs(site.gateway.store)
    for person in range(PEOPLE):
        urls = (f"{shop.url}/{person}/{number}" for number in range(EACH))
        calls = [each for url in urls for each in call("watch", prompt="Price?", url=url).calls]
        site.model.will(Reply(calls=calls), "Done.")
        chat = telegram.user(10 + person)
        await telegram.say(chat, "Watch these.")
        await until(lambda chat=chat: "Done." in telegram.replies(chat), PATIENCE)
    return await jobs.many([job.name for job in await jobs.of_tenant("acme")])


async def tick_all(site, shop, stored):
    jobs, hits, calls = Jobs(site.gateway.store), shop.hits, len(site.model.requests)
    began, cpu, now = time.monotonic(), time.process_time(), {"next_run": time.time()}
    await jobs.attempt([s.replace(Change(), s.job.model_copy(update=now)) for s in stored.values()])
    await until(lambda: shop.hits >= hits + len(stored), PATIENCE)
    await site.drain()
    report(
        "watches_unchanged",
        {"model_calls": 0},
        watches=len(stored),
        model_calls=len(site.model.requests) - calls,
        seconds=time.monotonic() - began,
        cpu_ms_each=(time.process_time() - cpu) / len(stored) * 1000,
    )


async def main():
    with (
        RedisServer() as redis,
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(pages, "web_of", on_loopback),
    ):
        async with FakeModel() as model, FakeTelegram() as telegram, open_shop() as shop:
            shop.text = "\n".join(f"Item {number}: in stock" for number in range(1000))
            site = Site(Path(folder), model, redis.url)
            site.add_channel(telegram)["allow"] = [telegram.user(10 + n) for n in range(PEOPLE)]
            await site.start()
            await tick_all(site, shop, await set_watches(site, shop))
            await site.close()


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
