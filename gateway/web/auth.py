"""Who is asking on the admin listener. A route is closed unless it is left open by name."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.config.console import admin_token
from gateway.config.people import CONSOLE, OPERATOR
from gateway.config.schema import Config
from gateway.core.gateway import Gateway
from gateway.features.staff.links import fingerprint_of

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """A refusal for a program, in the shape that OpenAI's clients read."""

    def __init__(
        self, status: int, code: str, text: str, *, param: str | None = None, retry_after: int = 0
    ) -> None:
        """Without `retry_after`, clients are asked not to send the request again by themselves."""
        super().__init__(text)
        self.status, self._retry_after = status, retry_after
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.body = {"error": {"message": text, "type": kind, "param": param, "code": code}}

    def response(self) -> web.Response:
        wait = self._retry_after
        headers = {"Retry-After": str(wait)} if wait else {"X-Should-Retry": "false"}
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return web.json_response(self.body, status=self.status, headers=headers)


@dataclass(frozen=True, slots=True)
class Principal:
    """Who is asking. What they may reach goes by `kind` alone, however they have proved it.

    operator  everything, in every tenant
    owner     everything in one tenant: its console token, or with `owner_console` an owner's link
    staff     only the routes that are opened to staff, in one tenant, by a login link
    api       only /v1, in one tenant
    """

    kind: Literal["operator", "owner", "staff", "api"]
    fingerprint: str = field(repr=False)
    """Names its token or its person's id, for a login that must end with that. Never send it."""
    tenant: str = ""
    person: str = OPERATOR
    """Whom its turns act as, for `gateway.people.named`."""

    def sees(self, tenant: str) -> bool:
        return self.kind == "operator" or tenant == self.tenant

    def tenants(self, config: Config) -> list[str]:
        return [name for name in config.tenants if self.sees(name)]


@dataclass(frozen=True, slots=True)
class Browser:
    """How the console's pages know a visitor who sends no bearer token."""

    identify: Callable[[web.Request], Awaitable[Principal | None]]
    """Reads the cookie. It may raise a response, as for a failed CSRF check."""
    turn_away: Handler
    """Answers a visitor whom `identify` does not know."""


PRINCIPAL = web.RequestKey("principal", Principal)
"""`request[PRINCIPAL]` is set on every route that is not open."""


class Access:
    def __init__(self, gateway: Gateway) -> None:
        self.browser: Browser | None = None
        self._gateway = gateway
        self._open: set[web.AbstractResource | None] = set()
        self._for_staff: set[web.AbstractResource | None] = set()
        self._config = gateway.config
        self._holders = _holders(gateway.config)

    def holder_of(self, token: str) -> Principal | None:
        """Only digests are compared, so the time taken says nothing about any token."""
        return self.with_fingerprint(_fingerprint(token.strip()))

    def with_fingerprint(self, fingerprint: str) -> Principal | None:
        """Under the config in force now."""
        if (config := self._gateway.config) is not self._config:
            self._holders, self._config = _holders(config), config
        return self._holders.get(fingerprint)

    def leave_open(self, *routes: web.AbstractRoute | web.AbstractResource) -> None:
        """Serve these paths to anyone. Takes what `add_get`, `add_static` and the like return."""
        self._open |= {r.resource if isinstance(r, web.AbstractRoute) else r for r in routes}

    def open_to_staff(self, route: web.AbstractRoute) -> None:
        self._for_staff.add(route.resource)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (resource := request.match_info.route.resource) is not None and resource in self._open:
            return await handler(request)
        area = request.path.split("/")[1] if request.path.startswith("/") else ""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            principal = self.holder_of(token)
        elif self.browser and area not in ("v1", "metrics"):
            if (principal := await self.browser.identify(request)) is None:
                return await self.browser.turn_away(request)
        else:
            principal = None
        if principal is None:
            text = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            return ApiError(401, "invalid_api_key", text).response()
        if principal.kind == "api" and area != "v1":
            return ApiError(403, "not_allowed", "An API token opens only /v1.").response()
        if principal.kind == "staff" and resource not in self._for_staff:
            raise web.HTTPNotFound
        request[PRINCIPAL] = principal
        return await handler(request)


ACCESS = web.AppKey("access", Access)


def _holders(config: Config) -> dict[str, Principal | None]:
    """A token that two have is nobody's, so the lesser of them cannot pass for the other."""
    admin = _fingerprint(admin_token(config.gateway.admin_token, config.gateway.data_dir))
    holders: dict[str, Principal | None] = {admin: Principal("operator", admin)}
    for name, tenant in config.tenants.items():
        for token, person in tenant.tokens():
            mark = _fingerprint(token)
            holder = Principal("api" if person else "owner", mark, name, person or CONSOLE)
            holders[mark] = None if mark in holders else holder
        for person in tenant.all_staff:
            is_owner = tenant.reads_everything(person)
            for own in tenant.ids_of(person):
                mark = fingerprint_of(name, person, own)
                holders[mark] = Principal("owner" if is_owner else "staff", mark, name, person)
    return holders


def _fingerprint(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
