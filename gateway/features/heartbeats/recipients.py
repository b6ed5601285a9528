"""Who hears from a heartbeat, and where."""

from collections.abc import Iterable
from dataclasses import replace

from gateway.config.tenant import Tenant
from gateway.core.people.people import People, address_of
from gateway.core.people.recipients import Recipient, find_person, find_room, is_a_person, owners_of
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.heartbeats.watch import Watch

Recipients = dict[str, Recipient]
"""By person, or by room."""


async def owners_to_tell(people: People, tenant: Tenant) -> Recipients:
    return await _reachable(people, tenant, await owners_of(people, tenant))


async def recipients_of(people: People, beat: TenantHeartbeat) -> Recipients:
    tenant, target = beat.tenant, beat.settings.target
    if target == "none":
        return {}
    if isinstance(beat, Watch):
        return await _its_person(people, beat)
    if not beat.settings.has_fixed_chat:
        names = beat.settings.to or (
            [beat.person] if beat.person else await owners_of(people, tenant)
        )
    elif await is_a_person(people, tenant, target):
        names = [target]
    else:
        return {target: await find_room(people, tenant, address_of(target))}
    recipients = await _reachable(people, tenant, names)
    for each in recipients.values():
        each.targets.sort(key=lambda chat: target not in (chat.address.channel, chat.recipient))
    return recipients


async def _its_person(people: People, watch: Watch) -> Recipients:
    """Someone with no chat app, such as the operator, is told where they asked."""
    if (to := await find_person(people, watch.tenant, watch.person)) is None:
        return {}
    targets = to.targets or [*filter(None, [watch.job.asked_in])]
    return {to.actor.person: replace(to, targets=targets)}


async def _reachable(people: People, tenant: Tenant, names: Iterable[str]) -> Recipients:
    """Never a guest."""
    found = [await find_person(people, tenant, name) for name in names]
    return {to.actor.person: to for to in found if to and to.targets and to.actor.role != "guest"}
