"""What heartbeats cost at rest, when due, and on long answers."""

import asyncio
import json
import tempfile
import time
from pathlib import Path

from agent import Agent
from agent.heartbeat import Heartbeat, Rules
from agent.models.scripted import ScriptedModel
from benchmarks.timing import measure, report
from gateway.features.heartbeats.service import list_heartbeats, wake_heartbeat
from tests.fakes.model import FakeModel
from tests.redis_server import RedisServer
from tests.site import Site
from tests.waiting import until

IDLE_SECONDS = 5


async def answers():
    for size in (1_000, 100_000):
        for shape, unit in {"words": "db1 is 97% full. ", "marks": "*", "digits": "1,"}.items():
            model = ScriptedModel(unit * (size // len(unit)) + " HEARTBEAT_OK?x")
            heartbeat = Heartbeat(Agent(model), Rules(prompt="Check."))
            report("heartbeat_verdict", shape=shape, chars=size, **await measure(heartbeat.wake, 5))


async def daemon(redis, folder, count):
    redis.client.flushall()
    async with FakeModel() as model:
        model.answer_with(lambda body: "HEARTBEAT_OK")
        site, settings = Site(folder, model, redis.url), {"prompt": "Check.", "target": "none"}
        site.tables["tenants"] = {f"t{n}": {"heartbeat": settings} for n in range(count)}
        gateway = await site.start()
        tenant = gateway.config.tenants["t0"]

        async def tick():
            calls = len(model.requests)
            await until(lambda: wake_heartbeat(gateway, tenant, "default"))
            await until(lambda: len(model.requests) > calls)

        await tick()
        quiet = await measure(tick, 50)
        prompt = len(json.dumps(model.requests[-1]))
        idle = await measure(lambda: asyncio.sleep(IDLE_SECONDS), 1)

        site.tables["tenants"]["soon"] = {"heartbeat": settings | {"every": "2s"}}
        await site.reload()
        (view,) = await list_heartbeats(gateway, gateway.config.tenants["soon"])
        calls = len(model.requests)
        await until(lambda: len(model.requests) > calls)
        late = time.time() - view.next_at
        await site.close()
    report(
        "heartbeat_daemon",
        heartbeats=count,
        prompt_bytes=prompt,
        quiet_tick_cpu_ms=quiet["cpu_ms"],
        idle_cpu_percent=idle["cpu_ms"] / IDLE_SECONDS / 10,
        due_to_model_call_ms=late * 1000,
    )


async def main():
    await answers()
    with RedisServer() as redis, tempfile.TemporaryDirectory() as folder:
        for count in (1, 1000):
            await daemon(redis, Path(folder), count)


if __name__ == "__main__":
    asyncio.run(main())
