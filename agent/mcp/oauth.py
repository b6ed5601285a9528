"""Signs in to a remote server and keeps the tokens fresh, with the SDK, which is slow to import."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from agent.mcp.settings import McpServer, OAuthSettings
from agent.mcp.types import Account, McpError, SignInDeclined
from agent.sandbox.proxy import is_public

CLIENT_NAME = "Pulsegate"

_USER = "user"
"""Each store below holds one account, so the SDK need not tell people apart."""
_TOKENS = "tokens"


@dataclass(frozen=True, slots=True)
class Begun:
    url: str
    """Where the person signs in."""
    state: str
    """Comes back in the callback."""
    saved: dict[str, str]
    """For `finish`. It holds secrets."""


async def begin(server: McpServer, redirect: str) -> Begun:
    """The path of `redirect` has `{issuer_hash}`, which is filled in."""
    store = _Draft({})
    with _explained():
        auth = _auth(server, store, redirect)
        request = await auth.start_authorization(session_id=_USER)
    return Begun(request.url, request.state, store.values)


async def finish(server: McpServer, redirect: str, saved: dict[str, str], callback: str) -> str:
    """Return what an `Account` is to hold."""
    store = _Draft(dict(saved))
    with _explained():
        await _auth(server, store, redirect).finish_authorization(callback, session_id=_USER)
    return store.values[_TOKENS]


async def revoke(server: McpServer, tokens: str) -> None:
    """Where the server allows it."""
    with suppress(oauth.OAuthError):
        await _auth(server, _Draft({_TOKENS: tokens})).delete_tokens()


async def is_offered(server: McpServer) -> bool:
    """Whether the server says where to sign in."""
    try:
        found = await _auth(server, _Draft({})).discover()
    except oauth.OAuthError:
        return False
    # All published metadata has this. Where there is none, the SDK guesses the rest.
    return "response_types_supported" in found.authorization_server.model_dump()


def auth_of(server: McpServer, account: Account | None) -> httpx2.Auth:
    with _explained():
        return _auth(server, _Kept(account) if account else _Draft({}))


async def secrets_of(account: Account) -> list[str]:
    stored = await account.read()
    tokens = oauth.StoredTokens.model_validate_json(stored).tokens if stored else None
    found = (
        (tokens.access_token, tokens.refresh_token, tokens.extra.get("id_token")) if tokens else ()
    )
    return [each for each in found if isinstance(each, str)]


@dataclass(frozen=True, slots=True)
class _Draft:
    """The SDK's store for one sign-in."""

    values: dict[str, str]

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return self.values.get(key.kind)

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if self.values.get(key.kind) != expected:
            return False
        if value is None:
            del self.values[key.kind]
        else:
            self.values[key.kind] = value
        return True


@dataclass(frozen=True, slots=True)
class _Kept:
    """The SDK's store after a sign-in, when it asks for nothing but tokens."""

    account: Account

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await self.account.read()

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self.account.swap(expected, value)


def _auth(
    server: McpServer, store: oauth.OAuthStore, redirect: str | None = None
) -> oauth.UserAuth:
    assert server.url
    given, client = server.oauth or OAuthSettings(), None
    if given.client_id and given.issuer:
        secret = given.client_secret.get_secret_value() if given.client_secret else None
        client = oauth.RegisteredClient(
            issuer=given.issuer, client_id=given.client_id, client_secret=secret
        )
    settings = oauth.ServerSettings(
        client=client,
        issuer=given.issuer,
        scopes=given.scopes,
        authorization_params=given.params,
        redirect_uri=redirect,
    )
    guard = partial(_stay_public, [server.url, *filter(None, [given.issuer])])
    app = oauth.OAuthApp(
        CLIENT_NAME,
        store=store,
        server_settings={server.url: settings},
        http_client_factory=partial(httpx2.AsyncClient, event_hooks={"request": [guard]}),
    )
    return app.auth(server.url, user_id=_USER)


async def _stay_public(configured: list[str], request: httpx2.Request) -> None:
    """A server says where these requests go, and the SDK takes any name for a public one."""
    named = [urlsplit(url).hostname or "" for url in configured]
    if request.url.host in named or await _is_public(request.url.host):
        return
    if all([await _is_public(host) for host in named]):
        raise oauth.OAuthError(f"{request.url.host} has a private address. Name it in oauth.issuer")


async def _is_public(host: str) -> bool:
    try:
        found = await asyncio.to_thread(socket.getaddrinfo, host, None)
    except OSError:
        return True  # Only a proxy can reach it, if anything can.
    return all(is_public(str(entry[4][0])) for entry in found)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except oauth.PreRegistrationRequiredError as error:
        raise McpError(
            f"{error.issuer} takes only clients that were registered beforehand. Register one with "
            f"the redirect address {error.redirect_uri}, and set oauth.issuer, oauth.client_id and "
            "oauth.client_secret"
        ) from None
    except oauth.OAuthError as error:
        if error.reason == "insecure_server_url":
            raise McpError("both its url and gateway.public_url must be HTTPS") from None
        kind = SignInDeclined if error.reason == "access_denied" else McpError
        raise kind(str(error)) from None
