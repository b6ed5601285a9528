"""The connections that channels share, made directly or through a proxy."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from aiohttp import (
    ClientError,
    ClientHttpProxyError,
    ClientProxyConnectionError,
    ClientRequest,
    ClientSession,
    ClientTimeout,
    DummyCookieJar,
    TCPConnector,
)
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from yarl import URL

ProxyFor = Callable[[str], str | None]
"""Gives the proxy for an address such as "https://slack.com", or None to go directly."""


class ProxyFault(ClientError):
    """Its text holds neither the proxy's password nor a platform's address."""


def standard_proxy(url: str) -> str | None:
    """By the proxy variables, as far as Python's own library reads them."""
    proxies, parts = getproxies(), urlsplit(url)
    return None if proxy_bypass(parts.netloc) else proxies.get(parts.scheme, proxies.get("all"))


def open_pool(proxy_for: ProxyFor = standard_proxy, **options: Any) -> ClientSession:
    # Long polls hold a connection each, so there is no cap. Tenants share no cookies.
    return ClientSession(connector=_Connector(proxy_for), cookie_jar=DummyCookieJar(), **options)


class _Connector(TCPConnector):
    """Chooses for each connection, so that sockets and each hop of a redirect are covered."""

    def __init__(self, proxy_for: ProxyFor) -> None:
        super().__init__(limit=0)
        self._proxy_for = lru_cache(64)(lambda origin: _parsed(proxy_for(str(origin))))
        self._socks: dict[URL, TCPConnector] = {}

    async def connect(
        self, req: ClientRequest, traces: list[Trace], timeout: ClientTimeout
    ) -> Connection:
        scheme = "https" if req.is_ssl() else "http"
        try:
            proxy = self._proxy_for(req.url.origin().with_scheme(scheme))
        except ValueError as error:
            raise ProxyFault(f"a proxy variable is wrong: {error}") from None
        if proxy and proxy.scheme.startswith("socks"):
            return await self._through_socks(proxy, req, traces, timeout)
        req.update_proxy(proxy, None, None)
        try:
            return await super().connect(req, traces, timeout)
        except ClientHttpProxyError as refusal:
            raise ProxyFault(f"the proxy answered HTTP {refusal.status}") from None
        except ClientProxyConnectionError:
            raise ProxyFault("the proxy takes no connection") from None

    async def _through_socks(
        self, proxy: URL, req: ClientRequest, traces: list[Trace], timeout: ClientTimeout
    ) -> Connection:
        import aiohttp_socks as socks

        if proxy not in self._socks:
            # The proxy looks names up, since a host behind one often cannot.
            self._socks[proxy] = socks.ProxyConnector(
                proxy.host or "",
                proxy.port or 1080,
                username=proxy.user,
                password=proxy.password,
                rdns=True,
                limit=0,
            )
        try:
            return await self._socks[proxy].connect(req, traces, timeout)
        except (socks.ProxyConnectionError, socks.ProxyTimeoutError):
            raise ProxyFault("the proxy takes no connection") from None
        except (socks.ProxyError, OSError, EOFError) as error:
            raise ProxyFault(f"the SOCKS proxy failed: {error}") from None

    async def close(self, *, abort_ssl: bool = False) -> None:
        for connector in self._socks.values():
            await connector.close(abort_ssl=abort_ssl)
        await super().close(abort_ssl=abort_ssl)


def _parsed(proxy: str | None) -> URL | None:
    """People write a password's "@" or "#" as it is."""
    if not proxy:
        return None
    scheme, _, rest = proxy.rpartition("://")
    login, _, place = rest.rpartition("@")
    user, _, password = map(unquote, login.partition(":"))
    url = URL(f"{scheme or 'http'}://{place}").origin()
    return url.with_user(user).with_password(password) if user else url
