"""Reply routing without the daemon: tenants' channels in, replies out."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from aiohttp import web

from channels.host import SimpleHost
from channels.markup import split
from channels.messages import Address, Inbound, InboundMessage, Reply
from channels.pool import ProxyFor, open_pool, standard_proxy
from channels.protocol import Channel
from channels.registry import channel_names, settings_for
from channels.sending import send_part
from channels.settings import ChannelSettings

Handler = Callable[[InboundMessage], Awaitable[None]]
REMEMBERED_IDS = 10_000


@dataclass(frozen=True, slots=True)
class Delivered:
    message_ids: tuple[str, ...]
    """One for each part that the platform accepted."""


@dataclass(frozen=True, slots=True)
class Skipped:
    reason: Literal["no_target", "no_handler", "empty_reply"]


class Router:
    """Use it as `async with Router() as router`. It keeps nothing on disk and retries nothing."""

    def __init__(self, public_url: str | None = None, proxy_for: ProxyFor = standard_proxy) -> None:
        self._proxy_for = proxy_for
        self._public_url = public_url and public_url.rstrip("/")
        self._bots: dict[tuple[str, str], tuple[Channel, SimpleHost]] = {}

    async def __aenter__(self) -> Self:
        self._http = open_pool(self._proxy_for)
        return self

    async def __aexit__(self, *error: object) -> None:
        async with self._http:
            for tenant, name in list(self._bots):
                await self.remove(tenant, name)

    async def setup(
        self,
        tenant: str,
        name: str,
        settings: ChannelSettings | Mapping[str, Any],
        on_message: Handler | None = None,
        memory: MutableMapping[str, str] | None = None,
    ) -> Channel:
        """Connect a tenant's bot, in place of any it had. With no `on_message` it only sends.

        The bot keeps its cursors and keys in `memory`, such as a `shelve`.
        """
        if not isinstance(settings, ChannelSettings):
            try:
                settings = settings_for(name).model_validate(settings)
            except KeyError:
                raise ValueError(f"No channel {name!r}. Installed: {channel_names()}") from None
        host = SimpleHost(
            http=self._http,
            receive=_admitting(settings, on_message) if on_message else None,
            webhook_url=self._public_url and f"{self._public_url}/hooks/{tenant}/{name}",
            memory={} if memory is None else memory,
            allow=settings.allow,
        )
        channel = settings.create()
        await self.remove(tenant, name)
        self._bots[tenant, name] = channel, host
        try:
            await channel.setup(host)
        except BaseException:
            await self.remove(tenant, name)
            raise
        return channel

    async def remove(self, tenant: str, name: str) -> None:
        if bot := self._bots.pop((tenant, name), None):
            channel, host = bot
            await host.close()
            await channel.close()

    async def send(
        self, tenant: str, to: Address | str | None, reply: Reply | str
    ) -> Delivered | Skipped:
        """Send to an address or to "channel:chat". A platform's refusal raises `ChannelError`."""
        if not to or to == "none":
            return Skipped("no_target")
        if isinstance(to, str):
            name, colon, chat = to.partition(":")
            if not colon:
                raise ValueError(f'{to!r} names no chat. Write it as "telegram:123456789"')
            to = Address(channel=name, chat=chat)
        if not to.chat:
            return Skipped("no_target")
        if (tenant, to.channel) not in self._bots:
            return Skipped("no_handler")
        channel, _ = self._bots[tenant, to.channel]
        parts = split(Reply(text=reply) if isinstance(reply, str) else reply, channel.capabilities)
        if not parts:
            return Skipped("empty_reply")
        return Delivered(tuple([await send_part(channel, to, part) for part in parts]))

    def routes(self) -> list[web.RouteDef]:
        """For `app.add_routes`: the webhooks of all tenants, those set up later too."""
        return [web.post("/hooks/{tenant}/{name}", self._on_webhook)]

    async def _on_webhook(self, request: web.Request) -> web.StreamResponse:
        if not (bot := self._bots.get((request.match_info["tenant"], request.match_info["name"]))):
            raise web.HTTPNotFound
        return await bot[1].handle(request)


def _admitting(
    settings: ChannelSettings, on_message: Handler
) -> Callable[[Inbound], Awaitable[None]]:
    """Pass on each message once, if a person in `allow` addressed it to the bot in `rooms`."""
    seen: OrderedDict[str, None] = OrderedDict()

    async def receive(event: Inbound) -> None:
        if not isinstance(event, InboundMessage) or event.sender.is_bot or not event.addressed:
            return
        in_place = event.private or settings.rooms is None or event.address.chat in settings.rooms
        if event.id in seen or not in_place or settings.allow.isdisjoint({"*", event.sender.id}):
            return
        seen[event.id] = None
        if len(seen) > REMEMBERED_IDS:
            seen.popitem(last=False)
        try:
            await on_message(event)
        except BaseException:
            seen.pop(event.id, None)
            raise

    return receive
