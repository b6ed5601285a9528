"""The API's cost for each request, one at a time and 200 at once, and `/metrics`."""

import asyncio
import itertools
from functools import partial

from aiohttp import ClientSession, TCPConnector

from benchmarks.stage import staged
from benchmarks.timing import INSTANT_MS, LINEAR, exit_by_targets, measure, report
from tests.admin import ADMIN

AT_ONCE, TENANTS = 200, 1000


async def call(stage, http, method, path, token=ADMIN, **options):
    url, headers = stage.site.admin_url + path, {"Authorization": f"Bearer {token}"}
    async with http.request(method, url, headers=headers, **options) as response:
        assert response.status == 200, await response.text()
        return await response.text()


async def ask(stage, http, token, tenant="acme", *, stream=False):
    body = {"model": tenant, "stream": stream, "messages": [{"role": "user", "content": "ref1x"}]}
    assert "ref1x" in await call(stage, http, "POST", "/v1/chat/completions", token, json=body)


async def timed(stage, work, repeats):
    """With the daemon's CPU in place of the caller's."""
    before = stage.cpu_ms()
    return await measure(work, repeats) | {"cpu_ms": (stage.cpu_ms() - before) / repeats}


async def completions(http):
    tokens = {f"person{n}": f"token-of-person-{n:08}" for n in range(AT_ONCE)}
    async with staged() as stage:
        stage.site.tenant |= {"people": {name: {} for name in tokens}, "api_tokens": tokens}
        await stage.start()
        callers, asking = itertools.cycle(tokens.values()), partial(ask, stage, http)
        await asking(next(callers))
        for stream in (True, False):
            alone = await timed(stage, lambda s=stream: asking(next(callers), stream=s), AT_ONCE)
            report("one at a time", {"p95_ms": INSTANT_MS}, stream=stream, **alone)
        crowd = await timed(stage, lambda: asyncio.gather(*map(asking, tokens.values())), 1)
        each = crowd["cpu_ms"] / AT_ONCE
        figures = {"ms": crowd["p50_ms"], "cpu_ms_each": each, "growth": each / alone["cpu_ms"]}
        report("at once", LINEAR, requests=AT_ONCE, **figures)


async def metrics(http):
    names = [f"tenant{n}" for n in range(TENANTS)]
    async with staged() as stage:
        stage.site.settings["admin_token"] = ADMIN
        stage.site.tables["tenants"] = {name: {} for name in names}
        await stage.start()
        for first in range(0, TENANTS, 100):
            await asyncio.gather(*(ask(stage, http, ADMIN, n) for n in names[first : first + 100]))
        figures = await timed(stage, partial(call, stage, http, "GET", "/metrics"), 5)
        report("/metrics", {"p50_ms": 300}, tenants=TENANTS, **figures)


async def main():
    async with ClientSession(connector=TCPConnector(limit=0)) as http:
        await completions(http)
        await metrics(http)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
