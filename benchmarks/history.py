"""Recall and search on Redis at 1,000 and 100,000, then a long chat through the daemon."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import psutil

from agent.memory import Memory, Scope
from agent.messages import Message
from agent.run import Identity
from benchmarks.memory import LARGE, SMALL, text
from benchmarks.timing import INSTANT_MS, LINEAR, exit_by_targets, measure, report
from gateway.features.history.compaction import open_session
from gateway.store.ledger import RedisLedger
from tests.fakes.model import FakeModel
from tests.fakes.model_server import LEARNING
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.memory.remembering import is_extraction
from tests.redis_server import RedisServer
from tests.site import ADA, MEMBER, Site

BLOCK = 25
WHO = Identity(tenant="acme", session="person:ada", person="ada")
SCOPES = [Scope("acme", "person", "ada"), Scope("acme", "team")]


async def say(telegram, words, person=ADA):
    """Return how many milliseconds the reply took."""
    began = time.perf_counter()
    telegram.sent.clear()
    await telegram.say(telegram.user(person), words)
    while not telegram.sent:
        await asyncio.sleep(0.001)
    return (time.perf_counter() - began) * 1000


async def time_turns(site, memories):
    """What recall adds to a turn, with the fakes' own work counted too."""
    await say(site.platform, "Warm up")
    figures = await measure(lambda: say(site.platform, text(8)), 50)
    report("turn", {"p95_ms": INSTANT_MS}, memories=memories, **figures)
    await open_session(site.gateway.store, "acme", "person:ada").reset()


async def time_recall(site):
    gateway, size = await site.start(), 0
    await time_turns(site, 0)
    session = open_session(gateway.store, "acme", "person:other")
    other = Identity(tenant="acme", session=session.name, person="other")
    async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
        for wanted in (SMALL, LARGE):
            new, size = range(size, wanted), wanted
            memories = [Memory(scope=SCOPES[n * 2 // size], content=text(15)) for n in new]
            await shelf.memory.store.insert(memories)
            await shelf.memory.recall(WHO, "a")  # It builds the index.
            figures = await measure(lambda: shelf.memory.recall(WHO, text(8)), 100)
            report("recall", {"p95_ms": 50}, store="redis", memories=size, **figures)
            await time_turns(site, size)

            for _ in new[::500]:
                await session.append([Message(role="user", content=text(15)) for _ in range(500)])
                await session.reset()
            await RedisLedger(gateway.store, "acme", session.name).archive()
            await shelf.history.catch_up("acme", session.name)
            figures = await measure(lambda: shelf.history.search(other, text(8)), 100)
            report("search", {"p95_ms": 50}, messages=size, **figures)
    await site.stop()


async def time_chat(site, redis, turns):
    """The chat's last tenth takes turns with a new chat, so that both meet the same machine."""
    daemon = psutil.Process((await site.spawn()).process.pid)
    stretches = defaultdict(lambda: defaultdict(list))

    async def talk(stretch, person, session):
        taken, cpu = stretches[stretch], sum(daemon.cpu_times()[:2])
        for _ in range(BLOCK):
            taken["waits"].append(await say(site.platform, text(12), person))
            taken["held"].append(redis.client.memory_usage(f"pg:ledger:acme/{session}", samples=0))
            taken["calls"].append(len(site.model.requests))
            site.model.requests.clear()
        taken["cpu"].append((sum(daemon.cpu_times()[:2]) - cpu) * 1000 / BLOCK)

    for block in range(blocks := turns // BLOCK):
        tenth = block * 10 // blocks
        await talk({0: "first", 9: "last"}.get(tenth, "middle"), ADA, "person:ada")
        if tenth == 9:
            await talk("new chat", MEMBER, f"person:telegram:{site.platform.user(MEMBER)}")
    cpu = {stretch: statistics.fmean(taken["cpu"]) for stretch, taken in stretches.items()}
    for stretch, taken in stretches.items():
        report(
            "chat",
            LINEAR,
            turns=turns,
            stretch=stretch,
            p50_ms=statistics.median(taken["waits"]),
            cpu_ms=cpu[stretch],
            growth=cpu[stretch] / cpu["new chat"],
            model_calls=statistics.fmean(taken["calls"]),
            most_in_redis_kb=max(taken["held"]) // 1000,
        )


async def main(turns):
    for work in (lambda site, _: time_recall(site), partial(time_chat, turns=turns)):
        with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
            os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
            async with FakeModel() as model, FakeTelegram() as telegram:
                model.answer_with(lambda body: "[]" if is_extraction(body) else text(40))
                site = Site(Path(folder), model, redis.url)
                site.add_channel(telegram)
                model.attend_to(LEARNING)  # Its calls are counted with the rest.
                try:
                    await work(site, redis)
                finally:
                    await site.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    asyncio.run(main(parser.parse_args().turns))
    exit_by_targets()
