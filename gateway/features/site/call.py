"""One request from a website's page: whose chat it is for, and who is asking."""

import hmac
import logging
import secrets
from functools import cache
from ipaddress import IPv6Address, IPv6Network, ip_address

from aiohttp import web

from agent.messages import Record
from channels.messages import Address, Sender
from channels.site import SITE
from channels.site.settings import ANONYMOUS, Settings
from channels.site.visitors import visitor
from channels.webhooks import Forged
from gateway.config.schema import GatewaySettings
from gateway.config.sentences import first_spoken
from gateway.core.gateway import Gateway
from gateway.records import Actor
from gateway.store.change import Change

log = logging.getLogger(__name__)


class Refusal(Exception):
    """The page shows the sentence. `cause` is for whoever builds the website."""

    def __init__(self, status: int, sentence: str, cause: str = "", **values: object) -> None:
        super().__init__(sentence)
        self.status, self.sentence, self.cause, self.values = status, sentence, cause, values


class SigningKey(Record):
    key: str


class Call:
    def __init__(self, gateway: Gateway, request: web.Request) -> None:
        self.gateway, self.store, self.request = gateway, gateway.store, request
        name = gateway.config.key_of(request.match_info["tenant"])
        if gateway.config.is_suspended(name):
            raise web.HTTPServiceUnavailable(text="This chat is not set up yet.")
        tenant = gateway.config.tenants.get(name)
        settings = tenant.channels.get(SITE) if tenant else None
        if tenant is None or not isinstance(settings, Settings):
            raise web.HTTPNotFound(text="No tenant of that name has a website chat.")
        self.tenant, self.settings = tenant, settings
        self.origin = request.headers.get("Origin", "")
        self.language = first_spoken(request.query.get("language", "")[:35])

    @property
    def headers(self) -> dict[str, str]:
        """Of every answer to a listed origin."""
        return {
            "Access-Control-Allow-Origin": self.origin,
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }

    def say(self, sentence: str, /, **values: object) -> str:
        return self.tenant.say_in(self.language or self.tenant.language, sentence, **values)

    async def key(self) -> str:
        """Signs anonymous visitors' ids. Of processes that race to make it, the first wins."""
        keys, name = self.store.table("site", SigningKey), self.tenant.name
        while (found := await keys.get(name, "key")) is None:
            change = keys.require(Change(), name, "key", present=False)
            await self.store.commit(
                keys.put(change, name, "key", SigningKey(key=secrets.token_urlsafe(32)))
            )
        return found.key

    async def visitor(self) -> Actor:
        """Anyone can get a new anonymous id, so those are counted by their network instead."""
        key = await self.key()
        try:
            sender = visitor(self.request.headers.get("Authorization", ""), key, self.settings)
        except Forged as error:
            raise Refusal(401, "site_login_ended", str(error)) from None
        actor = await self.gateway.people.admit(self.tenant, f"{SITE}:{sender.id}", sender.name)
        if actor is None:
            raise Refusal(403, "site_not_let_in")
        if not sender.id.startswith(ANONYMOUS):
            return actor
        network = network_of(self.request, self.gateway.config.gateway)
        digest = hmac.digest(key.encode(), f"network {network}".encode(), "sha256")
        return actor.model_copy(update={"network": digest[:8].hex()})

    def sender(self, actor: Actor) -> Sender:
        return Sender(id=chat_of(actor).chat, name=actor.name, language=self.language)


def chat_of(actor: Actor) -> Address:
    return Address(channel=SITE, chat=actor.id.partition(":")[2])


@cache
def _warn_once(cause: str) -> None:
    log.warning("all anonymous visitors may be sharing one rate, as %s", cause)


def network_of(request: web.Request, settings: GatewaySettings) -> str:
    """Each proxy adds its caller to X-Forwarded-For. What stands before that, anyone can write."""
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", ()))
    hops = [*filter(None, map(str.strip, forwarded.split(","))), request.remote or ""]
    is_near, proxies = not ip_address(hops[-1]).is_global, settings.proxies
    if proxies is None:
        # The listener speaks plain HTTP, so an HTTPS address is that of a proxy.
        proxies = int(is_near and (settings.public_url or "").startswith("https://"))
        if is_near and forwarded and not proxies:
            _warn_once("X-Forwarded-For is ignored. If a proxy sends it, set gateway.proxies")
    if proxies and not forwarded:
        _warn_once("the proxy sends no X-Forwarded-For. Have it add that header")
    written = hops[-1 - min(proxies, len(hops) - 1)]
    # Some proxies add the port, which changes with every connection.
    host = written.strip("[").partition("]")[0]
    try:
        address = ip_address(host.partition(":")[0] if host.count(":") == 1 else host)
    except ValueError:
        return hops[-1]
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)
