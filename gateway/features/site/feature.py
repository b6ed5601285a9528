"""Mounts the website chat. All that it keeps of a visitor is in their conversation."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from aiohttp import web

from gateway.core.feature import Feature

if TYPE_CHECKING:
    from gateway.features.site.routes import SiteRoutes


class SiteChat(Feature):
    def public_routes(self) -> Iterable[web.RouteDef]:
        return [web.route("*", "/site/{tenant}/{action}", self._serve)]

    async def hang_up(self) -> None:
        if "_routes" in vars(self):
            self._routes.pages.hang_up()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        return await self._routes.serve(request)

    @cached_property
    def _routes(self) -> "SiteRoutes":
        """A daemon whose tenants have no website loads none of it."""
        from gateway.features.site.routes import SiteRoutes

        return SiteRoutes(self.gateway)
