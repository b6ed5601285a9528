"""The public listener: webhooks and health checks."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from gateway.app.store_watch import StoreWatch
from gateway.config.values import Listen
from gateway.core.gateway import Gateway
from gateway.core.turns.worker import Worker
from gateway.problem import OperatorError


def public_app(gateway: Gateway, worker: Worker) -> web.Application:
    async def webhook(request: web.Request) -> web.StreamResponse:
        tenant = gateway.config.key_of(request.match_info["tenant"])
        bot = gateway.bots.get(tenant, request.match_info["channel"])
        if bot and bot.webhook:
            return await bot.webhook(request)
        if (bot and bot.fault != "") or gateway.config.is_suspended(tenant):
            raise web.HTTPServiceUnavailable(text="This bot is not set up yet. Send it again.")
        raise web.HTTPNotFound

    async def alive(request: web.Request) -> web.Response:
        vitals = {name: is_well() for name, is_well in gateway.vitals.items()}
        return _verdict(vitals | {"store": gateway.feature(StoreWatch).is_well})

    async def ready(request: web.Request) -> web.Response:
        faults = [bot.fault for bot in gateway.bots]
        # One tenant's failing bot must not take the others out of a load balancer.
        channels = not faults or "" in faults
        redis = gateway.feature(StoreWatch).is_well and await gateway.store.is_up()
        return _verdict({"worker": worker.is_alive, "redis": redis, "channels": channels})

    app = web.Application()
    app.add_routes(
        [
            web.post("/hooks/{tenant}/{channel}", webhook),
            web.get("/healthz", alive),
            web.get("/readyz", ready),
            *(route for feature in gateway.features for route in feature.public_routes()),
        ]
    )
    return app


@asynccontextmanager
async def listen(app: web.Application, address: Listen, setting: str) -> AsyncIterator[None]:
    # The rest of a refused body is still read, and unpacking that could take seconds.
    runner = web.AppRunner(app, auto_decompress=False, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port, backlog=2048).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OperatorError(
                f"Cannot listen on {address}: {cause}. Free that address, or change {setting}."
            ) from None
        yield
    finally:
        await runner.cleanup()


def _verdict(checks: dict[str, bool]) -> web.Response:
    return web.json_response(checks, status=200 if all(checks.values()) else 503)
