"""What metering adds to a call, and how long reports take. Needs redis-server."""

import asyncio
from datetime import timedelta
from functools import partial

from agent.messages import Message
from agent.models.base import Request
from benchmarks.timing import measure, report
from gateway.app.installed import open_gateway
from gateway.config.load import build
from gateway.core.budget.accounts import today
from gateway.features.usage import reports
from gateway.features.usage.personal_data import anonymise
from gateway.records import Actor
from gateway.store.open import open_store
from gateway.store.usage import BilledCall, Counts, Labels
from tests.redis_server import RedisServer

REQUEST = Request(messages=[Message(role="user", content="When is lunch? " * 20)] * 20)
CROWDS = (100, 1000, 10_000)
ADA = Actor(person="ada", role="member")


async def calls(gateway):
    config, models = gateway.config, gateway.models

    async def bare():
        await models.connected(config, "default").complete(REQUEST)

    async def metered(tenant):
        await models.chat(config.tenants[tenant], ADA, "default").complete(REQUEST)

    async def written_alone():
        await metered("t0")
        await models.spending.books.flush()

    async def crowd(tenant, size):
        await asyncio.gather(*(metered(tenant) for _ in range(size)))

    report("call, not metered", **await measure(bare, 1000))
    report("call, no cap", **await measure(partial(metered, "t0"), 1000))
    await models.spending.books.flush()
    report("call, no cap, with a write of its own", **await measure(written_alone, 1000))
    report("call, capped", **await measure(partial(metered, "capped"), 1000))
    for size in CROWDS:
        for name, tenant in (("fit", "capped"), ("queue for", f"tight{size}")):
            figures = await measure(partial(crowd, tenant, size), 1)
            report(f"calls at once that {name} a cap", calls=size, **figures)


async def reads(gateway):
    tenants = [f"t{number}" for number in range(1000)]
    now = today(gateway.config.tenants["t0"])
    for batch, tenant in enumerate(tenants, 1):
        days = (str(now - timedelta(back)) for back in range(30))
        rows = (Labels(tenant, day, who, "demo", "chat") for day in days for who in ("ada", "bo"))
        made = [BilledCall(labels, Counts(1, 100, 20), (), None) for labels in rows]
        await gateway.models.spending.sheets.write("benchmark", batch, made, ())
    for some in (tenants[:10], tenants):
        month = partial(reports.usage, gateway, some, since=now - timedelta(29))
        for name, work in {
            "totals": partial(reports.totals, gateway, some),
            "standings": partial(reports.standings, gateway, some),
            "30 days by model": partial(month, ["model"]),
            "30 days by day": partial(month, ["day"]),
            "30 days by person": partial(month, ["person"]),
        }.items():
            report(name, tenants=len(some), **await measure(work, 2))
    erase = partial(anonymise, gateway, gateway.config.tenants["t1"], "bo")
    report("erase a person", **await measure(erase, 1))


async def main(url):
    tenants = {f"t{number}": {} for number in range(1000)}
    tenants["capped"] = {"budget": {"daily_usd": 5, "daily_tokens": 10**9}}
    # The same share of each crowd has to queue: about three in five.
    tenants |= {f"tight{size}": {"budget": {"daily_tokens": 2500 * size}} for size in CROWDS}
    models = {"default": {"model": "demo"}}
    config = build({"gateway": {"redis_url": url}, "models": models, "tenants": tenants})
    async with open_store(config.gateway) as store, open_gateway(config, store) as gateway:
        await calls(gateway)
        await reads(gateway)


if __name__ == "__main__":
    with RedisServer() as server:
        asyncio.run(main(server.url))
