"""A quiet tenant's waits while another floods the daemon, and a burst of one tenant's chats.

The flood and its model have a process of their own, so that they do not hold up our stopwatch.
"""

import asyncio
import itertools
import multiprocessing
import time
from contextlib import contextmanager

from benchmarks.stage import prose, staged
from benchmarks.timing import BRIEF_MS, exit_by_targets, percentile, report
from tests.fakes.telegram import FakeTelegram
from tests.waiting import until

FLOOD = 10_000
CONNECTIONS = 40
"""As many as Telegram opens to a webhook."""
QUIET_A_SECOND = 5
CALM_SECONDS, LONGEST_FLOOD_SECONDS = 10, 30


async def flood(pipe, mode, chats):
    async with staged(FakeTelegram(mode, bot_id=99), members=chats) as stage:
        (telegram,), numbers = stage.platforms, iter(range(FLOOD))
        telegram.webhook_url = None

        async def post():
            for number in numbers:
                await telegram.say(telegram.user(2 + number % chats), prose(12))

        pipe.send((stage.site.tenant | {"model": "loud"}, stage.model.settings()))
        await until(pipe.poll, 600)
        await asyncio.gather(*(post() for _ in range(CONNECTIONS)))
        await asyncio.Event().wait()


def run_flood(*arguments):
    asyncio.run(flood(*arguments))


@contextmanager
def flooder(stage, *how):
    """Add the tenant "loud". Yield the function that begins its flood."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=run_flood, args=(theirs, *how))
    process.start()
    try:
        tables = stage.site.tables
        tables["tenants"]["loud"], tables["models"]["loud"] = ours.recv()
        yield lambda: ours.send("begin")
    finally:
        process.kill()
        process.join()


async def quiet_waits(stage, people, seconds, goes_on=lambda: True):
    """At a steady rate, whether or not earlier ones are answered."""
    asks = []
    while len(asks) < seconds * QUIET_A_SECOND and (len(asks) < QUIET_A_SECOND or goes_on()):
        asks.append(asyncio.create_task(stage.ask(stage.platforms[0], next(people), prose(12))))
        await asyncio.sleep(1 / QUIET_A_SECOND)
    return await asyncio.gather(*asks)


async def fairness(mode, chats):
    """The model answers at once, so that it hides none of the delay."""
    async with staged(FakeTelegram("webhook"), members=200) as stage:
        people = itertools.cycle(range(2, 202))

        def count(*states):
            return sum(int(n or 0) for n in stage.redis.hmget("pg:counts:loud", states))

        with flooder(stage, mode, chats) as begin:
            await stage.start()
            await stage.ask(stage.platforms[0], 1, "Hello")
            calm = await quiet_waits(stage, people, CALM_SECONDS)
            begin()
            began, cpu = time.perf_counter(), stage.cpu_ms()
            flooded = await quiet_waits(
                stage, people, LONGEST_FLOOD_SECONDS, lambda: count("answered", "refused") < FLOOD
            )
            report(
                "fairness",
                {"ratio": 2},
                flood=f"by {mode} in {chats} chats",
                calm_p95_ms=percentile(calm, 0.95),
                flooded_p50_ms=percentile(flooded, 0.5),
                flooded_p95_ms=percentile(flooded, 0.95),
                ratio=percentile(flooded, 0.95) / percentile(calm, 0.95),
                flood_seconds=time.perf_counter() - began,
                flood_taken_in=count("accepted", "refused"),
                flood_answered=count("answered"),
                daemon_cpu_percent=(stage.cpu_ms() - cpu) / (time.perf_counter() - began) / 10,
            )


async def first_message():
    """A flood that had the daemon to itself is not paced yet when another tenant writes."""
    async with staged(FakeTelegram("webhook")) as stage:
        with flooder(stage, "webhook", FLOOD) as begin:
            await stage.start()
            begin()
            await asyncio.sleep(10)
            answered = int(stage.redis.hget("pg:counts:loud", "answered"))
            wait = await stage.ask(stage.platforms[0], 1, prose(12))
            report("first_message", {"ms": BRIEF_MS}, flood_turns_a_second=answered / 10, ms=wait)


async def burst(other, chats=200):
    """One tenant's chats, where another tenant is "absent" or "active"."""
    async with staged(FakeTelegram(), members=chats) as stage, FakeTelegram(bot_id=99) as theirs:
        (telegram,) = stage.platforms
        if other == "active":
            stage.add(theirs, "other")
        await stage.start()
        await stage.ask(telegram, 1, "Hello")
        if other == "active":
            await stage.ask(theirs, 1, "Hello")
        stage.model_seconds, began, cpu = 1, time.perf_counter(), stage.cpu_ms()
        await asyncio.gather(*(stage.ask(telegram, 2 + n, prose(12)) for n in range(chats)))
        seconds, cpu = time.perf_counter() - began, stage.cpu_ms() - cpu
        target = {"seconds": 2 * stage.model_seconds + 1}
        report("burst", target, other=other, chats=chats, seconds=seconds, cpu_ms_each=cpu / chats)


async def main():
    for other in ("absent", "active"):
        await burst(other)
    await first_message()
    await fairness("webhook", chats=FLOOD)
    await fairness("polling", chats=1)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
