"""After a network blip, a process must not look healthy while it hears nothing."""

import asyncio
import sys

import pytest

from channels import transport
from gateway.app.watchdog import ListenerWatchdog
from gateway.ops.status import overview
from tests.fakes.telegram import FakeTelegram
from tests.site import ADA, CHECKOUT
from tests.waiting import until

STUCK_POLLS = f"""#!{sys.executable}
import asyncio, sys
sys.path.insert(0, {str(CHECKOUT)!r})
from channels import transport
from gateway.cli import main

async def call(http, method, url, real=transport.call, **options):
    if "getUpdates" in url:
        await asyncio.Event().wait()
    return await real(http, method, url, **options)

transport.call = call
main([*sys.argv[1:], "--supervised"])
"""


@pytest.fixture
async def start(site):
    """Starts a daemon whose bot counts as stuck after two seconds."""
    tasks = []

    async def begin():
        site.tenant["channels"]["telegram"]["timeout"] = 0.5
        hearing = ListenerWatchdog(await site.start())
        site.gateway.vitals["hearing"] = hearing.is_well
        tasks.append(asyncio.create_task(hearing.run()))

    yield begin
    for task in tasks:
        task.cancel()


async def state(site):
    return (await overview(site.gateway, ["acme"])).tenants["acme"].bots["telegram"]


async def test_a_poll_that_never_ends_shows_in_health_and_its_client_is_rebuilt(
    site, start, monkeypatch
):
    blip, real = asyncio.Event(), transport.call

    async def call(http, method, url, **options):
        if "getUpdates" in url and not blip.is_set():
            await asyncio.Event().wait()
        return await real(http, method, url, **options)

    async def shown():
        return "no poll has ended" in await state(site)

    monkeypatch.setattr(transport, "call", call)
    await start()

    await until(shown)
    assert (await site.get("/readyz"), await site.get("/healthz")) == (503, 200)
    blip.set()

    assert await site.ask(ADA, "Hello") == "echo: Hello"
    assert await site.get("/readyz") == 200


async def test_a_connection_pool_that_reaches_nothing_is_replaced(site, start):
    await start()

    await site.gateway.bots.http.close()

    assert await site.ask(ADA, "Hello") == "echo: Hello"


async def test_a_process_that_stays_deaf_ends_so_that_its_supervisor_restarts_it(site):
    site.tenant["channels"]["telegram"]["timeout"] = 0.2
    (program := site.folder / "stuck").write_text(STUCK_POLLS)
    program.chmod(0o700)

    daemon = await site.spawn(program=program)

    await until(lambda: daemon.process.returncode is not None, 60)
    assert daemon.process.returncode == 1
    assert "Failing: hearing" in daemon.output


async def test_a_platforms_outage_and_a_bad_token_restart_nothing(site, start, telegram):
    async with FakeTelegram(bot_id=77) as revoked:
        site.add_channel(revoked, tenant="globex")["timeout"] = 0.5
        revoked.revoked = True
        await start()
        bots, pool = list(site.gateway.bots), site.gateway.bots.http

        telegram.fail(502, times=4, everything=True)

        async def failing():
            return "502" in await state(site)

        await until(failing)
        assert await site.ask(ADA, "Hello") == "echo: Hello"
        assert await site.get("/healthz") == 200
        assert (list(site.gateway.bots), site.gateway.bots.http) == (bots, pool)
        await site.stop()
