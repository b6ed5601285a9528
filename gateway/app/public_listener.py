"""The public listener: webhooks and health checks."""

from aiohttp import web

from gateway.core.gateway import Gateway
from gateway.core.turns.worker import Worker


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
        return _verdict(vitals | {"store": gateway.store_watch.is_well})

    async def ready(request: web.Request) -> web.Response:
        faults = [bot.fault for bot in gateway.bots]
        # One tenant's failing bot must not take the others out of a load balancer.
        channels = not faults or "" in faults
        redis = gateway.store_watch.is_well and await gateway.store.is_up()
        return _verdict({"worker": worker.is_alive, "redis": redis, "channels": channels})

    async def hang_up(app: web.Application) -> None:
        for feature in gateway.features:
            await feature.hang_up()

    app = web.Application()
    app.on_shutdown.append(hang_up)
    app.add_routes(
        [
            web.post("/hooks/{tenant}/{channel}", webhook),
            web.get("/healthz", alive),
            web.get("/readyz", ready),
            *(route for feature in gateway.features for route in feature.public_routes()),
        ]
    )
    return app


def _verdict(checks: dict[str, bool]) -> web.Response:
    return web.json_response(checks, status=200 if all(checks.values()) else 503)
