"""One tenant's bot on one platform: the host that its channel runs in."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from aiohttp import ClientSession

from agent.messages import Record
from channels.errors import BadCredentials, ChannelError, NotStored, RetryLater
from channels.messages import Address, File, Inbound
from channels.protocol import Channel, Webhook
from channels.settings import ChannelSettings
from gateway.background import Background, backoff, wait_at_most
from gateway.config.sentences import LANGUAGES
from gateway.core.identity.tenants import note_bot
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.leases import LeaseLost
from gateway.store.replicas import NEW_PRIMARY

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

Listener = Callable[[], Awaitable[None]]

_LONGEST_PAUSE = 15
_REFUSED_PAUSE = 60


class Health(Record):
    fault: str = ""
    since: float


class Remembered(Record):
    value: str


class Bot:
    def __init__(
        self, gateway: "Gateway", tenant: str, name: str, settings: ChannelSettings
    ) -> None:
        self.tenant, self.name, self.settings = tenant, name, settings
        self.id = f"{tenant}/{name}"
        self.label = gateway.config.tenants[tenant].label
        self.channel: Channel = settings.create()
        self.webhook: Webhook | None = None
        self.fault: str | None = None
        """None until there is news, then "" while all is well."""
        self.refused = False
        """Whether the fault is that the platform refuses its credentials."""
        self.silent_since: float | None = None
        """While a listener runs here: when it began or last heard, by the monotonic clock."""
        self._gateway, self._store = gateway, gateway.store
        self._memory = self._store.table("bot", Remembered)
        self._set_up = asyncio.Event()
        self._swapped_on = ""
        """The primary that took the earliest swap which replicas have yet to confirm."""
        self._failures = 0
        self._tasks, self._listeners = Background(), Background()
        self._numbers = itertools.count()

    def start(self) -> None:
        self._tasks.spawn(self._keep_trying(self._setup))

    async def ready(self) -> Channel:
        """Raise `RetryLater` if the channel is not set up within moments."""
        if not self._set_up.is_set():
            await wait_at_most(0 if self.fault else 5, self._set_up)
        if not self._set_up.is_set():
            raise RetryLater(self.fault or "the bot is still starting")
        return self.channel

    async def stop_listening(self) -> None:
        await self._listeners.close()

    async def close(self) -> None:
        await self._tasks.close()
        await self._listeners.close()
        await self.channel.close()

    def report(self, error: Exception | None) -> None:
        """Record how the bot is. Only a change is written or logged."""
        known = isinstance(error, ChannelError | NotStored | StoreError)
        fault = self._gateway.masker.mask(str(error) if known else repr(error)) if error else ""
        if fault == self.fault:
            return
        was, self.fault, self.refused = self.fault, fault, isinstance(error, BadCredentials)
        if error:
            log.error(
                "bot failing: %s", fault, extra={"bot": self.id}, exc_info=None if known else error
            )
        else:
            log.info("bot recovered" if was else "bot ready", extra={"bot": self.id})
        self._tasks.spawn(self._publish_health())

    # The channel's host

    @property
    def http(self) -> ClientSession:
        return self._gateway.bots.http

    @property
    def webhook_url(self) -> str | None:
        public_url = self._gateway.config.gateway.public_url
        return public_url and f"{public_url}/hooks/{self.label}/{self.name}"

    @property
    def commands(self) -> Mapping[str, str]:
        return self._commands_in(self._gateway.config.tenants[self.tenant].language)

    @property
    def translated_commands(self) -> Mapping[str, Mapping[str, str]]:
        own = self._gateway.config.tenants[self.tenant].language
        return {language: self._commands_in(language) for language in LANGUAGES if language != own}

    @property
    def people(self) -> frozenset[str]:
        tenant, prefix = self._gateway.config.tenants[self.tenant], f"{self.name}:"
        ids = (each for person in tenant.people.values() for each in person.ids)
        named = {each.removeprefix(prefix) for each in ids if each.startswith(prefix)}
        return (tenant.channels.get(self.name, self.settings).allow - {"*"}) | named

    def _commands_in(self, language: str) -> dict[str, str]:
        tenant = self._gateway.config.tenants[self.tenant]
        offered = (c.name for c in self._gateway.commands.values() if "guest" in c.roles)
        return {name: tenant.say_in(language, f"help_{name}") for name in offered}

    async def accept(self, *events: Inbound) -> None:
        if events:
            return await self._gateway.intake.accept(self.tenant, *events)
        primary, self._swapped_on = self._swapped_on, ""
        try:
            await self._store.confirm_writes(primary)
        except StoreError as error:
            if primary and error.args != (NEW_PRIMARY,):
                self._swapped_on = primary  # The next try finds them there, and swaps nothing.
            raise NotStored(f"Redis cannot keep what the bot must remember: {error}") from None

    def mount(self, webhook: Webhook) -> None:
        self.webhook = webhook

    def listen(self, listener: Listener) -> None:
        if self._gateway.bots.listens:
            name = f"listener {self.id}/{next(self._numbers)}"
            self._listeners.spawn(self._keep_trying(lambda: self._alone(name, listener)))

    def heard(self) -> None:
        self.silent_since = self.silent_since and time.monotonic()
        self._failures = 0
        self.report(None)

    async def recall(self, key: str) -> str | None:
        found = await self._memory.get(self.id, key)
        return found.value if found else None

    async def remember(self, key: str, value: str) -> None:
        await self._store.commit(self._memory.put(Change(), self.id, key, Remembered(value=value)))

    async def swap(self, key: str, was: str | None, value: str | None) -> bool:
        self._swapped_on = self._swapped_on or await self._store.primary()
        before = None if was is None else Remembered(value=was)
        change = self._memory.require_unchanged(Change(), self.id, key, before)
        if value is None:
            return await self._store.commit(self._memory.delete(change, self.id, key))
        self._memory.put(change, self.id, key, Remembered(value=value))
        return await self._store.commit(change)

    async def welcomes(self, sender: str, *, private: bool) -> bool:
        tenant = self._gateway.config.tenants[self.tenant]
        sender = f"{self.name}:{sender}"
        if private and tenant.pairing:
            return sender not in tenant.overlay.blocked
        return await self._gateway.people.admit(tenant, sender) is not None

    async def note_chat(self, chat: Address) -> None:
        await self._gateway.chats.note(self.tenant, chat)

    async def chats(self) -> Sequence[Address]:
        return await self._gateway.chats.latest(self.tenant, self.name)

    async def publish(self, file: File) -> str:
        return await self._gateway.media_links.publish(file)

    async def _setup(self) -> None:
        await self._listeners.close()
        self._numbers = itertools.count()
        await self.channel.setup(self)
        if self.channel.bot_id:
            await note_bot(self._store, self.name, self.settings, self.channel.bot_id)
        self._set_up.set()

    async def _keep_trying(self, work: Listener) -> None:
        failed = False
        while True:
            try:
                await work()
            except Exception as error:
                failed = True
                self.report(error)
                self._failures += 1
                stated = error.wait if isinstance(error, RetryLater) else None
                longest = _REFUSED_PAUSE if isinstance(error, BadCredentials) else _LONGEST_PAUSE
                await asyncio.sleep(stated or backoff(self._failures, longest * 2) / 2)
            else:
                if failed or self.fault is None:
                    self.heard()
                return

    async def _alone(self, name: str, listener: Listener) -> None:
        """Run the listener in one process at a time."""
        if self._store.is_ours:
            # A private Redis has one `serve`, and a lease from before a crash would only delay it.
            return await self._timed(listener)
        leases = self._store.leases
        while True:
            while not (lease := await leases.acquire(name)):
                await asyncio.sleep(leases.seconds / 8)
            try:
                with suppress(LeaseLost):
                    async with leases.keep(lease):
                        return await self._timed(listener)
            finally:
                with suppress(StoreError):
                    await self._store.commit(leases.release(Change(), lease))

    async def _timed(self, listener: Listener) -> None:
        self.silent_since = time.monotonic()
        try:
            await listener()
        finally:
            self.silent_since = None

    async def _publish_health(self) -> None:
        health = Health(fault=self.fault or "", since=time.time())
        with suppress(StoreError):
            await self._store.commit(
                self._gateway.bots.health.put(Change(), "all", self.id, health)
            )
            if self.refused:
                text = f"{self.label}'s {self.name} bot is refused: {self.fault}"
                await self._gateway.operator.tell(f"credentials/{self.id}", text)
