"""Who is in a room, and which room reaches a person privately."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from channels.errors import Undeliverable
from channels.matrix.api import Api
from channels.matrix.device import MEGOLM
from channels.messages import Address
from channels.payloads import Json

MEMBER, ENCRYPTION = "m.room.member", "m.room.encryption"


@dataclass(frozen=True, kw_only=True)
class Room:
    id: str
    names: dict[str, str]
    """Of those who are in it or invited, by id."""
    readers: frozenset[str]
    encryption: Json | None
    partner: str
    """In a direct chat, the one person besides the bot."""

    @classmethod
    def of(cls, room: str, state: list[Json], me: str) -> "Room":
        members = {e["state_key"]: e["content"] for e in state if e["type"] == MEMBER}
        rules = {e["type"]: e["content"] for e in state if not e["state_key"]}
        present = {user for user, m in members.items() if m["membership"] in ("join", "invite")}
        history = rules.get("m.room.history_visibility", {}).get("history_visibility")
        is_open = rules.get("m.room.join_rules", {}).get("join_rule", "invite") != "invite"
        # A room with a name is a group that others have yet to join, unless it began as direct.
        own = next((e for e in state if (e["type"], e["state_key"]) == (MEMBER, me)), {})
        invited = own.get("unsigned", {}).get("prev_content", {})
        is_group = rules.get("m.room.name", {}).get("name") and not invited.get("is_direct")
        others = present - {me}
        is_direct = len(others) == 1 and not (is_group or is_open or history == "world_readable")
        return cls(
            id=room,
            names={user: str(members[user].get("displayname") or "") for user in present},
            readers=frozenset(
                u for u in present if history != "joined" or members[u]["membership"] == "join"
            ),
            encryption=rules.get(ENCRYPTION),
            partner=min(others) if is_direct else "",
        )


class Rooms:
    def __init__(self, api: Api, can_encrypt_for: Callable[[str], Awaitable[bool]]) -> None:
        self._api, self._can_encrypt_for = api, can_encrypt_for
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
        return Room(id=to.chat, names={}, readers=frozenset(), encryption=None, partner="")

    async def join(self, room: str, inviter: str, *, is_direct: bool) -> None:
        if is_direct:
            async with self._directory:
                await self._list(inviter, room)
        await self._api.post("rooms", room, "join", body={})

    async def _direct(self, person: str) -> Room:
        async with self._directory:
            for listed in reversed((await self._listed()).get(person, [])):
                with suppress(Undeliverable):
                    if (room := await self.get(listed)).partner == person:
                        return room
            rules = [{"type": ENCRYPTION, "state_key": "", "content": {"algorithm": MEGOLM}}]
            wish = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
            state = {"initial_state": rules if await self._can_encrypt_for(person) else []}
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
