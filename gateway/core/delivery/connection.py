"""A person who is connected to this process: a terminal, the web chat or an API call."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from agent.messages import new_id
from channels.markup import split
from channels.messages import Address, InboundMessage, Reply, Sender
from channels.protocol import Channel
from gateway.background import Background
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import delivered, parts_of
from gateway.core.gateway import Gateway
from gateway.records import Actor, Letter, route_of
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.reports import Trace

_LOOK_SECONDS = 5
"""Signals bring the news. This is for one that was missed."""
_RETRY_SECONDS = 0.5


class LiveConnection:
    """The only drain of its address's outbox, so the caller must give each its own address."""

    def __init__(
        self, gateway: Gateway, tenant: Tenant, actor: Actor, address: Address, channel: Channel
    ) -> None:
        self._gateway, self._store = gateway, gateway.store
        self._tenant, self._actor, self._address, self._channel = tenant, actor, address, channel
        self._route = route_of(tenant.name, address)
        self._news = asyncio.Event()
        self._preview, self._has_mail = "", True
        self._awaited: dict[str, asyncio.Future[Trace | None]] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator["LiveConnection"]:
        tasks = Background()
        async with self._store.signals.receiving(self._route, self._signalled):
            tasks.spawn(self._drain_forever())
            try:
                yield self
            finally:
                await tasks.close()

    async def send(self, text: str, message_id: str = "") -> str:
        """Store a message, unless one with that id is stored already. Return its reference."""
        sender = Sender(id=self._actor.person, name=self._actor.name)
        message = InboundMessage(
            id=message_id or new_id(), address=self._address, sender=sender, text=text
        )
        reference = await self._gateway.intake.accept_from(self._tenant, self._actor, message)
        await self._channel.acknowledge(message)
        return reference

    async def ended(self, reference: str) -> Trace | None:
        """Wait until the message's turn has ended and the channel has all that came of it."""
        self._awaited[reference] = asyncio.get_running_loop().create_future()
        self._signalled("mail", "")
        try:
            return await self._awaited[reference]
        finally:
            del self._awaited[reference]

    def _signalled(self, topic: str, text: str) -> None:
        if topic == "preview":
            self._preview = text
        else:
            self._preview, self._has_mail = "", True
        self._news.set()

    async def _drain_forever(self) -> None:
        while True:
            self._news.clear()
            pause: float = _LOOK_SECONDS
            try:
                if self._has_mail:
                    self._has_mail = False
                    await self._drain()
            except StoreError:
                pause = _RETRY_SECONDS
            await self._show_preview()
            try:
                async with asyncio.timeout(pause):
                    await self._news.wait()
            except TimeoutError:
                self._has_mail = True

    async def _show_preview(self) -> None:
        text, self._preview = self._preview, ""
        for part in split(Reply(text=text), self._channel.capabilities)[:1] if text else ():
            await self._channel.show_preview(self._address, part)

    async def _drain(self) -> None:
        # Read first: a turn that had ended by then has its letters in the outbox.
        references = list(self._awaited)
        traces = {each.reference: each for each in await self._store.reports.traces(references)}
        ended = [each for each in references if not (each in traces and traces[each].is_open)]
        await self._deliver(ended)
        for reference in ended:
            if (waiter := self._awaited.get(reference)) and not waiter.done():
                waiter.set_result(traces.get(reference))

    async def _deliver(self, ended: Sequence[str]) -> None:
        for letter in await self._waiting():
            await self._show(letter)
            change = self._store.outboxes.collected(Change(), self._route)
            await self._store.commit(delivered(change, letter))

    async def _waiting(self) -> list[Letter]:
        """Raise `NotReplicated` while a failover could still undo them."""
        store, primary = self._store, await self._store.primary()
        letters = await store.outboxes.waiting(self._route)
        if letters and store.replicas and not store.replicas.are_lost:
            await store.confirm_writes(primary)
        return letters

    async def _show(self, letter: Letter) -> None:
        for part in await parts_of(letter, self._gateway.masker, self._channel.capabilities):
            await self._channel.send_reply(self._address, part)


class OneCall(LiveConnection):
    """For one message, whose letters stay in the outbox so that a caller can ask for them again."""

    _letters: Sequence[Letter] = ()

    def keep(self, change: Change, seconds: float) -> None:
        self._store.outboxes.keep_for(change, self._route, seconds)

    def received(self, change: Change) -> None:
        """The caller has the letters."""
        for letter in self._letters:
            delivered(change, letter)

    async def _deliver(self, ended: Sequence[str]) -> None:
        if any(not waiter.done() for each, waiter in self._awaited.items() if each in ended):
            self._letters = await self._waiting()
            for letter in self._letters:
                await self._show(letter)
