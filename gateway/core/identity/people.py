"""Brings the roster of one tenant's people in step with its table."""

from collections.abc import Awaitable, Callable

from gateway.config.people import Naming
from gateway.config.tenant import Tenant
from gateway.core.identity.matching import (
    Listed,
    fits,
    former_name,
    fresh_key,
    left_by,
    match,
    relist,
    retire,
)
from gateway.ids import reference
from gateway.store.roster import Known, KnownTenant

HasData = Callable[[str], Awaitable[bool]]


async def enrol(tenant: Tenant, record: KnownTenant, has_data: HasData) -> list[str]:
    """Return the names that have come back, and have none of what was stored under them."""
    listed = _listed(tenant)
    if record.people is None:
        record.people = [Known(key=each.name, **each._asdict()) for each in listed]
        return []
    known, came_back = record.people, []
    found = match(listed, known, are_people=True)
    for each in listed:
        if each.name not in found:
            came_back += [each.name] if await _namesakes(each.name, known, has_data) else []
            own = await _own_id_with_data(each, known, has_data)
            key = own or fresh_key(each, {other.key for other in known})
            found[each.name] = Known(key=key, name=each.name, is_keyed_by_id=bool(own))
            known.append(found[each.name])
    for each in listed:
        relist(found[each.name], each)
    for other in left_by(found, known):
        _set_aside(other, tenant, listed)
    _free_ids(known, tenant)
    return came_back


def naming_of(tenant: Tenant, record: KnownTenant) -> Naming:
    """For a table that `enrol` has seen."""
    known, listed = record.people or [], _listed(tenant)
    by_name = {each.name: each.key for each in known if each.standing == "listed"}
    unlisted = {each.ids[0]: each.key for each in known if each.standing == "unlisted"}
    heirs = {}
    for each in (each for each in known if each.standing == "gone"):
        if heir := _heir(each, tenant, listed):
            heirs[each.key] = by_name[heir.name]
        elif len(each.ids) == 1 and each.ids[0] in unlisted:
            heirs[each.key] = unlisted[each.ids[0]]
    names = {key: name for name, key in (by_name | unlisted).items()}
    formers = {each.key: former_name(each.key) for each in known}
    return Naming(tenant.name, by_name, unlisted, formers | names, heirs)


def _listed(tenant: Tenant) -> list[Listed]:
    tokens = {person: (reference(token),) for token, person in tenant.tokens()}
    return [Listed(name, each.ids, tokens.get(name, ())) for name, each in tenant.people.items()]


async def _namesakes(name: str, known: list[Known], has_data: HasData) -> list[Known]:
    """One who left before there was a roster joins it now, so that their key stays theirs."""
    if all(each.key != name for each in known) and await has_data(name):
        known.append(Known(key=name, name=name, standing="gone"))
    return [each for each in known if each.name == name]


async def _own_id_with_data(listed: Listed, known: list[Known], has_data: HasData) -> str:
    """A person of one id who is given a name is renamed, like anyone else."""
    others = {mark for each in known for mark in (each.key, *each.ids)}
    for own in listed.ids:
        if own not in others and await has_data(own):
            return own
    return ""


def _heir(record: Known, tenant: Tenant, listed: list[Listed]) -> Listed | None:
    """Whoever they would be, had that person no history of their own."""
    if not (record.ids or record.tokens):
        return None
    return next((each for each in listed if fits(each, record, tenant.people)), None)


def _set_aside(record: Known, tenant: Tenant, listed: list[Listed]) -> None:
    has_lost_id = any(own in tenant.person_by_id for own in record.ids)
    if _heir(record, tenant, listed):
        retire(record, "gone")
    elif record.standing == "unlisted" and not has_lost_id:
        return
    elif record.name in tenant.people:
        # For good: should that name go too, whoever has these ids by then is still another.
        retire(record, "displaced")
    elif record.standing == "listed" and len(record.ids) == 1:
        retire(record, "unlisted")
    elif record.standing != "displaced":
        retire(record, "gone")


def _free_ids(known: list[Known], tenant: Tenant) -> None:
    """An id that is the key of someone who no longer has it needs another, should it write."""
    served = {*tenant.person_by_id, *(k.ids[0] for k in known if k.standing == "unlisted")}
    for own in [each.key for each in known if each.is_keyed_by_id and each.key not in served]:
        key = fresh_key(Listed(own), {each.key for each in known})
        known.append(Known(key=key, name=own, ids=(own,), standing="unlisted"))
