"""Follows the homeserver's stream. Its token moves only once all before it is stored."""

import json
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from channels.errors import BadCredentials, ChannelError, Undeliverable
from channels.matrix.api import Api
from channels.matrix.device import Device
from channels.matrix.encryption import Encryption
from channels.matrix.inbox import Inbox
from channels.matrix.invitations import Invitations
from channels.matrix.keyring import ENCRYPTED, Keyring
from channels.matrix.rooms import MEMBER, content_before
from channels.payloads import Json, Malformed, reading_event
from channels.protocol import Host

log = logging.getLogger(__name__)
PAGE_EVENTS, PAGES_TO_INVITATION = 100, 100
REPAIR_SECONDS = 3600

_NOTHING = {"not_types": ["*"]}
_ROOM = {"timeline": {"limit": 20}, "ephemeral": _NOTHING, "account_data": _NOTHING}
_FILTER = json.dumps({"presence": _NOTHING, "account_data": _NOTHING, "room": _ROOM})


class Sync:
    def __init__(
        self,
        api: Api,
        host: Host,
        device: Device,
        keyring: Keyring,
        encryption: Encryption,
        inbox: Inbox,
        invitations: Invitations,
    ) -> None:
        self._api, self._host, self._device = api, host, device
        self._keyring, self._encryption = keyring, encryption
        self._inbox, self._invitations = inbox, invitations
        self._began = time.time()
        self._repaired: dict[str, float] = {}

    async def run(self, longest_hold: float) -> None:
        try:
            await self._device.publish()
        except BadCredentials as fault:  # Rooms that are not encrypted still work.
            log.error("%s", fault)
        cursor = f"since:v1:{self._api.user}"
        since, hold = await self._host.recall(cursor), 0.0  # The first shows that we are connected.
        await self._inbox.load()
        await self._invitations.load()
        while True:
            sync = await self._api.sync(hold, filter=_FILTER, **({"since": since} if since else {}))
            await self._take(sync, since)
            if sync.get("rooms") or sync.get("to_device", {}).get("events"):
                # The next sync gives up the keys, and the messages that are waiting for theirs.
                await self._host.accept()
            if not since or sync.get("rooms"):
                await self._host.remember(cursor, sync["next_batch"])
            since = sync["next_batch"]
            await self._invitations.accept()
            self._host.heard()
            hold = min(longest_hold, self._inbox.patience)

    async def _take(self, sync: Json, since: str | None) -> None:
        keyed: set[str] = set()
        if self._device.keys:
            keyed = await self._take_keys(sync.get("to_device", {}).get("events", []))
            await self._device.restock(sync)
        rooms = sync.get("rooms", {})
        await self._invitations.note(rooms)
        for room, news in rooms.get("join", {}).items():
            if any("state_key" in event for event in _all_of(news)):
                self._inbox.forget_state(room)
                await self._invitations.reconsider(room)
        await self._inbox.retry(keyed)
        for room, news in rooms.get("join", {}).items():
            try:
                async for events in self._unseen(room, news, since):
                    await self._inbox.take(room, events)
                    self._host.heard()
            except Undeliverable as fault:
                log.warning("Skipping the Matrix room %s, as the bot is shut out: %s", room, fault)

    async def _take_keys(self, events: list[Json]) -> set[str]:
        """Return who sent some."""
        senders = set()
        for event in events:
            if event.get("type") == ENCRYPTED:
                senders.add(event["sender"])
                if not await self._keyring.take(event):
                    with suppress(Malformed, ChannelError), reading_event():
                        await self._repair(event["sender"], event["content"]["sender_key"])
        return senders

    async def _repair(self, user: str, identity: str) -> None:
        """Once an hour at most, or two devices could keep each other at it."""
        now = time.time()
        self._repaired = {k: at for k, at in self._repaired.items() if now - at < REPAIR_SECONDS}
        if identity not in self._repaired and await self._host.welcomes(user, private=False):
            self._repaired[identity] = now
            await self._encryption.start_afresh(user, identity)

    async def _unseen(self, room: str, news: Json, since: str | None) -> AsyncIterator[list[Json]]:
        """Oldest first. A sync holds only a room's latest events, and its past if it is new."""
        timeline = news.get("timeline", {})
        events = timeline.get("events", [])
        if since is None:  # The first start answers no backlog.
            yield [e for e in events if e["origin_server_ts"] / 1000 >= self._began]
        elif "join" in map(self._own_change, _all_of(news)):
            yield await self._since_invitation(room, timeline)
        else:
            token = since if timeline.get("limited") else None
            while token:
                page = await self._page(room, token, dir="f", to=timeline["prev_batch"])
                yield page["chunk"]
                token = page.get("end") if page.get("end") != token else None
            yield events

    async def _since_invitation(self, room: str, timeline: Json) -> list[Json]:
        """People write as soon as they have invited. With no invitation, since the bot joined."""
        events: list[Json] = timeline.get("events", [])
        token = timeline.get("limited") and timeline["prev_batch"]
        for _ in range(PAGES_TO_INVITATION):
            if not token or any(self._own_change(e) in ("invite", "leave") for e in events):
                break
            page = await self._page(room, token, dir="b")
            events, token = [*reversed(page["chunk"]), *events], page.get("end")
            self._host.heard()
        start, before = 0, ""
        for at, change in enumerate(map(self._own_change, events)):
            if change == "invite" or (change == "join" and before != "invite"):
                start = at
            before = change or before
        return events[start:]

    async def _page(self, room: str, token: str, **query: str) -> Json:
        query["from"] = token
        return await self._api.get("rooms", room, "messages", limit=PAGE_EVENTS, **query)

    def _own_change(self, event: Json) -> str:
        """The bot's new membership, if the event changes that and not merely its name."""
        if (event.get("type"), event.get("state_key")) != (MEMBER, self._api.user):
            return ""
        before = content_before(event).get("membership")
        return "" if (now := event["content"]["membership"]) == before else str(now)


def _all_of(news: Json) -> list[Json]:
    return [
        event for part in ("state", "timeline") for event in news.get(part, {}).get("events", [])
    ]
