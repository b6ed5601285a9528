"""The operator's word that two are the same. Nothing is merged, copied or deleted."""

from typing import TYPE_CHECKING

from gateway.config.tenant import Tenant
from gateway.config.values import suggestion
from gateway.core.identity.matching import former_name, meant_by, retire, spelt
from gateway.problem import OperatorError
from gateway.store.change import Change
from gateway.store.roster import Known, KnownTenant

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def move_tenant(gateway: "Gateway", old: str, new: Tenant) -> tuple[str, list[str]]:
    """Return what the tenant's data until now is called, and what is left to do for its people."""

    async def edit(known: list[KnownTenant], change: Change) -> None:
        kept = [each for each in known if not each.is_deleted]
        source = meant_by(old, kept) or await from_before_the_roster(gateway, old, known)
        if source is None:
            formers = [each.folder for each in kept if each.standing != "listed"]
            fix = suggestion(old, formers) if formers else ""
            raise OperatorError(f'No tenant "{old}" has left the config. {fix}'.strip())
        heir = next(each for each in known if each.key == new.name)
        _hand_over(source, heir)
        heir.name = former_name(heir.key)  # So that doing it twice undoes nothing.

    identities = gateway.identities
    await identities.settle(gateway.config.as_written, edit)
    return former_name(new.name), [*identities.take_notices()]


async def move_person(gateway: "Gateway", tenant: Tenant, old: str, new: str) -> str:
    """Return what `new` had until now is called, or "" if they had nothing."""
    old, new = spelt(old), spelt(new)
    key, roster = tenant.key_of(new), gateway.identities.roster
    if not (key in tenant.people or (":" in new and tenant.knows(new))):
        fix = suggestion(new, tenant.names) if tenant.people else ""
        raise OperatorError(
            f'"{new}" is neither one of {tenant.label}\'s people nor an id there. {fix}'
        )

    given_up = set[str]()

    async def edit(tenants: list[KnownTenant], change: Change) -> None:
        known = next(each.people for each in tenants if each.key == tenant.name)
        assert known is not None
        # What a move has set aside is meant only by its own name, so doing it twice undoes nothing.
        others = (k for k in known if tenant.holder_of(k.key) != key or former_name(k.key) == old)
        source = meant_by(old, others) or _record(known, tenant.key_of(old), old)
        # A rename has left the old name as their key.
        if key in (source.key, source.key or old):
            raise OperatorError(
                f"{new} has that already. `pulsegate people list` shows who has left."
            )
        if not await roster.has_data(tenant.name, source.key):
            raise OperatorError(f'{tenant.label} has nothing stored about "{old}".')
        if source not in known:
            known.append(source)
        if (heir := _record(known, key, new)) not in known:
            known.append(heir)
        await _move_pairing(gateway, change, tenant, source, heir)
        given_up.update(set(source.ids) - set(heir.ids))
        for earlier in (each for each in known if tenant.holder_of(each.key) == source.key):
            earlier.name, earlier.ids, earlier.tokens = heir.name, heir.ids, heir.tokens
        _hand_over(source, heir)

    had_data = await roster.has_data(tenant.name, key)
    await gateway.identities.settle(gateway.config.as_written, edit)
    await gateway.clients.drop_roles(tenant, given_up)
    return former_name(key) if had_data else ""


def _record(known: list[Known], key: str, written: str) -> Known:
    """The roster's, or a new one for a bare id or a name that left before the roster began."""
    is_id = ":" in written
    return next((each for each in known if each.key == key), None) or Known(
        key=key,
        name=written,
        ids=(written,) if is_id else (),
        standing="unlisted" if is_id else "gone",
        is_keyed_by_id=is_id,
    )


def _hand_over(source: Known, heir: Known) -> None:
    source.name, source.ids, source.tokens = heir.name, heir.ids, heir.tokens
    source.standing = heir.standing
    retire(heir, "gone")


async def _move_pairing(
    gateway: "Gateway", change: Change, tenant: Tenant, source: Known, heir: Known
) -> None:
    """A number that is given up may soon be a stranger's."""
    paired = gateway.people.paired
    for own in set(source.ids) - set(heir.ids):
        if pairing := await paired.get(tenant.name, own):
            paired.delete(change, tenant.name, own)
            if heir.standing == "unlisted":
                paired.put(change, tenant.name, heir.ids[0], pairing)


async def from_before_the_roster(
    gateway: "Gateway", name: str, known: list[KnownTenant]
) -> KnownTenant | None:
    is_unknown = all(each.key != name for each in known)
    if is_unknown and await gateway.identities.roster.is_used(name):
        known.append(KnownTenant(key=name, name=name, folder=name))
        return known[-1]
    return None
