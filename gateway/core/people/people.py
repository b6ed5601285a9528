"""Who is let in, as whom, and where they can be reached."""

from collections.abc import Sequence

from agent.messages import Record
from channels.messages import Address
from gateway.config.people import BUILT_IN_OWNERS
from gateway.config.tenant import Tenant
from gateway.core.people.api_users import API, admit_api_user
from gateway.core.people.rooms import Rooms
from gateway.records import Actor, Entry, Role, Target
from gateway.store.change import Change
from gateway.store.idle_records import IdleRecords
from gateway.store.store import Store

TRIAL = "trial:"
"""Before a person's key, it names the guest as whom they try the bot."""


class Paired(Record):
    role: Role
    name: str = ""


class People:
    def __init__(self, store: Store) -> None:
        self.rooms = Rooms(store)
        self._store = store
        self.paired = store.table("paired", Paired)
        self.last_used = IdleRecords(store, "last-used", Target)

    async def admit(self, tenant: Tenant, sender: str, name: str = "") -> Actor | None:
        """The actor behind an id such as "telegram:1000", or None for a stranger or one blocked."""
        if sender in tenant.overlay.blocked:
            return None
        channel, _, own_id = sender.partition(":")
        if channel == API:
            return admit_api_user(tenant, sender)
        if (settings := tenant.channels.get(channel)) is None:
            return None
        person = tenant.key_of(sender)
        if listed := tenant.people.get(person):
            name = name or tenant.name_of(person)
            return Actor(person=person, role=listed.role, id=sender, name=name)
        if own_id in settings.allow:
            return Actor(person=person, role="member", id=sender, name=name)
        if paired := await self.paired.get(tenant.name, sender):
            return Actor(person=person, role=paired.role, id=sender, name=name)
        if "*" in settings.allow:
            return Actor(person=person, role="guest", id=sender, name=name)
        return None

    async def named(self, tenant: Tenant, person: str) -> Actor | None:
        """The actor for a person's key or id, or for the operator or the console."""
        if person in BUILT_IN_OWNERS:
            return Actor(person=person, role="owner", name=person)
        if person.startswith(TRIAL):
            return Actor(person=person, role="guest")
        if (holder := tenant.holder_of(person)) in tenant.overlay.blocked:
            return None
        if listed := tenant.people.get(holder):
            return Actor(person=holder, role=listed.role, name=tenant.name_of(holder))
        ids = tenant.ids_of(holder)
        return await self.admit(tenant, ids[0]) if ids else None

    async def readmit(self, tenant: Tenant, entry: Entry) -> Actor | None:
        """The entry's actor under the config as it is now."""
        was = entry.actor
        if not was.person:
            return was
        room = None if entry.private else entry.address
        if room and not await self.rooms.is_served(tenant, room):
            return None
        if not was.id:
            return await self.named(tenant, was.person)
        now = await self.admit(tenant, was.id, was.name)
        # An id that has passed to another person must not be answered from this one's history.
        if now is None or tenant.holder_of(was.person) != now.person:
            return None
        return was.model_copy(update={"role": now.role})

    def note_use(self, change: Change, tenant: str, actor: Actor, address: Address) -> None:
        self.last_used.put(
            change, tenant, actor.person, Target(address=address, recipient=actor.id)
        )

    async def put_away(self, tenant: Tenant, person: str) -> None:
        """Most people have one chat, which their id spells. Those in the config are few."""
        if person not in tenant.people:
            await self.last_used.put_away(tenant.name, person, _implied(person))

    async def last_chats(self, tenant: str, people: Sequence[str]) -> list[Address]:
        noted = await self.last_used.some(tenant, people)
        return [last.address for each in people if (last := noted.get(each) or _implied(each))]

    async def targets(self, tenant: Tenant, person: str) -> list[Target]:
        """A person's private chats: the last used first, then in the order of their ids."""
        person = tenant.holder_of(person)
        targets = {
            listed: Target(address=address, recipient=listed)
            for listed in tenant.ids_of(person)
            if (address := address_of(listed)).channel in tenant.channels
        }
        last = await self.last_used.get(tenant.name, person) or _implied(person)
        if last and targets.pop(last.recipient, None):
            return [last, *targets.values()]
        return list(targets.values())


def _implied(person: str) -> Target | None:
    """The private chat of someone whose key is an id."""
    return Target(address=address_of(person), recipient=person) if ":" in person else None


def address_of(name: str) -> Address:
    """The chat that an operator means by "telegram:1000" or "slack:C0123"."""
    channel, _, chat = name.partition(":")
    return Address(channel=channel, chat=chat)
