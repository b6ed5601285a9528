"""What the harness does to a running installation. Each fault ends before it returns."""

import asyncio
import resource
import signal
import time
from contextlib import asynccontextmanager, suppress
from functools import partial

import psutil
from redis import RedisError

from tests.chaos.failovers import FAILOVERS
from tests.chaos.launcher import POISON, STEPS
from tests.chaos.model import HOPELESS
from tests.chaos.record import Blow
from tests.chaos.verdict import Verdict
from tests.waiting import until

CLOCK_JUMP = 240
"""Far beyond any lease, yet within the five minutes for which a webhook's signature is good."""


async def kill(stage):
    members = await until(lambda: stage.fleet.up, 60)
    stage.dice.choice(members).signal(signal.SIGKILL)


async def kill_at(step, stage):
    await _trap(stage, step, signal.SIGKILL)


async def freeze(stage):
    """Stop a process at some step until its leases have lapsed, then let it go on."""
    async with _frozen(stage, stage.dice.choice(STEPS)):
        await asyncio.sleep(stage.plan.lease + 1.5)


async def freeze_mid_turn(stage):
    """Thaw it only once its people have had their answers from another process.

    That the model was asked again proves nothing: a turn also begins again for a second message.
    """
    async with _frozen(stage, "before-finishing"):
        begun = {message for answer in stage.record.answers for message in answer.messages}
        await asyncio.sleep(stage.plan.lease)
        await until(lambda: begun <= Verdict(stage).answered.keys(), 60)


async def restart_redis(stage):
    with suppress(psutil.NoSuchProcess):
        (await stage.database.process()).kill()
    await asyncio.sleep(stage.dice.choice((0.2, 0.5, stage.plan.lease + 0.5)))
    await stage.database.process()


async def pause_redis(stage):
    server = await stage.database.process()
    with suppress(psutil.NoSuchProcess):
        server.suspend()
        try:
            await asyncio.sleep(stage.plan.lease + 0.5)
        finally:
            server.resume()


async def fill_redis(stage):
    async def limit(size):
        with suppress(RedisError):
            return await stage.database.client.config_set("maxmemory", size)

    began = time.monotonic()
    await until(lambda: limit(1), 60)
    await asyncio.sleep(stage.plan.lease + 0.5)
    await until(lambda: limit(0), 60)
    stage.record.blows.append(Blow("full Redis", began, time.monotonic()))


async def fill_disk(stage):
    """No file may grow. Redis gets a few bytes more, so that its last write is torn."""
    server, began = await stage.database.process(), time.monotonic()
    members = stage.fleet.up
    with suppress(psutil.Error, ValueError):
        logs = [file for file in server.open_files() if file.path.endswith(".aof")]
        _limit_files([server], max(file.position for file in logs) + 50)
    _limit_files(_families(members), 0, but=server)
    await asyncio.sleep(2)
    # Twice, for a child that was born in between.
    for _ in range(2):
        _limit_files([server, *_families(members)], resource.RLIM_INFINITY)
    await stage.database.process()
    stage.record.blows.append(Blow("full disk", began, time.monotonic()))


async def jump_clock(stage):
    """Before each jump a process dies, so that its leases lapse by a clock that has moved."""
    for seconds_ahead in (CLOCK_JUMP, -CLOCK_JUMP, 0):
        await kill_at("after-claiming", stage)
        stage.fleet.set_clock(seconds_ahead)
        await asyncio.sleep(1)


async def cut_off_platform(stage):
    platform = stage.dice.choice(stage.platforms)
    platform.fail(503, everything=True)
    await asyncio.sleep(2)
    platform.recover()


async def restart_in_turn(stage):
    for member in [member for member in stage.fleet.members if member.is_wanted]:
        await stage.fleet.drain(member)
        await stage.fleet.until_all_up()


async def join_and_leave(stage):
    """Each process gives way to a new one."""
    for member in [member for member in stage.fleet.members if member.is_wanted]:
        stage.fleet.join(member.command)
        await stage.fleet.until_all_up()
        await stage.fleet.leave(member)


async def _send(kind, stage):
    stage.write(kind)


@asynccontextmanager
async def _frozen(stage, step):
    process, began = await _trap(stage, step, signal.SIGSTOP), time.monotonic()
    try:
        yield
    finally:
        for member in stage.fleet.members:
            if member.process.pid == process:
                member.signal(signal.SIGCONT)
    stage.record.blows.append(Blow("freeze", began, time.monotonic(), process))


async def _trap(stage, step, blow):
    """Return the id of the first process that reaches the step."""
    traps = stage.fleet.traps
    (traps / f"{step}.{blow.name}").touch()
    while not (caught := next(traps.glob("caught.*"), None)):
        if "tool" in step and stage.dice.random() < 0.05:
            stage.write("tool")
        await asyncio.sleep(0.01)
    caught.unlink()
    return int(caught.suffix[1:])


def _families(members):
    for member in members:
        with suppress(psutil.Error):
            yield (parent := psutil.Process(member.process.pid))
            yield from parent.children(recursive=True)


def _limit_files(processes, size, but=None):
    for process in processes:
        if process != but:
            with suppress(psutil.Error):
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


KILLS = {"random kill": kill} | {f"kill {step}": partial(kill_at, step) for step in STEPS}
UPSETS = {
    "freeze": freeze,
    "Redis restarted": restart_redis,
    "Redis paused": pause_redis,
    "Redis full": fill_redis,
    "disk full": fill_disk,
    "clock jump": jump_clock,
    "platform down": cut_off_platform,
    "poison": partial(_send, POISON),
    "hopeless model": partial(_send, HOPELESS),
}
FAULTS = {
    **KILLS,
    **UPSETS,
    **FAILOVERS,
    "freeze mid-turn": freeze_mid_turn,
    "rolling restart": restart_in_turn,
    "join and leave": join_and_leave,
}
