"""Between Discord's channel ids and addresses.

To Discord a direct chat, a room and a thread are all channels. A direct chat's address is its
person's id, `via` its channel. A thread's has its room as `chat`, so that `rooms` covers it.
"""

from contextlib import suppress

from channels.discord.api import Api, Refused
from channels.messages import Address
from channels.payloads import Json
from channels.protocol import Host

THREADS = (10, 11, 12)
KEPT = 5000


def direct(person: str, channel: str) -> Address:
    return Address(channel="discord", chat=person, via=channel)


def room(channel: Json) -> Address:
    if channel.get("type") in THREADS:
        return Address(channel="discord", chat=channel["parent_id"], thread=channel["id"])
    return Address(channel="discord", chat=channel["id"])


def channel_in(address: Address) -> str:
    return address.thread or address.via or address.chat


class Places:
    def __init__(self, api: Api, host: Host, bot: str) -> None:
        self._api, self._host, self._bot = api, host, bot
        self._known: dict[str, Address] = {}
        """By a channel's id, or by a person's."""
        self._roles: dict[str, str] = {}

    def learn(self, address: Address) -> Address:
        self._known[address.thread or address.chat] = address
        if len(self._known) > KEPT:
            del self._known[next(iter(self._known))]
        return address

    async def of_event(self, event: Json, person: str) -> Address:
        channel = event["channel_id"]
        if not event.get("guild_id"):
            return self.learn(direct(person, channel))
        if known := self._known.get(channel):
            return known
        try:
            return self.learn(room(await self._api.get(f"/channels/{channel}")))
        except Refused:  # It is gone, or shut to the bot by now.
            return room({"id": channel})

    async def resolve(self, to: Address) -> Address:
        """A bare id may be a person's or a channel's, and only Discord can tell which."""
        if to.thread or to.via:
            return to
        if known := self._known.get(to.chat):
            return known
        if not to.chat.isdecimal():
            raise Refused(f"{to.chat!r} is not a Discord id", 400, None)
        if to.chat not in self._host.people:
            try:
                return self.learn(room(await self._api.get(f"/channels/{to.chat}")))
            except Refused as refusal:
                if refusal.status != 404:
                    raise
        opened = await self._api.call("POST", "/users/@me/channels", json={"recipient_id": to.chat})
        return self.learn(direct(to.chat, opened["id"]))

    async def own_role(self, guild: str) -> str:
        """A server gives a bot a role of the same name, which people often mention in its place."""
        if guild not in self._roles:
            with suppress(Refused):
                roles = await self._api.get(f"/guilds/{guild}/roles")
                own = (r["id"] for r in roles if r.get("tags", {}).get("bot_id") == self._bot)
                self._roles[guild] = next(own, "")
        return self._roles.get(guild, "")
