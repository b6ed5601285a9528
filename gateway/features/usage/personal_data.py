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


async def usage_of(gateway: "Gateway", tenant: Tenant, person: str) -> list[dict[str, object]]:
    """By day and purpose. Models and money are between the operator and the tenant."""
    rows = await _rows(gateway, tenant, person, ["day", "person", "purpose"])
    return [row.model_dump(exclude={"model", "usd", "charged_usd", "saved_usd"}) for row in rows]


async def anonymise(gateway: "Gateway", tenant: Tenant, person: str) -> None:
    """Take their name off their usage. The tenant's totals and what caps have counted stay."""
    by: list[By] = ["day", "person", "model", "purpose"]
    rows = await _rows(gateway, tenant, person, by) if person != ERASED else []
    labels = (Labels(row.tenant, row.day, person, row.model, row.purpose) for row in rows)
    await gateway.models.spending.sheets.rename(labels, ERASED)


async def _rows(gateway: "Gateway", tenant: Tenant, person: str, by: list[By]) -> list[Row]:
    return await usage(gateway, [tenant.name], by, since=date.min, person=person)
