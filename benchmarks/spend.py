"""What metering adds to a model call, alone and in a crowd that has to queue for one cap."""

import asyncio
from functools import partial

from agent.messages import Message
from agent.models.base import Request
from benchmarks.timing import LINEAR, exit_by_targets, growth, measure, report
from gateway.app.installed import open_gateway
from gateway.config.load import build
from gateway.records import Actor
from gateway.store.open import open_store
from tests.redis_server import RedisServer

REQUEST = Request(messages=[Message(role="user", content="When is lunch? " * 20)] * 20)
CROWDS = (1000, 10_000)
ADA = Actor(person="ada", role="member")


async def calls(gateway):
    async def metered(tenant):
        await gateway.models.chat(gateway.config.tenants[tenant], ADA, "default").complete(REQUEST)

    async def crowd(tenant, size):
        await asyncio.gather(*(metered(tenant) for _ in range(size)))

    for tenant in ("free", "capped"):
        # A turn may make 50 calls, and their metering should still go unnoticed.
        report(f"a call, {tenant}", {"p50_ms": 2}, **await measure(partial(metered, tenant), 1000))
    costs = {n: (await measure(partial(crowd, f"tight{n}", n), 1))["cpu_ms"] for n in CROWDS}
    figures = {"calls": max(CROWDS), "cpu_ms": costs[max(CROWDS)], "growth": growth(costs)}
    report("calls that queue for a cap", LINEAR, **figures)


async def main(url):
    tenants = {"free": {}, "capped": {"budget": {"daily_usd": 5, "daily_tokens": 10**9}}}
    # The same share of each crowd has to queue: about three in five.
    tenants |= {f"tight{size}": {"budget": {"daily_tokens": 2500 * size}} for size in CROWDS}
    models = {"default": {"model": "demo"}}
    config = build({"gateway": {"redis_url": url}, "models": models, "tenants": tenants})
    async with open_store(config.gateway) as store, open_gateway(config, store) as gateway:
        await calls(gateway)


if __name__ == "__main__":
    with RedisServer() as server:
        asyncio.run(main(server.url))
    exit_by_targets()
