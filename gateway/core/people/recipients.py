"""Whom an unasked letter is for."""

from dataclasses import dataclass

from channels.messages import Address
from gateway.config.tenant import Tenant
from gateway.core.people.people import People, address_of
from gateway.ids import SessionId
from gateway.records import NOBODY, Actor, Target


@dataclass(frozen=True, slots=True)
class Recipient:
    session: str
    """The conversation that a reply would be part of."""
    targets: list[Target]
    """In the order to try them."""
    actor: Actor = NOBODY


async def owners_of(people: People, tenant: Tenant) -> list[str]:
    """Those in the file, and then those who were paired as owners."""
    paired = await people.paired.all(tenant.name)
    names = [name for name, each in paired.items() if each.role == "owner"]
    # The file has the last word on someone who was once paired.
    actors = [await people.named(tenant, name) for name in names]
    still = (actor.person for actor in actors if actor and actor.role == "owner")
    return list(dict.fromkeys([*tenant.owners, *still]))


async def find_recipient(people: People, tenant: Tenant, name: str) -> Recipient | None:
    """Whom the config means by one of its people, or by a single chat such as "slack:C0123"."""
    if name in tenant.people:
        person = await find_person(people, tenant, name)
        return person if person and person.targets else None
    if await is_a_person(people, tenant, name):
        session = SessionId.of_person(tenant.person_by_id.get(name, name))
        return Recipient(session, [Target(address=address_of(name))])
    return await find_room(people, tenant, address_of(name))


async def find_person(people: People, tenant: Tenant, person: str) -> Recipient | None:
    """With all their private chats, which may be none. None for someone who is not let in."""
    if (actor := await people.named(tenant, person)) is None:
        return None
    return Recipient(actor.session, await people.targets(tenant, actor.person), actor)


async def find_room(people: People, tenant: Tenant, room: Address) -> Recipient:
    return Recipient(await people.rooms.session(tenant, room), [Target(address=room)])


async def is_a_person(people: People, tenant: Tenant, chat: str) -> bool:
    """`admit` cannot tell: where "*" is allowed, it takes a room's id for a guest's."""
    address = address_of(chat)
    return (
        chat in tenant.person_by_id
        or address.chat in tenant.channels[address.channel].allow
        or await people.paired.get(tenant.name, chat) is not None
    )
