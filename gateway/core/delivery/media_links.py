"""Public links to files, for platforms that fetch a file instead of taking an upload."""

import secrets
from collections.abc import Iterable
from urllib.parse import quote

from aiohttp import web

from channels.errors import Undeliverable
from channels.messages import File
from gateway.core.feature import Feature
from gateway.store.change import Change

LINK_SECONDS = 7 * 24 * 3600


class MediaLinks(Feature):
    def public_routes(self) -> Iterable[web.RouteDef]:
        return [web.get("/media/{token}/{name}", self._serve)]

    async def publish(self, file: File) -> str:
        if (public_url := self.gateway.config.gateway.public_url) is None:
            raise Undeliverable("this channel sends files as links, which needs gateway.public_url")
        token = secrets.token_urlsafe(24)
        # Only the link has the name, so that erasing the file leaves no word of it.
        nameless = file.model_copy(update={"name": ""}).model_dump_json()
        link = self.store.flags.set(Change(), f"link/{token}", LINK_SECONDS, nameless)
        await self.store.commit(link)
        return f"{public_url}/media/{token}/{quote(file.name, safe='')}"

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        stored = await self.store.flags.get(f"link/{request.match_info['token']}")
        file = File.model_validate_json(stored) if stored else None
        if file is None:
            raise web.HTTPNotFound
        # The agent wrote this file, so a browser must not run it as a page of ours.
        name = quote(request.match_info["name"], safe="")
        headers = {
            "Content-Type": file.mime,
            "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
            "Content-Security-Policy": "sandbox",
            "X-Content-Type-Options": "nosniff",
        }
        return web.FileResponse(file.path, headers=headers)
