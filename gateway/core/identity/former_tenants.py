"""Tenants that have left the config, and whose data is still here."""

from typing import TYPE_CHECKING

from gateway.config.memory import MemorySettings
from gateway.config.people import Person
from gateway.config.tenant import Tenant
from gateway.config.values import suggestion
from gateway.core.identity.matching import meant_by
from gateway.core.identity.moves import from_before_the_roster
from gateway.core.identity.people import naming_of
from gateway.problem import OperatorError
from gateway.store.roster import KnownTenant

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def tenant_on_record(gateway: "Gateway", name: str) -> KnownTenant:
    """Whom an operator means, in the config or not."""
    roster, key = gateway.identities.roster, gateway.config.key_of(name)
    everyone = await roster.tenants()
    known = [each for each in everyone if each.state != "deleted"]
    if found := next((each for each in known if each.key == key), None) or meant_by(name, known):
        return found
    if found := await from_before_the_roster(gateway, name, everyone):
        return found
    fix = suggestion(name, [each.folder for each in known])
    raise OperatorError(f'There is no tenant "{name}", in the config or in the data. {fix}')


def stand_in(record: KnownTenant) -> Tenant:
    """Enough of a table to find and erase its people's data. It has no bot."""
    people = {
        each.name: Person.model_construct(ids=each.ids)
        for each in record.people or ()
        if each.standing == "listed"
    }
    memory = MemorySettings(store=record.memory_store) if record.memory_store else MemorySettings()
    tenant = Tenant.model_construct(name=record.folder, people=people, memory=memory)
    return tenant.with_keys(record.key, naming_of(tenant, record))
