"""Which session a group chat has, even after the platform gives the group a new id."""

from channels.messages import Address, ChatMoved
from gateway.config.tenant import Tenant
from gateway.ids import SessionId
from gateway.store.change import Change
from gateway.store.store import Store


class Rooms:
    def __init__(self, store: Store) -> None:
        self._first_addresses = store.table("room-was", Address)

    async def first_address(self, tenant: Tenant, room: Address) -> Address:
        """The address that the room had before any move. Its session and `rooms` go by that."""
        return await self._first_addresses.get(tenant.name, room.key) or room

    async def session(self, tenant: Tenant, room: Address) -> SessionId:
        return SessionId.of_room((await self.first_address(tenant, room)).key)

    async def is_served(self, tenant: Tenant, room: Address) -> bool:
        if (settings := tenant.channels.get(room.channel)) is None:
            return False
        if settings.rooms is None or room.chat in settings.rooms:
            return True
        whole = Address(channel=room.channel, chat=room.chat)
        return (await self.first_address(tenant, whole)).chat in settings.rooms

    async def move(self, tenant: Tenant, moved: ChatMoved) -> Change:
        first = await self.first_address(tenant, moved.old)
        return self._first_addresses.put(Change(), tenant.name, moved.new.key, first)
