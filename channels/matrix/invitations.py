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


class Invitation(BaseModel):
    inviter: str
    is_direct: bool


class Pending(BaseModel):
    """A sync tells of an invitation once, and its sender may be let in later."""

    rooms: dict[str, Invitation] = {}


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
            for event in news["invite_state"]["events"]:
                with suppress(Malformed), reading_event():  # The inviter's server wrote these.
                    if (event["type"], event["state_key"]) == (MEMBER, self._api.user):
                        is_direct = event["content"].get("is_direct") is True
                        pending[room] = Invitation(inviter=event["sender"], is_direct=is_direct)
                        self._due = 0
        if pending != before:
            await self._save()

    async def accept(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + PAUSE_SECONDS
        settled, unwelcome = [], []
        for room, each in self._pending.rooms.items():
            if not await self._host.welcomes(each.inviter, private=each.is_direct):
                unwelcome.append(room)
            elif await self._join(room, each):
                settled.append(room)
        if done := settled + unwelcome[:-UNWELCOME_KEPT]:
            self._pending.rooms = {r: e for r, e in self._pending.rooms.items() if r not in done}
            await self._save()

    async def _join(self, room: str, invitation: Invitation) -> bool:
        """False to try again. One room's server must not hold up all other rooms."""
        try:
            await self._rooms.join(room, invitation.inviter, is_direct=invitation.is_direct)
        except (RetryLater, Undeliverable) as fault:
            log.warning("The Matrix room %s could not be joined: %s", room, fault)
            return isinstance(fault, Undeliverable)
        finally:
            self._host.heard()
        return True

    async def _save(self) -> None:
        await self._host.remember(self._key, self._pending.model_dump_json())
