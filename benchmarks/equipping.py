"""What tools cost in a daemon: a plain turn, a tool call, an approval and a background task.

The stand-in platform and model share this process, so compare the figures with one another.
"""

import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.timing import measure, report
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.tools.obedient import bash, do, obey
from tests.redis_server import RedisServer
from tests.site import ADA, Site
from tests.waiting import until

REPEATS = 20


def time_equipping(gateway):
    """Return a list that gains the seconds of each `Tools.equip`."""
    feature, spent = gateway.services.tools, []
    equip = feature.equip

    async def timed(turn, run):
        began = time.perf_counter()
        await equip(turn, run)
        spent.append(time.perf_counter() - began)

    feature.equip = timed
    return spent


async def measure_site(site, telegram, tenants):
    spent = time_equipping(await site.start())
    ada = telegram.user(ADA)

    async def exchange(*texts, replies):
        """From an empty history, so that each repeat does the same work."""
        await site.ask(ADA, "/new")
        wanted = len(telegram.replies(ada)) + replies
        for text in texts:
            await site.ask(ADA, text)
        await until(lambda: len(telegram.replies(ada)) >= wanted)

    cases = {
        "plain_turn": lambda: exchange("Hello", replies=1),
        "write": lambda: exchange(do("write", path="note", content="x"), replies=1),
        "bash": lambda: exchange(bash("echo hi"), replies=1),
        "approval": lambda: exchange(do("read", path="note"), "/approve", replies=3),
        "task": lambda: exchange(do("task_start", prompt="Hello"), replies=2),
    }
    for name, case in cases.items():
        await case()
        report(f"equipping.{name}", tenants=tenants, **await measure(case, REPEATS))
    usual = sorted(spent)[len(spent) // 2]
    report("equipping.equip", tenants=tenants, first_ms=spent[0] * 1000, p50_ms=usual * 1000)


async def main():
    for tenants in (1, 1000):
        with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
            async with FakeModel() as model, FakeTelegram() as telegram:
                model.answer_with(obey)
                site = Site(Path(folder), model, redis.url)
                site.add_channel(telegram)
                site.tenant["tools"] = {"ask": ["read"]}
                for number in range(1, tenants):
                    # Each secret file is one more path that every tool must keep hidden.
                    (site.folder / f"{number}.key").write_text(f"secret-{number:08}")
                    grant = {"env": {"KEY": {"file": f"{number}.key"}}}
                    site.tables["tenants"][f"t{number}"] = {"grants": {"api": grant}}
                try:
                    await measure_site(site, telegram, tenants)
                finally:
                    await site.close()


if __name__ == "__main__":
    uvloop.run(main())
