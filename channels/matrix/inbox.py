"""Hands messages to the host in order, and keeps those whose key has not come.

A key travels apart from its message, and may be late. The sender's later messages wait with it
for a while. Then the sender is told, and it is still read if its key comes within a week.
"""

import math
import time
from collections.abc import Iterable
from contextlib import suppress

from pydantic import BaseModel

from channels.errors import RetryLater, Undeliverable
from channels.matrix.api import Api
from channels.matrix.events import Reader, is_said
from channels.matrix.keyring import ENCRYPTED, Keyring, alias
from channels.matrix.rooms import Room, Rooms
from channels.payloads import Json
from channels.protocol import Host

PATIENCE_SECONDS, KEPT_SECONDS = 15, 7 * 24 * 3600
OVERDUE_KEPT, ROOMS_KEPT = 500, 1000


class Waiting(BaseModel):
    """The event itself stays on the homeserver."""

    room: str
    sender: str
    """Their `alias`."""
    since: float
    is_overdue: bool = False
    """Its sender has been told, and nothing waits behind it any more."""
    session: str = ""
    """The key that an overdue one lacks."""


class Held(BaseModel):
    events: dict[str, Waiting] = {}


class Inbox:
    def __init__(
        self, api: Api, host: Host, keyring: Keyring, reader: Reader, rooms: Rooms
    ) -> None:
        self._api, self._host, self._keyring = api, host, keyring
        self._reader, self._rooms = reader, rooms
        self._key = f"held:v1:{api.user}"
        self._known: dict[str, Room] = {}

    async def load(self) -> None:
        """Another process may have listened meanwhile."""
        self._stored = await self._host.recall(self._key)
        self._held = Held.model_validate_json(self._stored or "{}").events
        self._known.clear()

    @property
    def patience(self) -> float:
        """Seconds until `retry` has something to do, even if no key comes."""
        began = min((e.since for e in self._held.values() if not e.is_overdue), default=math.inf)
        return max(0.1, began + PATIENCE_SECONDS - time.time())

    def forget_state(self, room: str) -> None:
        self._known.pop(room, None)

    async def take(self, room: str, events: list[Json]) -> None:
        before = dict(self._held)
        for event in filter(is_said, events):
            if event["sender"] == self._api.user or event["event_id"] in self._held:
                continue
            sender, event = alias(event["sender"]), await self._keyring.decrypt(room, event)
            is_behind = any(
                (each.room, each.sender, each.is_overdue) == (room, sender, False)
                for each in self._held.values()
            )
            if is_behind or event["type"] == ENCRYPTED:
                self._held[event["event_id"]] = Waiting(room=room, sender=sender, since=time.time())
            else:
                await self._pass_on(room, event)
        await self._save(before)

    async def retry(self, keyed: Iterable[str]) -> None:
        """`keyed` are those who have just sent keys."""
        before, blocked, now = dict(self._held), set(), time.time()
        hopeful = set(map(alias, keyed))
        for event_id, each in before.items():
            line = each.room, each.sender
            if line in blocked or (each.is_overdue and each.sender not in hopeful):
                continue
            event = await self._reader.fetch(each.room, event_id)
            if event is None or event["type"] != ENCRYPTED:
                with suppress(Undeliverable):  # The bot has been shut out of the room since.
                    await self._pass_on(each.room, event or {})
                del self._held[event_id]
            elif not each.is_overdue and 0 <= now - each.since < PATIENCE_SECONDS:
                blocked.add(line)
            elif not each.is_overdue:
                self._held[event_id] = await self._report(each, event)
            self._host.heard()
        overdue = [event_id for event_id, each in self._held.items() if each.is_overdue]
        for at, event_id in enumerate(reversed(overdue)):
            if at >= OVERDUE_KEPT or now - self._held[event_id].since > KEPT_SECONDS:
                del self._held[event_id]
        await self._save(before)

    async def _report(self, waiting: Waiting, event: Json) -> Waiting:
        """In a group it may not have been for the bot, which so speaks up once for each key."""
        session = f"{event['content'].get('session_id')!s:.64}"
        is_news = all(each.session != session for each in self._held.values())
        with suppress(Undeliverable):
            if message := await self._reader.message(await self._room(waiting.room), event):
                facts = {"id": f"{message.id} locked", "addressed": message.addressed or is_news}
                await self._host.accept(message.model_copy(update=facts))
        return waiting.model_copy(update={"session": session, "is_overdue": True})

    async def _pass_on(self, room: str, event: Json) -> None:
        if not is_said(event) or await self._keyring.is_replay(event):
            return
        if message := await self._reader.message(await self._room(room), event):
            await self._host.accept(message)
            await self._keyring.mark_read(event)

    async def _room(self, room: str) -> Room:
        if room not in self._known:
            self._known[room] = await self._rooms.get(room)
        if len(self._known) > ROOMS_KEPT:
            del self._known[next(iter(self._known))]
        return self._known[room]

    async def _save(self, before: dict[str, Waiting]) -> None:
        if self._held != before:
            stored = Held(events=self._held).model_dump_json()
            if not await self._host.swap(self._key, self._stored, stored):
                raise RetryLater("another process has taken over the listening")
            self._stored = stored
