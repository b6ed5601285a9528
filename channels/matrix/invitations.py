"""Joins the rooms that someone welcome invites the bot to."""

import logging
import time
from contextlib import suppress

from pydantic import BaseModel

from channels.errors import RetryLater, Undeliverable
from channels.matrix.api import Api
from channels.matrix.memory import recall
from channels.matrix.rooms import MEMBER, Rooms
from channels.payloads import Json, Malformed, reading_event
from channels.protocol import Host

log = logging.getLogger(__name__)
UNWELCOME_KEPT = 100
PAUSE_SECONDS = 10
MOST_VISITS, VISIT_SECONDS = 30, 3600
"""Strangers' direct chats that the bot is in at once, and how long each is sure of its place."""

_ROOM_FIELDS = {"m.room.name": "name", "m.room.canonical_alias": "alias", "m.room.create": "type"}


class Invitation(BaseModel):
    inviter: str
    is_direct: bool
    shows_a_room: bool = False
    """Whoever invites can call anything direct."""


class Visit(BaseModel):
    stranger: str
    since: float


class Pending(BaseModel):
    """A sync tells of an invitation once, and its sender may be let in later."""

    rooms: dict[str, Invitation] = {}
    visits: dict[str, Visit] = {}
    """The chats that were joined only to give a pairing code, oldest first."""


class Invitations:
    def __init__(self, api: Api, host: Host, rooms: Rooms) -> None:
        self._api, self._host, self._rooms = api, host, rooms
        self._key = f"invitations:v1:{api.user}"

    async def load(self) -> None:
        self._pending, self._due = await recall(self._host, self._key, Pending), 0.0

    async def note(self, rooms: Json) -> None:
        pending = self._pending.rooms
        before = dict(pending)
        for room in (*rooms.get("join", {}), *rooms.get("leave", {})):
            pending.pop(room, None)
        for room, news in rooms.get("invite", {}).items():
            for event in (events := news["invite_state"]["events"]):
                with suppress(Malformed), reading_event():  # The inviter's server wrote these.
                    if (event["type"], event["state_key"]) == (MEMBER, self._api.user):
                        pending[room] = Invitation(
                            inviter=event["sender"],
                            is_direct=event["content"].get("is_direct") is True,
                            shows_a_room=any(map(_is_of_a_room, events)),
                        )
                        self._due = 0
        if pending != before:
            await self._save()

    async def accept(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + PAUSE_SECONDS
        before, unwelcome = self._pending.model_copy(deep=True), []
        for room, visit in before.visits.items():
            if await self._is_let_in(visit.stranger):
                del self._pending.visits[room]
        for room, each in before.rooms.items():
            if not (await self._is_let_in(each.inviter) or await self._begin_visit(room, each)):
                unwelcome.append(room)
            elif await self._join(room, each):
                del self._pending.rooms[room]
        for room in unwelcome[:-UNWELCOME_KEPT]:
            del self._pending.rooms[room]
        if self._pending != before:
            await self._save()

    async def reconsider(self, room: str) -> None:
        """Leave a stranger's chat that proves to be a room, or becomes one."""
        visit = self._pending.visits.get(room)
        if visit and not await self._is_let_in(visit.stranger):
            with suppress(Undeliverable):
                if (await self._rooms.get(room)).partner != visit.stranger:
                    await self._rooms.leave(room, visit.stranger)

    async def _is_let_in(self, person: str) -> bool:
        return await self._host.welcomes(person, private=False)

    async def _begin_visit(self, room: str, invitation: Invitation) -> bool:
        """Each stranger has one place at most, and takes the oldest if all are in use."""
        visits, stranger = self._pending.visits, invitation.inviter
        if invitation.shows_a_room or not invitation.is_direct:
            return False
        if not await self._host.welcomes(stranger, private=True):
            return False
        if room in visits:
            return visits[room].stranger == stranger
        taken = [each for each, visit in visits.items() if visit.stranger == stranger]
        if taken or len(visits) >= MOST_VISITS:
            oldest = next(iter(taken or visits))
            if time.time() - visits[oldest].since < VISIT_SECONDS:
                return False
            await self._rooms.leave(oldest, visits[oldest].stranger)
            del visits[oldest]
        visits[room] = Visit(stranger=stranger, since=time.time())
        await self._save()  # First, or a crash would leave the bot there for good.
        return True

    async def _join(self, room: str, invitation: Invitation) -> bool:
        """False to try again. One room's server must not hold up all other rooms."""
        try:
            await self._rooms.join(room, invitation.inviter, is_direct=invitation.is_direct)
        except (RetryLater, Undeliverable) as fault:
            log.warning("The Matrix room %s could not be joined: %s", room, fault)
            if isinstance(fault, RetryLater):  # A stranger's server may be slow on purpose.
                return room in self._pending.visits and fault.wait is None
        finally:
            self._host.heard()
        return True

    async def _save(self) -> None:
        await self._host.remember(self._key, self._pending.model_dump_json())


def _is_of_a_room(event: Json) -> bool:
    """Whether this part of an invitation shows a name, an address, a space or an open door."""
    content = event["content"]
    if event["type"] == "m.room.join_rules":
        return bool(content.get("join_rule") != "invite")
    return bool(content.get(_ROOM_FIELDS.get(event["type"])))
