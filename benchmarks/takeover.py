"""How long a killed process's work waits, with the default lease."""

import asyncio
import signal
import tempfile
import time
from pathlib import Path

from benchmarks.timing import exit_by_targets, report
from gateway.config.schema import GatewaySettings
from tests.chaos.faults import kill_at
from tests.chaos.stage import Plan, staged
from tests.waiting import until

PLAN = Plan(lease=GatewaySettings().lease, send_faults=0, repeats=0, stumbles=0)


async def turn_of_a_killed_process(stage):
    chat = stage.chats[0]
    stage.write("plain", chat)
    await kill_at("after-claiming", stage)
    killed = time.monotonic()
    await until(lambda: chat.platform.sent, 60)
    return time.monotonic() - killed


async def listener_of_a_killed_process(stage, listener):
    _, holders = stage.listeners[listener]
    await stage.fleet.until_all_up()
    [dead] = await until(lambda: list(holders), 60)
    [holder] = [member for member in stage.fleet.members if member.process.pid == dead]
    holder.signal(signal.SIGKILL)
    killed = time.monotonic()
    await until(lambda: set(holders) - {dead}, 60)
    return time.monotonic() - killed


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with staged(PLAN, Path(folder)) as stage:
            report("takeover turn", {"seconds": 30}, seconds=await turn_of_a_killed_process(stage))
            for listener in stage.listeners:
                seconds = await listener_of_a_killed_process(stage, listener)
                report(f"takeover {listener}", {"seconds": 20}, seconds=seconds)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
