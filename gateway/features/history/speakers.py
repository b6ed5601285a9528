"""Who said what, and where. Learning, search and erasure all go by it."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent.messages import Message, Record
from agent.run import Identity
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.ids import SessionId
from gateway.records import Actor
from gateway.store.change import Change
from gateway.store.ledger import sessions_named

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

SEARCHED_SESSIONS = 100

_FROM = "from"


class RoomVisit(Record):
    at: float
    """When the person was last answered there."""


def signed(message: Message, person: str) -> Message:
    return message.model_copy(update={"details": (message.details or {}) | {_FROM: person}})


def speaker(message: Message) -> str:
    """The person who wrote it, or ""."""
    return str((message.details or {}).get(_FROM, "")) if message.role == "user" else ""


class Speakers(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._visits = self.store.table("visits", RoomVisit)

    async def last(self, tenant: Tenant, messages: Iterable[Message]) -> Actor | None:
        """Whom background work on these messages is charged to, if they are still let in."""
        person = next(filter(None, map(speaker, reversed(list(messages)))), None)
        return await self.gateway.people.named(tenant, person) if person else None

    async def rooms(self, tenant: str, person: str) -> dict[str, float]:
        """The sessions of rooms that the person has written in, and when last."""
        visits = await self._visits.all(f"{tenant}/{person}")
        return {session: visit.at for session, visit in visits.items()}

    def leave(self, change: Change, tenant: str, person: str, session: str) -> None:
        self._visits.delete(change, f"{tenant}/{person}", session)

    async def visible(self, who: Identity) -> dict[str, float | None]:
        """In a room, its threads. In private, the rooms that one wrote in, up to the last time."""
        if who.group:
            room = SessionId(who.group)
            found = await sessions_named(self.store, who.tenant, room.threads_prefix)
            threads = [each for each in found if each.is_chat]
            return dict.fromkeys([room, *threads[-SEARCHED_SESSIONS:]])
        # A session that is not the person's own may be answering somewhere else.
        if not who.person or who.session != SessionId.of_person(who.person):
            return {}
        rooms = await self.rooms(who.tenant, who.person)
        return dict(sorted(rooms.items(), key=lambda room: room[1])[-SEARCHED_SESSIONS:])

    def note_visit(self, turn: Turn) -> None:
        if not turn.entry.private and turn.actor.person:
            scope = f"{turn.tenant.name}/{turn.actor.person}"
            self._visits.put(turn.change, scope, turn.conversation, RoomVisit(at=time.time()))
