"""One person's usage, to export or to erase."""

from datetime import date
from typing import TYPE_CHECKING

from gateway.config.tenant import Tenant
from gateway.features.usage.reports import By, Row, usage
from gateway.store.usage import Labels

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

ERASED = "(erased)"
"""No person can have this name."""


async def usage_of(gateway: "Gateway", tenant: Tenant, person: str) -> list[Row]:
    """All that is kept, by day, model and purpose."""
    by: list[By] = ["day", "person", "model", "purpose"]
    return await usage(gateway, [tenant.name], by, since=date.min, person=person, for_client=True)


async def anonymise(gateway: "Gateway", tenant: Tenant, person: str) -> None:
    """Take their name off their usage. The tenant's totals and what caps have counted stay."""
    rows = await usage_of(gateway, tenant, person) if person != ERASED else []
    labels = (Labels(row.tenant, row.day, person, row.model, row.purpose) for row in rows)
    await gateway.models.spending.sheets.rename(labels, ERASED)
