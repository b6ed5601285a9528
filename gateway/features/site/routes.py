"""What channels/site/chat.js may ask for. All but the script itself needs a listed origin."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web

import channels.site
from channels.site.visitors import new_visitor
from gateway.config.sentences import built_in
from gateway.core.feature import Service
from gateway.core.gateway import Gateway
from gateway.core.session_files import download
from gateway.features.site.call import Call, Refusal, chat_of, network_of
from gateway.features.site.messages import LARGEST_UPLOAD_MB, MOST_FILES, take_message
from gateway.features.site.pages import Pages
from gateway.store.clients import StoreError

SCRIPT = Path(channels.site.__file__).with_name("chat.js")

_SCRIPT_HEADERS = {
    "Content-Type": "text/javascript; charset=utf-8",
    "Cache-Control": "max-age=600",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Access-Control-Allow-Origin": "*",
}
_PREFLIGHT = {"Access-Control-Allow-Headers": "Authorization", "Access-Control-Max-Age": "7200"}
_PREFIX = "site_"


class SiteRoutes(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self.pages = Pages()
        self._actions: dict[str, Callable[[Call], Awaitable[web.StreamResponse]]] = {
            "words": _words,
            "visitor": _new_visitor,
            "message": take_message,
            "listen": self.pages.listen,
            "file": _file,
            "network": _network,
        }

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Actions are POSTs, since a browser names its origin in every one of those."""
        call, name = Call(self.gateway, request), request.match_info["action"]
        if name == SCRIPT.name and request.method in ("GET", "HEAD"):
            return web.FileResponse(SCRIPT, headers=_SCRIPT_HEADERS)
        if name not in self._actions or request.method not in ("POST", "OPTIONS"):
            raise web.HTTPNotFound
        if call.origin not in call.settings.origins:
            raise web.HTTPForbidden(text="This origin is not in the channel's `origins`.")
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=call.headers | _PREFLIGHT)
        refusal = Refusal(503, "site_unsure", "Redis is not answering.")
        try:
            with suppress(StoreError):
                return await self._actions[name](call)
        except Refusal as raised:
            refusal = raised
        body = {"text": call.say(refusal.sentence, **refusal.values), "cause": refusal.cause}
        return web.json_response(body, status=refusal.status, headers=call.headers)


async def _words(call: Call) -> web.Response:
    """All that the chat needs to draw itself."""
    limits = {"files": MOST_FILES, "megabytes": LARGEST_UPLOAD_MB}
    names = (name for name in built_in() if name.startswith(_PREFIX))
    facts = {
        "words": {name.removeprefix(_PREFIX): call.say(name, **limits) for name in names},
        "language": call.language or call.tenant.language,
        "handover": call.tenant.handover,
    }
    return web.json_response(facts | limits, headers=call.headers)


async def _new_visitor(call: Call) -> web.Response:
    return web.json_response({"token": new_visitor(await call.key())}, headers=call.headers)


async def _network(call: Call) -> web.Response:
    """For `pulsegate doctor`, which asks through the proxy."""
    network = network_of(call.request, call.gateway.config.gateway)
    return web.json_response({"network": network}, headers=call.headers)


async def _file(call: Call) -> web.StreamResponse:
    actor = await call.visitor()
    lines = await call.store.transcripts.read(call.tenant.name, actor.session)
    sent = (f for line in lines if line.address == chat_of(actor).key for f in line.reply.files)
    wanted = call.request.query.get("id", "")
    if (response := await download(call.gateway.config, call.tenant.name, sent, wanted)) is None:
        raise Refusal(404, "site_file_gone")
    response.headers.update(call.headers)
    return response
