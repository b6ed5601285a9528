"""What a browser is shown while someone connects an account."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from aiohttp import web

from agent.mcp.types import McpError, SignInDeclined
from gateway.config.tenant import Tenant
from gateway.core.people.profiles import Audience
from gateway.features.connections.sign_ins import CALLBACK, LINK, SignIn, SignIns
from gateway.ids import SessionId

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'",
}
_PAGE = """<!doctype html>
<html lang="{language}"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 1.1rem/1.5 system-ui, sans-serif }}
main {{ max-width: 30rem; margin: 12vh auto; padding: 0 1.2rem }}
code {{ font-size: 2rem; letter-spacing: .08em; user-select: all }}
button {{ font: inherit; padding: .6rem 1.6rem }}
</style>
<main><h1>{title}</h1><p>{text}</p>{more}</main></html>
"""


class Pages:
    def __init__(self, gateway: "Gateway", sign_ins: SignIns) -> None:
        self._gateway, self._sign_ins = gateway, sign_ins

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.get(LINK, self._offer),
            web.post(LINK, self._follow),
            web.get(CALLBACK, self._callback, allow_head=False),
        ]

    async def _offer(self, request: web.Request) -> web.Response:
        if not (sign_in := await self._sign_ins.linked(request.match_info["token"])):
            return _spent()
        audience = await self._audience(sign_in)
        label = escape(audience.say("connect_page_button"))
        button = f'<form method="post"><button>{label}</button></form>'
        return _page(audience, sign_in, "connect_page_offer", button)

    async def _follow(self, request: web.Request) -> web.Response:
        if not (sign_in := await self._sign_ins.follow(request.match_info["token"])):
            return _spent()
        return web.Response(status=303, headers=_HEADERS | {"Location": sign_in.page})

    async def _callback(self, request: web.Request) -> web.Response:
        if not (found := await self._sign_ins.returned(request.query.get("state", ""))):
            return _spent()
        sign_in, audience = found.sign_in, await self._audience(found.sign_in)
        # A proxy may have taken the start off the path, which the SDK checks.
        address = sign_in.redirect.replace("{issuer_hash}", request.match_info["issuer_hash"])
        try:
            code = await self._sign_ins.exchange(
                found, f"{address}?{request.rel_url.raw_query_string}"
            )
        except SignInDeclined:
            return _page(audience, sign_in, "connect_page_declined")
        except McpError as error:
            await self._sign_ins.complain(audience.tenant, sign_in.server, error)
            return _page(audience, sign_in, "connect_failed", status=502)
        sentence = "connect_page_code" if sign_in.person else "connect_page_operators_code"
        return _page(audience, sign_in, sentence, f"<p><code>{code}</code></p>")

    async def _audience(self, sign_in: SignIn) -> Audience:
        gateway, person = self._gateway, sign_in.person
        tenant = gateway.config.tenants.get(sign_in.tenant) or Tenant(name=sign_in.tenant)
        return await gateway.profiles.audience(tenant, SessionId.of_person(person), person)


def _spent() -> web.Response:
    audience = Audience(Tenant(name=""))
    title, text = audience.say("connect_page_spent_title"), audience.say("connect_page_spent")
    return _html(audience, title, text, "", 410)


def _page(
    audience: Audience, sign_in: SignIn, sentence: str, more: str = "", status: int = 200
) -> web.Response:
    tenant = audience.tenant
    facts = {"server": sign_in.server, "who": tenant.name_of(sign_in.person) or tenant.label}
    title, text = (audience.say(each, **facts) for each in ("connect_page_title", sentence))
    return _html(audience, title, text, more, status)


def _html(audience: Audience, title: str, text: str, more: str, status: int) -> web.Response:
    page = _PAGE.format(
        language=audience.language, title=escape(title), text=escape(text), more=more
    )
    return web.Response(text=page, content_type="text/html", status=status, headers=_HEADERS)
