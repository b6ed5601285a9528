"""Takes each event of the gateway, and each message of a catch-up, to the host."""

import asyncio
import logging

from channels.catch_up import KnownChats
from channels.discord import events, outgoing
from channels.discord.api import Api
from channels.discord.catch_up import DiscordCatchUp
from channels.discord.places import Places, room
from channels.errands import Errands
from channels.errors import NotStored
from channels.messages import Address, InboundMessage
from channels.payloads import Json, Malformed, reading_event
from channels.protocol import Host

log = logging.getLogger(__name__)

STORE_AGAIN_SECONDS = 0.5
SHOW_MESSAGE, LEAVE_MESSAGE = 4, 6
"""Ways to answer an interaction."""


class Receiver:
    def __init__(
        self, host: Host, api: Api, bot: str, places: Places, chats: KnownChats, errands: Errands
    ) -> None:
        self._host, self._api, self._bot = host, api, bot
        self._places, self._chats, self._errands = places, chats, errands
        self._has_menu = False
        self.catch_up = DiscordCatchUp(host, api, bot, places, self._take_listed)

    async def take(self, kind: str, event: Json) -> float | None:
        """Return once it is stored, with its date if it is a new message."""
        try:
            with reading_event():
                return await self._take(kind, event)
        except Malformed as fault:
            log.warning("Skipping a %s: %s", kind, fault)
            return None

    async def _take(self, kind: str, event: Json) -> float | None:
        match kind:
            case "MESSAGE_CREATE" | "MESSAGE_UPDATE" if event["author"]["id"] != self._bot:
                place = await self._places.of_event(event, event["author"]["id"])
                role = await self._role_in(event, event.get("guild_id", ""))
                if kind == "MESSAGE_CREATE":
                    return await self._store(events.read_message(event, place, self._bot, role))
                await self._store(events.read_edit(event, place, self._bot, role))
            case "INTERACTION_CREATE" if event["type"] in (events.COMMAND, events.PRESS):
                place = await self._places.of_event(event, events.user_of(event)["id"])
                await self._store(events.read_interaction(event, place))
                self._errands.start(self._confirm, event)
            case "GUILD_CREATE":
                for channel in (*event.get("channels", ()), *event.get("threads", ())):
                    self._places.learn(room(channel))
            case "THREAD_CREATE":
                self._places.learn(room(event))
            case "READY" | "RESUMED" if self._host.commands and not self._has_menu:
                self._errands.start(self._set_menu)
        return None

    async def _take_listed(self, message: Json, place: Address, guild: str) -> float | None:
        try:
            with reading_event():
                role = await self._role_in(message, guild)
                return await self._store(events.read_message(message, place, self._bot, role))
        except Malformed as fault:
            log.warning("Skipping a message in the history of %s: %s", place.key, fault)
            return None

    async def _role_in(self, message: Json, guild: str) -> str:
        return await self._places.own_role(guild) if guild and message.get("mention_roles") else ""

    async def _store(self, message: InboundMessage | None) -> float | None:
        """Waits for a store that is away, since hanging up for long would end the session."""
        if message is None or message.sender.is_self:
            return None
        while True:
            try:
                await self.catch_up.accept(message)
            except NotStored:
                await asyncio.sleep(STORE_AGAIN_SECONDS)
                continue
            if message.addressed:
                self._chats.know(message.address)
            return message.sent_at

    async def _confirm(self, interaction: Json) -> None:
        """The answer itself is an ordinary message, since an interaction lapses in 15 minutes."""
        response: Json = {"type": LEAVE_MESSAGE}
        if interaction["type"] == events.COMMAND:
            echo = {"content": f"/{interaction['data']['name']}", "flags": outgoing.EPHEMERAL}
            response = {"type": SHOW_MESSAGE, "data": echo | {"allowed_mentions": outgoing.NOBODY}}
        path = f"/interactions/{interaction['id']}/{interaction['token']}/callback"
        await self._api.call("POST", path, json=response)

    async def _set_menu(self) -> None:
        path = f"/applications/{(await self._api.application())['id']}/commands"
        await self._api.call("PUT", path, json=outgoing.menu(self._host))
        self._has_menu = True
