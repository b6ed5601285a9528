"""Who is in a room, and which room reaches a person privately."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass, field

from channels.errors import Undeliverable
from channels.matrix.api import Api
from channels.matrix.device import MEGOLM, Device
from channels.messages import Address
from channels.payloads import Json

MEMBER, ENCRYPTION = "m.room.member", "m.room.encryption"
PRESENT = ("join", "invite")
CHANGES_FOLLOWED = 20


@dataclass(frozen=True, kw_only=True)
class Room:
    id: str
    members: dict[str, Json] = field(default_factory=dict)
    """The latest event of each who is in it or invited, by id."""
    others: frozenset[str] = frozenset()
    """The same people, without the bot."""
    history: str = "shared"
    encryption: Json | None = None
    is_group: bool = True
    """By its name or its rules, however few are in it."""

    @classmethod
    def of(cls, room: str, state: list[Json], me: str) -> "Room":
        events = {e["state_key"]: e for e in state if e["type"] == MEMBER}
        members = {user: e for user, e in events.items() if e["content"]["membership"] in PRESENT}
        rules = {e["type"]: e["content"] for e in state if not e["state_key"]}
        history = rules.get("m.room.history_visibility", {}).get("history_visibility", "shared")
        is_open = rules.get("m.room.join_rules", {}).get("join_rule", "invite") != "invite"
        # A room with a name is a group that others have yet to join, unless it began as direct.
        is_named = rules.get("m.room.name", {}).get("name")
        began_direct = content_before(events.get(me, {})).get("is_direct")
        return cls(
            id=room,
            members=members,
            others=frozenset(members) - {me},
            history=history,
            encryption=rules.get(ENCRYPTION),
            is_group=bool(
                is_open or history == "world_readable" or (is_named and not began_direct)
            ),
        )

    @property
    def partner(self) -> str:
        """In a direct chat, the one person besides the bot."""
        return min(self.others) if len(self.others) == 1 and not self.is_group else ""

    @property
    def reading(self) -> tuple[str, ...]:
        """The memberships that are shown what is written."""
        return ("join",) if self.history == "joined" else PRESENT

    @property
    def readers(self) -> list[str]:
        return [u for u, e in self.members.items() if e["content"]["membership"] in self.reading]

    def name_of(self, user: str) -> str:
        return str(self.members.get(user, {}).get("content", {}).get("displayname") or "")


def content_before(change: Json) -> Json:
    before: Json = change.get("unsigned", {}).get("prev_content", {})
    return before


class Rooms:
    def __init__(self, api: Api, device: Device) -> None:
        self._api, self._device = api, device
        self._directory = asyncio.Lock()

    async def get(self, room: str) -> Room:
        return Room.of(room, await self._api.state(room), self._api.user)

    async def behind(self, to: Address) -> Room:
        """As it is now. What is for one person never goes to a room that others have entered."""
        if to.chat.startswith("@"):
            return await self._direct(to.chat)
        if to.via:
            with suppress(Undeliverable):
                if (room := await self.get(to.chat)).partner == to.via:
                    return room
            return await self._direct(to.via)
        if await self._api.find("rooms", to.chat, "state", ENCRYPTION, "") is not None:
            return await self.get(to.chat)
        # A large room's members are not worth fetching for words that need no key.
        return Room(id=to.chat)

    async def was_private(self, room: Room, event: Json) -> bool:
        """When it was written. Someone may have been invited before the bot came to read it."""
        if room.is_group or event["sender"] not in room.others:
            return False
        for user in room.others - {event["sender"]}:
            if await self._arrival(room, user, PRESENT, event) <= event["origin_server_ts"]:
                return False
        return True

    async def shows(self, room: Room, event: Json, user: str) -> bool:
        """Whether they could read it themselves. Anyone can reply to what they cannot."""
        is_past_open = room.encryption is None and room.history in ("shared", "world_readable")
        if is_past_open or event["sender"] == user:
            return True
        return bool(
            await self._arrival(room, user, room.reading, event) <= event["origin_server_ts"]
        )

    async def join(self, room: str, inviter: str, *, is_direct: bool) -> None:
        if is_direct:
            async with self._directory:
                await self._list(inviter, room)
        await self._api.post("rooms", room, "join", body={})

    async def leave(self, room: str, person: str) -> None:
        async with self._directory:
            listed = await self._listed()
            if rest := [each for each in listed.pop(person, []) if each != room]:
                listed[person] = rest
            await self._api.put("user", self._api.user, "account_data", "m.direct", body=listed)
        with suppress(Undeliverable):
            await self._api.post("rooms", room, "leave", body={})

    async def _arrival(self, room: Room, user: str, present: tuple[str, ...], event: Json) -> float:
        """The date since which they are present, followed back no further than the event."""
        if (change := room.members.get(user)) is None:
            return math.inf
        for _ in range(CHANGES_FOLLOWED):  # A new name or picture replaces their event too.
            is_first = content_before(change).get("membership") not in present
            if is_first or change["origin_server_ts"] <= event["origin_server_ts"]:
                break
            try:
                earlier = change["unsigned"]["replaces_state"]
                change = await self._api.get("rooms", room.id, "event", earlier)
            except (KeyError, Undeliverable):
                return 0  # It is from before the bot's own time.
        return float(change["origin_server_ts"])

    async def _direct(self, person: str) -> Room:
        async with self._directory:
            for listed in reversed((await self._listed()).get(person, [])):
                with suppress(Undeliverable):
                    if (room := await self.get(listed)).partner == person:
                        return room
            rules = [{"type": ENCRYPTION, "state_key": "", "content": {"algorithm": MEGOLM}}]
            wish = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
            devices, _ = await self._device.peers([person])
            state = {"initial_state": rules if devices else []}
            created = (await self._api.post("createRoom", body=wish | state))["room_id"]
            await self._list(person, created)
        return await self.get(created)

    async def _listed(self) -> Json:
        return await self._api.find("user", self._api.user, "account_data", "m.direct") or {}

    async def _list(self, person: str, room: str) -> None:
        listed = await self._listed()
        if room not in (rooms := listed.setdefault(person, [])):
            rooms.append(room)
            await self._api.put("user", self._api.user, "account_data", "m.direct", body=listed)
