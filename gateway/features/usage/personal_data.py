"""One person's usage, to export or to erase."""

from datetime import date
from typing import TYPE_CHECKING

from gateway.config.tenant import Tenant
from gateway.features.usage.reports import By, usage
from gateway.store.usage_lines import UsageLines

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def usage_of(gateway: "Gateway", tenant: Tenant, person: str) -> list[dict[str, object]]:
    """By day and purpose. Models and money are between the operator and the tenant."""
    by: list[By] = ["day", "person", "purpose"]
    rows = await usage(gateway, [tenant.name], by, since=date.min, person=person)
    return [row.model_dump(exclude={"model", "usd", "charged_usd", "saved_usd"}) for row in rows]


async def anonymise(gateway: "Gateway", tenant: Tenant, person: str) -> None:
    """Take their name off their usage. The tenant's totals and what caps have counted stay."""
    await gateway.models.spending.books.flush()
    await UsageLines(gateway.store).anonymise(tenant.name, person)
