"""A session lapses within minutes. What came after that is only in its channel's history."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from channels.catch_up import OVERLAP_SECONDS, CatchUp, patiently
from channels.discord.api import Api, Refused
from channels.discord.places import Places, channel_in, room
from channels.messages import Address
from channels.payloads import Json
from channels.protocol import Host

log = logging.getLogger(__name__)

EPOCH = 1_420_070_400
PAGE = 100
WITHOUT_MESSAGES = (4, 14, 15, 16)
"""Categories, directories and forums. A forum's posts are threads."""
MOST_OPENED = 50
"""Discord bars a bot that opens many direct chats at once."""


class DiscordCatchUp(CatchUp):
    def __init__(
        self,
        host: Host,
        api: Api,
        bot: str,
        places: Places,
        receive: Callable[[Json, Address, str], Awaitable[float | None]],
    ) -> None:
        """`receive` takes a message with its address and its server, and returns its date."""
        super().__init__(host, bot, None)
        self._api, self._places, self._receive = api, places, receive
        self._guilds: tuple[str, ...] = ()
        self._stored_until = 0.0

    async def read(self, guilds: tuple[str, ...], stored_until: float) -> None:
        self._guilds, self._stored_until = guilds, stored_until
        await self.list_once()

    async def take_since(self, since: int, now: float) -> float:
        latest = max(since, min(self._stored_until, now) - OVERLAP_SECONDS)
        after = int((latest - EPOCH) * 1000) << 22  # An id begins with its date.
        for channel, (place, guild) in (await self._chats(after)).items():
            last = after
            while page := await self._list(f"/channels/{channel}/messages", after=last, limit=PAGE):
                for message in sorted(page, key=lambda each: int(each["id"])):
                    last = int(message["id"])
                    if message["id"] not in self.taken:
                        latest = max(latest, await self._receive(message, place, guild) or 0)
                if len(page) < PAGE:
                    break
        return latest

    async def _chats(self, after: int) -> dict[str, tuple[Address, str]]:
        """Those that may hold something new, with their servers. Discord lists no direct chats."""
        found, listed, rooms = {}, set(), self._api.settings.rooms
        for guild in self._guilds:
            channels = await self._list(f"/guilds/{guild}/channels")
            for each in channels + await self._list(f"/guilds/{guild}/threads/active", "threads"):
                listed.add(each["id"])
                is_new = int(each.get("last_message_id") or after + 1) > after
                if is_new and each["type"] not in WITHOUT_MESSAGES:
                    found[each["id"]] = self._places.learn(room(each)), guild
        known = {chat.key: chat for chat in await self.host.chats()}
        silent = [p for p in sorted(self.host.people) if f"discord:{p}" not in known]
        for chat in (*known.values(), *(room({"id": person}) for person in silent[:MOST_OPENED])):
            if channel_in(chat) not in listed:
                with suppress(Refused):
                    place = await patiently(partial(self._places.resolve, chat))
                    found[channel_in(place)] = place, ""
                    if chat.key not in known:  # So the next catch-up opens those of others.
                        await self.host.note_chat(place)
        return {
            channel: (place, guild)
            for channel, (place, guild) in found.items()
            if place.via or rooms is None or place.chat in rooms
        }

    async def _list(self, path: str, key: str = "", **query: int) -> list[Json]:
        try:
            found = await patiently(partial(self._api.get, path, **query))
        except Refused as refusal:  # A channel that is shut to the bot holds up no other.
            log.info("%s cannot be caught up on: %s", path, refusal)
            return []
        return list(found[key] if key else found)
