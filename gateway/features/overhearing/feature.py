"""Keeps a room's latest lines for the next mention, and hears the name that the room gave."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from agent.messages import Message, Record
from agent.sessions.trimming import shorten
from channels.messages import Address, InboundMessage
from gateway.config.tenant import Tenant
from gateway.core.feature import Ability, ChatCommand, Feature, TimerHandler
from gateway.core.intake.addressing import place_of
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.incoming import credited, marked, one_line, words_of
from gateway.core.turns.turn import Turn
from gateway.features.history.speakers import signed
from gateway.features.overhearing.calls import calls_on
from gateway.ids import SessionId, reference, tenant_and_name
from gateway.records import Actor, route_of
from gateway.store.change import Change
from gateway.store.overheard import KEPT_SECONDS, TIMER, Line, Overheard

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

ORIGIN = "overheard"

_LINE_TOKENS = 250
_SHOWN_CHARS = 8000
_LIMITS = (
    "Lines that do not mention you reach you only with a mention in the next hour, if at all. "
    "So for votes or answers, ask people to mention you."
)
_SHOWN = "overheard"
"""A session's setting: the lines that it has been shown, of those that are still kept."""


class Overhearing(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._kept = Overheard(self.store)
        self._deaf_rooms = self.store.table("not-overheard", Record)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("overhear", self._switch, ("owner", "member"), aside=True)]

    def timers(self) -> Mapping[str, TimerHandler]:
        return {TIMER: self._kept.expire}

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        if turn.session.in_room:
            yield Ability(advice=_LIMITS)

    async def overhear(self, tenant: Tenant, message: InboundMessage) -> bool:
        people, address = self.gateway.people, message.address
        actor = await people.admit(
            tenant, f"{address.channel}:{message.sender.id}", message.sender.name
        )
        if actor is None or not await people.rooms.is_served(tenant, address):
            return False
        room = await self._room_of(tenant, address)
        name = (await self.gateway.profiles.of(tenant, room)).assistant_name
        if not message.forwarded and calls_on(name, message.text):
            return True
        place = place_of(message)
        # There, a mention is shown its thread as the platform has it.
        is_read_anyway = self.gateway.bots.capabilities(tenant.name, place.channel).follow_ups
        if tenant.overhear and not (place.thread and is_read_anyway):
            line = self._line(tenant, actor, message)
            if line.text and line.at > time.time() - KEPT_SECONDS:
                change = self._deaf_rooms.require(Change(), tenant.name, room, present=False)
                await self.store.commit(self._kept.add(change, route_of(tenant.name, place), line))
        return False

    async def precede(self, turn: Turn) -> Sequence[Message]:
        tenant, first = turn.tenant, turn.entries[0]
        if first.private or not (first.message and tenant.overhear):
            return ()
        if not (kept := await self._kept.lines(route_of(tenant.name, place_of(first.message)))):
            return ()
        stored = {message.id for message in await turn.history.load()}
        if first.id in stored:  # A resumed turn has saved those that it was shown.
            return ()
        turn.set(_SHOWN, " ".join(map(_id_of, kept)))
        known = {
            *stored,
            *turn.claim.settings.get(_SHOWN, "").split(),
            *(e.id for e in turn.entries),
        }
        fresh = _latest([line for line in kept if known.isdisjoint([_id_of(line), line.reference])])
        if fresh:
            # Before the history has them, so that their authors' erasure always finds it.
            change = Change()
            for person in {line.person for line in fresh}:
                change.note_writer(tenant.name, person, turn.conversation)
            await self.store.commit(change)
        return [_as_message(line, turn.actor.person) for line in fresh]

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        """Before the history, which a mention could write them back into."""
        if not erasure.takes_belongings:
            return
        tenant, group = turn.tenant, erasure.who.group
        authors = tenant.keys_of(tenant.holder_of(erasure.owner)) if erasure.owner else ()
        routes = await (self._routes_in(tenant, group) if group else self._kept.routes(tenant.name))
        for route in routes:
            await self._kept.drop(
                route,
                lambda line: bool(group or line.person in authors) and erasure.takes(line.text),
            )

    async def export(self, subject: Subject) -> Mapping[str, object]:
        found = {}
        for route in await self._kept.routes(subject.tenant.name):
            if own := [e for e in await self._kept.lines(route) if e.person in subject.names]:
                found[tenant_and_name(route)[1]] = own
        return {"overheard": found}

    async def _switch(self, turn: Turn, words: str) -> None:
        tenant, room, wanted = turn.tenant, turn.session.room, words.strip().lower()
        if room is None or not tenant.overhear:
            turn.say("overhear_not_here" if tenant.overhear else "overhear_off_everywhere")
            return
        if wanted == "off":
            await self.store.commit(self._deaf_rooms.put(Change(), tenant.name, room, Record()))
            for route in await self._routes_in(tenant, room):
                await self._kept.drop(route, lambda line: True)
        elif wanted == "on":
            await self.store.commit(self._deaf_rooms.delete(Change(), tenant.name, room))
        is_off = await self._deaf_rooms.get(tenant.name, room) is not None
        turn.say("overhear_off" if is_off else "overhear_on")

    async def _room_of(self, tenant: Tenant, address: Address) -> SessionId:
        whole = Address(channel=address.channel, chat=address.chat)
        return await self.gateway.people.rooms.session(tenant, whole)

    async def _routes_in(self, tenant: Tenant, room: str) -> list[str]:
        """The room's own, and those of its topics."""
        found = []
        for route in await self._kept.routes(tenant.name):
            channel, _, chat = tenant_and_name(route)[1].partition(":")
            address = Address(channel=channel, chat=chat.partition("/")[0])
            if await self._room_of(tenant, address) == room:
                found.append(route)
        return found

    def _line(self, tenant: Tenant, actor: Actor, message: InboundMessage) -> Line:
        channel, now = message.address.channel, time.time()
        return Line(
            heard_at=now,
            at=min(message.sent_at or now, now),
            id=message.platform_id or message.id,
            reference=reference(tenant.name, channel, message.id),
            person=actor.person,
            name=one_line(actor.name) or message.sender.id,
            text=shorten(self.gateway.masker.mask(words_of(message)), _LINE_TOKENS),
            is_borrowed=message.forwarded or bool(message.quoted),
        )


def _id_of(line: Line) -> str:
    """In a history."""
    return reference(ORIGIN, line.reference)


def _latest(lines: list[Line]) -> list[Line]:
    while sum(len(line.text) for line in lines) > _SHOWN_CHARS:
        lines = lines[1:]
    return lines


def _as_message(line: Line, asker: str) -> Message:
    """Each has a message of its own, which can be erased with its author."""
    content = f"[Said earlier, not to you] {line.name}: {' '.join(line.text.split())}"
    message = Message(id=_id_of(line), role="user", origin=ORIGIN, content=content)
    if line.person == asker and not line.is_borrowed:
        return signed(message, asker)
    return marked(credited(message, line.person))
