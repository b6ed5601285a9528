"""Who hears from a heartbeat, and where."""

from dataclasses import dataclass

from gateway.config.tenant import Tenant
from gateway.core.people.people import People, address_of
from gateway.core.people.recipients import is_a_person, owners_of
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.records import Target


@dataclass(frozen=True, slots=True)
class Route:
    targets: list[Target]
    """Tried in order."""
    session: str
    """The conversation that a reply would be part of."""


Routes = dict[str, Route]
"""By person, or by room."""


async def to_owners(people: People, tenant: Tenant) -> Routes:
    routes: Routes = {}
    for name in await owners_of(people, tenant):
        routes |= await _to_person(people, tenant, name)
    return routes


async def to_recipients(people: People, beat: TenantHeartbeat) -> Routes:
    tenant, settings = beat.tenant, beat.settings
    routes: Routes = {}
    if settings.target == "none":
        return routes
    if settings.has_fixed_chat and not await is_a_person(people, tenant, settings.target):
        room = address_of(settings.target)
        session = await people.rooms.session(tenant, room)
        return {settings.target: Route([Target(address=room)], session)}
    if named := [settings.target] if settings.has_fixed_chat else settings.to:
        for name in named:
            routes |= await _to_person(people, tenant, name)
    elif beat.person:
        routes = await _to_person(people, tenant, beat.person)
    else:
        routes = await to_owners(people, tenant)
    for route in routes.values():
        route.targets.sort(key=lambda t: settings.target not in (t.address.channel, t.recipient))
    return routes


async def _to_person(people: People, tenant: Tenant, name: str) -> Routes:
    actor = await people.named(tenant, name)
    if actor is None or actor.role == "guest":
        return {}
    targets = await people.targets(tenant, actor.person)
    return {actor.person: Route(targets, actor.session)} if targets else {}
