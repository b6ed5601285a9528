"""What one process holds, and what a turn asks of Redis."""

import asyncio
import itertools
import resource
import time
from contextlib import AsyncExitStack

from benchmarks.stage import PATIENCE, PLATFORMS, prose, staged
from benchmarks.timing import exit_by_targets, percentile, report
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.waiting import until

IDLE_SECONDS = 5
TURNS, TURNS_A_CHAT = 300, 10


def webhook_bot(number):
    """The platforms in turn, each bot with credentials of its own."""
    zoom = FakeZoom()
    zoom.secret_token += str(number)
    return (
        FakeTelegram("webhook", bot_id=5000 + number),
        FakeSlack(token=f"xoxb-{number}-fake"),
        FakeWhatsApp(number=f"+1555030{number:04}"),
        zoom,
    )[number % len(PLATFORMS)]


async def add_tenants(stack, stage, count, members):
    for number in range(count):
        stage.add(await stack.enter_async_context(webhook_bot(number)), f"t{number}", members)


async def tenants(count):
    async with AsyncExitStack() as fakes, staged() as stage:
        await add_tenants(fakes, stage, count, members=1)
        stage.site.write()
        began = time.perf_counter()
        await stage.start()
        seconds, cpu = time.perf_counter() - began, stage.cpu_ms()
        await asyncio.sleep(IDLE_SECONDS)
        before = stage.cpu_ms()
        await asyncio.sleep(IDLE_SECONDS)
        report(
            "webhook_tenants",
            {"all_ready_seconds": 10, "total_mb": 300},
            tenants=count,
            all_ready_seconds=seconds,
            daemon_cpu_seconds=cpu / 1000,
            idle_cpu_percent=(stage.cpu_ms() - before) / IDLE_SECONDS / 10,
            **stage.megabytes(),
        )


async def waiting(count):
    """One tenant gets 250 slots, so the conversations are those of four, one on each channel."""
    async with AsyncExitStack() as fakes, staged() as stage:
        await add_tenants(fakes, stage, len(PLATFORMS), members=250)
        stage.site.settings["slots"] = 2 * count  # The last tenth is kept for quieter tenants.
        await stage.start()
        stage.model.hold()
        chats = list(itertools.product(range(2, 252), stage.platforms))[:count]
        turns = asyncio.gather(*(stage.ask(bot, person, prose(12)) for person, bot in chats))
        await until(lambda: stage.model.in_flight == count, PATIENCE)
        before = stage.cpu_ms()
        await asyncio.sleep(IDLE_SECONDS)
        held = stage.megabytes() | {"cpu_percent": (stage.cpu_ms() - before) / IDLE_SECONDS / 10}
        began = time.perf_counter()
        stage.model.release()
        await turns
        seconds = time.perf_counter() - began
        report(
            "waiting_on_a_model",
            {"total_mb": 400},
            conversations=count,
            **held,
            all_answered_seconds=seconds,
        )


async def webhooks(in_flight=200, model_seconds=5, seconds=15):
    """Turns begin and end all the while, at the rate that keeps so many in flight."""
    async with staged(FakeSlack(), members=1000) as stage:
        (slack,), waits, counts = stage.platforms, [], []
        await stage.start()
        await stage.ask(slack, 1, "Hello")
        stage.model_seconds, rate = model_seconds, in_flight / model_seconds

        async def post(number):
            await asyncio.sleep(number / rate)
            began = time.perf_counter()
            assert (await slack.say(slack.user(2 + number), prose(12))).status == 200
            if number >= in_flight:
                waits.append((time.perf_counter() - began) * 1000)
                counts.append(stage.model.in_flight)

        await asyncio.gather(*map(post, range(int(rate * seconds))))
        figures = {f"p{share}_ms": percentile(waits, share / 100) for share in (50, 99)}
        report("webhook_answer", {"p99_ms": 50}, in_flight=percentile(counts, 0.5), **figures)


def redis_counters(stage):
    info = stage.redis.info("all")
    calls = {name: stat["calls"] for name, stat in info.items() if name.startswith("cmdstat_")}
    return {
        "commands": info["total_commands_processed"],
        "scripts": calls["cmdstat_evalsha"],
        "round_trips": info["total_reads_processed"],
        "cpu_ms": (info["used_cpu_sys"] + info["used_cpu_user"]) * 1000,
        "bytes_in": info["total_net_input_bytes"],
        "bytes_out": info["total_net_output_bytes"],
        "bytes_to_disk": info["aof_current_size"],
    }


def kept_bytes(stage):
    kept = {"kept_bytes": 0, "expiring_bytes": 0}
    for name in stage.redis.scan_iter("pg:*", 1000):
        ends = stage.redis.ttl(name) != -1 or stage.redis.zscore("pg:due", f"expiry {name}")
        life = "expiring_bytes" if ends else "kept_bytes"
        kept[life] += stage.redis.memory_usage(name, samples=0) or 0
    return kept


async def redis_per_turn(platform):
    """Chats of ten turns. Every turn reads its whole history, so `bytes_out` grows with that."""
    async with staged(platform, members=TURNS) as stage:
        await stage.start()
        await stage.ask(platform, 1, "Hello")
        await asyncio.sleep(2)
        before = kept_bytes(stage) | redis_counters(stage)
        for number in range(TURNS):
            await stage.ask(platform, 2 + number // TURNS_A_CHAT, prose(12))
        await asyncio.sleep(2)  # RQ's books and the spend are written late.
        after = redis_counters(stage) | kept_bytes(stage)
        each = {name: (after[name] - before[name]) / TURNS for name in after}
        report("redis_per_turn", channel=platform.name, **each)


async def main():
    await waiting(1000)
    await tenants(1000)
    await webhooks()
    for platform in (FakeTelegram, FakeWhatsApp):
        await redis_per_turn(platform())


if __name__ == "__main__":
    # The fakes hold a socket for each bot and each waiting turn.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    asyncio.run(main())
    exit_by_targets()
