"""The chats that a tenant's bots take part in, for a channel that catches up on them."""

import time
from collections.abc import Collection

from agent.messages import Record
from channels.messages import Address
from gateway.core.people.people import People, address_of
from gateway.ids import SessionId
from gateway.store.change import Change
from gateway.store.store import Store

CONVERSATIONS_KEPT, THREADS_KEPT = 1000, 100

_SESSIONS_READ = 5000


class Noted(Record):
    chat: Address
    at: float


class Chats:
    def __init__(self, store: Store, people: People) -> None:
        self._store, self._people = store, people
        self._noted = store.table("chats", Noted)

    async def note(self, tenant: str, chat: Address) -> None:
        """A conversation is noted with its thread, which it outlasts."""
        change = Change()
        for each in {chat, _whole(chat)}:
            self._noted.put(change, tenant, each.key, Noted(chat=each, at=time.time()))
        await self._store.commit(change)

    async def latest(self, tenant: str, channel: str) -> list[Address]:
        """Those that are too old to be among them are forgotten."""
        noted = sorted((await self._noted.all(tenant)).values(), key=lambda each: -each.at)
        known: dict[str, Address] = {}
        for chat in [*(each.chat for each in noted), *await self._in_use(tenant)]:
            if chat.channel == channel:
                known.setdefault(chat.key, chat)
                known.setdefault(_whole(chat).key, _whole(chat))
        conversations = [chat for chat in known.values() if not chat.thread]
        threads = [chat for chat in known.values() if chat.thread]
        change = Change()
        for chat in (*conversations[CONVERSATIONS_KEPT:], *threads[THREADS_KEPT:]):
            self._noted.delete(change, tenant, chat.key)
        await self._store.commit(change)
        return conversations[:CONVERSATIONS_KEPT] + threads[:THREADS_KEPT]

    def drop_private(self, change: Change, tenant: str, ids: Collection[str]) -> None:
        """For a chat that has gone idle, which is still known as its person's last."""
        for own in ids:
            self._noted.delete(change, tenant, own)

    async def erase(self, change: Change, tenant: str, ids: Collection[str]) -> None:
        """The private chats of whoever has these ids."""
        for name, noted in (await self._noted.all(tenant)).items():
            if _whole(noted.chat).key in ids:
                self._noted.delete(change, tenant, name)

    async def _in_use(self, tenant: str) -> list[Address]:
        """What the store knows anyway, and so has from before any chat was noted."""
        latest = await self._store.reports.sessions(tenant, count=_SESSIONS_READ)
        chats = [each for each in map(SessionId, latest) if each.is_chat]
        private = await self._people.last_chats(tenant, [e.person for e in chats if e.person])
        rooms = (each for each in chats if each.in_room)
        return [*private, *map(_room, rooms)]


def _room(session: SessionId) -> Address:
    room, _, thread = session.key.partition("/")
    return address_of(room).model_copy(update={"thread": thread})


def _whole(chat: Address) -> Address:
    return chat.model_copy(update={"thread": ""})
