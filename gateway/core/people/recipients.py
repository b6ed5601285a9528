"""Whom an unasked letter is for."""

from gateway.config.tenant import Tenant
from gateway.core.people.people import People, address_of
from gateway.records import Target, session_name


async def owners_of(people: People, tenant: Tenant) -> list[str]:
    """Those in the file, and then those who were paired as owners."""
    paired = await people.paired.all(tenant.name)
    names = [name for name, each in paired.items() if each.role == "owner"]
    # The file has the last word on someone who was once paired.
    actors = [await people.named(tenant, name) for name in names]
    still = (actor.person for actor in actors if actor and actor.role == "owner")
    return list(dict.fromkeys([*tenant.owners, *still]))


async def chats_of(people: People, tenant: Tenant, name: str) -> list[Target]:
    """For one of the tenant's people, or for a chat such as "slack:C0123"."""
    if name in tenant.people:
        return await people.targets(tenant, name)
    return [Target(address=address_of(name))]


async def conversation_with(people: People, tenant: Tenant, name: str) -> str:
    """The session of one of the tenant's people, or of a chat."""
    if name in tenant.people or await is_a_person(people, tenant, name):
        return session_name("person", tenant.person_by_id.get(name, name))
    return await people.rooms.session(tenant, address_of(name))


async def is_a_person(people: People, tenant: Tenant, chat: str) -> bool:
    """`admit` cannot tell: where "*" is allowed, it takes a room's id for a guest's."""
    address = address_of(chat)
    return (
        chat in tenant.person_by_id
        or address.chat in tenant.channels[address.channel].allow
        or await people.paired.get(tenant.name, chat) is not None
    )
