"""What one more worker adds, what a replica costs, and how many turns one Redis can carry.

Few cores cannot show the sum of many processes, so each one's limit is worked out from its CPU.
"""

import asyncio
import time
from contextlib import ExitStack

import psutil

from benchmarks.stage import prose, staged
from benchmarks.timing import exit_by_targets, report
from tests.fakes.telegram import FakeTelegram
from tests.redis_sentinel import SERVICE, Trio, plain
from tests.redis_server import DURABLE, durable
from tests.waiting import until

CHATS, TURNS_A_CHAT = 100, 10
TURNS = CHATS * TURNS_A_CHAT


def cpu_ms(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2]) * 1000


async def converse(stage, turns):
    async def chat(person):
        for _ in range(turns):
            await stage.ask(stage.platforms[0], person, prose(12))

    await asyncio.gather(*map(chat, range(2, 2 + CHATS)))


async def rush(workers, replicas=0):
    """Every chat writes again as soon as it is answered, and the model takes no time."""
    with ExitStack() as servers:
        if replicas:
            trio = servers.enter_context(Trio(plain, *DURABLE))
            await until(trio.can_fail_over)
            redis, url = trio.primary, f"redis+sentinel://127.0.0.1:{trio.sentinel_port}/{SERVICE}"
        else:
            redis = servers.enter_context(durable())
            url = redis.url
        async with staged(FakeTelegram("webhook"), members=CHATS) as stage:
            stage.site.settings["redis_url"] = url
            await stage.start()
            daemons = [stage.daemon, *[await stage.site.spawn("worker") for _ in range(workers)]]
            await converse(stage, 1)
            processes = [redis.process, *(daemon.process for daemon in daemons)]
            before = [cpu_ms(process) for process in processes]
            taken = [daemon.output.count("turn ended") for daemon in daemons]
            began = time.perf_counter()
            await converse(stage, TURNS_A_CHAT)
            seconds = time.perf_counter() - began
            used = [cpu_ms(process) - was for process, was in zip(processes, before, strict=True)]
            ended = [d.output.count("turn ended") - n for d, n in zip(daemons, taken, strict=True)]
    redis_ms, serve_ms, *workers_ms = used
    figures = {"worker_ms_a_turn_taken": sum(workers_ms) / sum(ended[1:])} if workers else {}
    report(
        "workers",
        {"redis_ms_a_turn": 2},
        workers=workers,
        replicas=replicas,
        turns_a_second=TURNS / seconds,
        share_of_workers=sum(ended[1:]) / sum(ended),
        serve_ms_a_turn=serve_ms / TURNS,
        **figures,
        redis_ms_a_turn=redis_ms / TURNS,
        redis_most_turns_a_second=TURNS / redis_ms * 1000,
    )


async def main():
    for workers in (0, 1, 2):
        await rush(workers)
    await rush(0, replicas=1)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
