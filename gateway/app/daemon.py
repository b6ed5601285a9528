"""A working process, from its start to the end of its drain."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from gateway.app.admin_listener import admin_app
from gateway.app.installed import InstalledGateway
from gateway.app.public_listener import public_app
from gateway.config.console import admin_token
from gateway.core.clock_leaps import follow_clock
from gateway.core.listener import listen
from gateway.core.timers import keep_time
from gateway.core.turns.runner import Runner
from gateway.core.turns.worker import Worker
from gateway.store.volume import sharing_folder

log = logging.getLogger(__name__)

_LAST_SENDS_SECONDS = 5


@asynccontextmanager
async def working(gateway: InstalledGateway, *, listens: bool) -> AsyncIterator[None]:
    """Take turns, deliver and keep time. With `listens`, take in messages too.

    The stack unwinds in the order of a drain: intake, time, turns, then the last sends.
    """
    settings, store = gateway.config.gateway, gateway.store
    worker = Worker(store.url, settings.slots, Runner(gateway).take_turn)
    gateway.vitals["worker"] = lambda: worker.is_alive
    async with AsyncExitStack() as stack:
        if settings.redis_url:
            await stack.enter_async_context(sharing_folder(store))
        # Before anything builds the masker, which must know a generated token too.
        admin_token(settings.admin_token, settings.data_dir)
        stack.push_async_callback(gateway.courier.stop, _LAST_SENDS_SECONDS)
        stack.push_async_callback(worker.stop, settings.drain)
        stack.push_async_callback(gateway.bots.stop_listening)
        if listens:
            app = public_app(gateway, worker)
            await stack.enter_async_context(listen(app, settings.listen, "gateway.listen"))
            admin = listen(admin_app(gateway), settings.admin_listen, "gateway.admin_listen")
            await stack.enter_async_context(admin)
        gateway.bots.listens = listens
        await follow_clock(gateway)
        await gateway.apply(gateway.config)
        gateway.courier.start()
        worker.start()
        stack.callback(asyncio.create_task(keep_time(gateway)).cancel)
        log.info("started", extra={"tenants": len(gateway.config.tenants), "listens": listens})
        yield
        log.info("draining")
