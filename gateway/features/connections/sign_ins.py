"""A sign-in on its way: a link, the server's callback, and a code that comes back in chat.

Each step is taken once, by whoever has its secret. Only the person who asked can take the last,
so whoever opens a forwarded link attaches nothing.
"""

import hashlib
import re
import secrets
from typing import NamedTuple

from agent.mcp import McpError, McpServer
from agent.mcp.tools import load_oauth
from agent.messages import Record
from gateway.config.tenant import Tenant
from gateway.features.connections.service import Connections
from gateway.store.change import Change

STEP_SECONDS = 15 * 60
LINK = "/connect/{token}"
CALLBACK = "/oauth/{issuer_hash}/callback"
"""The SDK fills it in, so that each authorization server has a path of its own."""

_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE = re.compile(f"[{_LETTERS}]{{4}}-[{_LETTERS}]{{4}}", re.IGNORECASE)


class SignIn(Record):
    version: int = 1
    tenant: str
    person: str
    server: str
    server_url: str
    redirect: str
    page: str
    """Where the person signs in."""
    state: str
    saved: dict[str, str]
    tokens: str = ""
    step: str = ""
    """The name of the flag that the next step's secret leads to."""


class Found(NamedTuple):
    sign_in: SignIn
    sealed: str


def code_in(text: str) -> str:
    """If the text is a code and nothing more."""
    return found[0].upper() if (found := _CODE.fullmatch(text.strip(" \n.`"))) else ""


class SignIns:
    def __init__(self, connections: Connections) -> None:
        self._connections, self._gateway = connections, connections.gateway
        self._store, self._flags = connections.store, connections.store.flags

    async def begin(self, tenant: Tenant, person: str, name: str) -> str:
        """Return the link, or raise `McpError`. It takes the place of any earlier one."""
        await load_oauth()
        from agent.mcp import oauth

        settings, server = self._gateway.config.gateway, tenant.mcp[name]
        base, token = settings.public_url or f"http://{settings.listen}", secrets.token_urlsafe(24)
        begun = await oauth.begin(server, base + CALLBACK)
        sign_in = SignIn(
            tenant=tenant.name,
            person=person,
            server=name,
            server_url=server.url or "",
            redirect=base + CALLBACK,
            page=begun.url,
            state=begun.state,
            saved=begun.saved,
        )
        await self._await_step(Change(), sign_in, "link", token)
        return base + LINK.format(token=token)

    async def linked(self, token: str) -> SignIn | None:
        """Looking spends nothing, since platforms open links for a preview."""
        found = await self._find("link", token)
        return found.sign_in if found else None

    async def follow(self, token: str) -> SignIn | None:
        found = await self._find("link", token)
        found = found and await self._advance(found, "state", found.sign_in.state)
        return found.sign_in if found else None

    async def returned(self, state: str) -> Found | None:
        found = await self._find("state", state)
        return found and await self._advance(found, "exchange", secrets.token_hex())

    async def exchange(self, found: Found, callback: str) -> str:
        """Return the code to show, or raise `McpError`. The tokens wait here until it is sent."""
        await load_oauth()
        from agent.mcp import oauth

        sign_in = found.sign_in
        if server := self._server(sign_in):
            tokens = await oauth.finish(server, sign_in.redirect, sign_in.saved, callback)
            found = found._replace(sign_in=sign_in.model_copy(update={"tokens": tokens}))
            code = "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(2))
            if await self._advance(found, "code", sign_in.tenant, sign_in.person, code):
                return code
        raise McpError("it was withdrawn meanwhile")

    async def confirm(self, change: Change, tenant: str, person: str, code: str) -> str:
        """Have the change attach the account that this person's code is for. Return its server."""
        found = await self._find("code", tenant, person, code)
        if not (found and self._server(sign_in := found.sign_in)):
            return ""
        self.withdraw(change, tenant, person, sign_in.server)
        await self._connections.keep(
            change, tenant, person, sign_in.server, sign_in.server_url, sign_in.tokens
        )
        return sign_in.server

    def withdraw(self, change: Change, tenant: str, person: str, server: str) -> None:
        self._flags.clear(change, _flag("of", tenant, person, server))

    async def complain(self, tenant: Tenant, server: str, error: McpError) -> None:
        text = f"Signing in to the MCP server {server} of {tenant.label} failed: {error}"
        await self._gateway.operator.tell(f"sign-in/{tenant.name}/{server}", text)

    def _server(self, sign_in: SignIn) -> McpServer | None:
        tenant = self._gateway.config.tenants.get(sign_in.tenant)
        server = tenant.mcp.get(sign_in.server) if tenant else None
        return server if server and server.url == sign_in.server_url else None

    async def _find(self, *secret: str) -> Found | None:
        name = await self._flags.get(step := _flag(*secret))
        if not (name and (sealed := await self._flags.get(name))):
            return None
        text = (await self._connections.cipher()).open(sealed, name)
        sign_in = SignIn.model_validate_json(text) if text else None
        return Found(sign_in, sealed) if sign_in and sign_in.step == step else None

    async def _advance(self, found: Found, *secret: str) -> Found | None:
        change = self._flags.require_unchanged(Change(), _name(found.sign_in), found.sealed)
        return await self._await_step(change, found.sign_in, *secret)

    async def _await_step(self, change: Change, sign_in: SignIn, *secret: str) -> Found | None:
        sign_in, name = sign_in.model_copy(update={"step": _flag(*secret)}), _name(sign_in)
        sealed = (await self._connections.cipher()).seal(sign_in.model_dump_json(), name)
        self._flags.set(change, name, STEP_SECONDS, sealed)
        self._flags.set(change, sign_in.step, STEP_SECONDS, name)
        return Found(sign_in, sealed) if await self._store.commit(change) else None


def _name(sign_in: SignIn) -> str:
    return _flag("of", sign_in.tenant, sign_in.person, sign_in.server)


def _flag(*parts: str) -> str:
    joined = "\0".join(parts).encode(errors="replace")
    return f"sign-in/{hashlib.sha256(joined).hexdigest()}"
