"""The admin listener."""

from functools import partial

from aiohttp import web

from gateway.app.installed import InstalledGateway
from gateway.core.gateway import Gateway
from gateway.web import console
from gateway.web.api.routes import Completions, openai_errors
from gateway.web.auth import ACCESS, PRINCIPAL, Access
from gateway.web.exposition import CONTENT_TYPE
from gateway.web.metrics import metrics_for


def admin_app(gateway: InstalledGateway) -> web.Application:
    access = Access(gateway)
    app = web.Application(middlewares=[access.guard, openai_errors])
    app[ACCESS] = access
    app.add_routes(
        [*Completions(gateway).routes(), web.get("/metrics", partial(_metrics, gateway))]
    )
    console.mount(app, gateway, gateway.services)
    return app


async def _metrics(gateway: Gateway, request: web.Request) -> web.Response:
    text = await metrics_for(gateway, request[PRINCIPAL])
    return web.Response(text=text, headers={"Content-Type": CONTENT_TYPE})
