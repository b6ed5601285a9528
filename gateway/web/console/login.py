"""A token or a link is exchanged for a cookie. Redis has its digest, so every process knows it."""

import hashlib
import hmac
import logging
import secrets

from aiohttp import web

from gateway.core.gateway import Gateway
from gateway.features.staff.links import LINK_MINUTES, LoginLinks
from gateway.features.staff.record import StaffRecord
from gateway.store.change import Change
from gateway.web.auth import ACCESS, PRINCIPAL, Access, Principal
from gateway.web.console.responses import Trouble, field, html, is_own_path, redirect

log = logging.getLogger(__name__)

COOKIE = "pulsegate"
LOGIN_SECONDS = 12 * 3600


class Logins:
    def __init__(self, gateway: Gateway, access: Access) -> None:
        self._gateway, self._store, self._access = gateway, gateway.store, access

    async def identify(self, request: web.Request) -> Principal | None:
        """Every route behind the guard passes here, so no action can go without its CSRF check."""
        if COOKIE not in request.cookies:
            return None
        fingerprint = await self._store.flags.get(_flag(request.cookies[COOKIE]))
        principal = self._access.with_fingerprint(fingerprint or "")
        if principal and request.method not in ("GET", "HEAD"):
            sent = (await field(request, "csrf")).encode(errors="replace")
            if _is_cross_origin(request) or not hmac.compare_digest(
                sent, csrf_token(request).encode()
            ):
                raise _forged()
        return principal

    async def turn_away(self, request: web.Request) -> web.Response:
        ended = "Your login has ended. Log in again." if COOKIE in request.cookies else ""
        return await _login_page(401, ended, request.raw_path if request.method == "GET" else "/")

    async def form(self, request: web.Request) -> web.Response:
        return await _login_page(200, "", "/")

    async def log_in(self, request: web.Request) -> web.Response:
        if _is_cross_origin(request):
            raise _forged()
        then = then if is_own_path(then := await field(request, "then")) else "/"
        principal = self._access.holder_of(await field(request, "token"))
        if principal is None:
            log.warning("a console login was refused", extra={"from": request.remote})
            return await _login_page(401, "That token is not known here. Copy it again.", then)
        if principal.kind == "api":
            fault = "That is an API token, which opens only /v1. Ask for a console token."
            return await _login_page(403, fault, then)
        return await self._begin(request, Change(), principal, then)

    async def link_form(self, request: web.Request) -> web.Response:
        """Chat apps and virus scanners open links, so opening one must not spend it."""
        principal = await self._invited(request, Change())
        tenant = self._gateway.config.tenants[principal.tenant]
        return await html("login_link", name=tenant.name_of(principal.person), tenant=tenant.label)

    async def log_in_by_link(self, request: web.Request) -> web.Response:
        if _is_cross_origin(request):
            raise _forged()
        principal = await self._invited(request, change := Change())
        tenant = self._gateway.config.tenants[principal.tenant]
        StaffRecord(self._gateway).add(change, tenant, principal.person, "logged in")
        async with self._store.promising():  # Or a failover could make the link work again.
            return await self._begin(request, change, principal, "/")

    async def log_out(self, request: web.Request) -> web.Response:
        await self._store.promise(self._ending(Change(), request), is_urgent=True)
        response = redirect("/login")
        response.del_cookie(COOKIE)
        return response

    async def _invited(self, request: web.Request, change: Change) -> Principal:
        fingerprint = await LoginLinks(self._gateway).spend(change, request.match_info["secret"])
        if (principal := self._access.with_fingerprint(fingerprint)) is None:
            raise _spent()
        return principal

    async def _begin(
        self, request: web.Request, change: Change, principal: Principal, then: str
    ) -> web.Response:
        cookie = secrets.token_urlsafe(32)
        self._store.flags.set(change, _flag(cookie), LOGIN_SECONDS, principal.fingerprint)
        if not await self._store.commit(self._ending(change, request)):
            raise _spent()
        log.info("console login", extra={"as": principal.tenant or principal.kind})
        response = redirect(then)
        set_cookie(request, response, COOKIE, cookie, LOGIN_SECONDS)
        return response

    def _ending(self, change: Change, request: web.Request) -> Change:
        return self._store.flags.clear(change, _flag(request.cookies.get(COOKIE, "")))


async def is_still_in(request: web.Request) -> bool:
    """For a response that goes on for long after the guard let it begin."""
    access = request.app[ACCESS]
    assert access.browser
    if COOKIE in request.cookies:
        return await access.browser.identify(request) is not None
    return access.with_fingerprint(request[PRINCIPAL].fingerprint) is not None


def csrf_token(request: web.Request) -> str:
    return _digest("csrf", request.cookies.get(COOKIE, ""))


def set_cookie(
    request: web.Request, response: web.Response, name: str, value: str, seconds: int
) -> None:
    # A browser names its own scheme in Origin, whatever a proxy in between passes on.
    schemes = (request.headers.get(header, "") for header in ("Origin", "X-Forwarded-Proto"))
    secure = request.secure or any(scheme.startswith("https") for scheme in schemes)
    response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="Lax", secure=secure)


def _is_cross_origin(request: web.Request) -> bool:
    """Another port of this host counts too, though SameSite lets its requests carry the cookie."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


def _forged() -> Trouble:
    advice = (
        "The form did not come from this console, or from an earlier login. "
        "Open the page again, and repeat what you did."
    )
    return Trouble(403, "Nothing was changed", advice)


def _spent() -> Trouble:
    advice = f"A link works once, within {LINK_MINUTES} minutes. Send the bot /login for another."
    return Trouble(410, "That link no longer works", advice)


async def _login_page(status: int, fault: str, then: str) -> web.Response:
    response = await html("login", status, fault=fault, then=then)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _flag(cookie: str) -> str:
    return f"login/{_digest('login', cookie)}"


def _digest(use: str, cookie: str) -> str:
    return hashlib.sha256(f"{use} {cookie}".encode(errors="replace")).hexdigest()
