from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from gateway.core.address_watch import AddressWatch
from tests.site import ADA, free_port


@asynccontextmanager
async def proxy(site, answers):
    async def health(request):
        return answers.pop(0)

    app = web.Application()
    app.router.add_get("/healthz", health)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    site.settings |= {
        "public_url": f"http://127.0.0.1:{port}",
        "operator": {"tenant": "acme", "to": "ada"},
    }
    yield
    await runner.cleanup()


async def told_after(site, clock, answers):
    """What the operator has heard after each look."""
    told = []
    async with proxy(site, answers):
        gateway = await site.start()
        for _ in range(len(answers)):
            await AddressWatch(gateway).look()
            await site.drain()
            told.append("".join(site.platform.replies(site.platform.user(ADA))))
            clock.advance(300)
    assert not answers
    return told


@pytest.fixture(autouse=True)
def hooked(site, whatsapp):
    site.add_channel(whatsapp)


async def test_the_operator_hears_when_webhooks_stop_arriving(site, clock):
    answers = [web.json_response({"worker": True}), web.Response(status=502), web.Response()]

    *quiet, told = await told_after(site, clock, answers)

    assert quiet == ["", ""]
    assert "has not led to Pulsegate since" in told
    assert "platforms give up" in told


async def test_a_host_that_never_reached_its_own_address_raises_no_alarm(site, clock):
    told = await told_after(site, clock, [web.Response(status=502) for _ in range(4)])

    assert told == [""] * 4
    assert await site.ask(ADA, "Hello") == "echo: Hello"
