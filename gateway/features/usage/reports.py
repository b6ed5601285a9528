"""Reads usage back, for the command line, the console and Prometheus.

With `for_client`, dollars are what the tenant is charged, and nothing shows the cost.
"""

import asyncio
import csv
import heapq
import io
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from agent.messages import Record
from gateway.config.schema import Config
from gateway.core.budget.accounts import ANY_GUEST, Account, today, whose
from gateway.store.roster import Roster
from gateway.store.usage import (
    KEPT_DAYS,
    NANO,
    Cell,
    Counts,
    Labels,
    Range,
    Span,
    Unit,
    UsageSheets,
)
from gateway.store.usage_lines import UsageLines

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

By = Literal["day", "person", "model", "purpose"]


class Row(Record):
    """A label that the report is not grouped by is empty, as is the person of a heartbeat."""

    tenant: str
    day: str = ""
    person: str = ""
    model: str = ""
    purpose: str = ""
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    """The part of `input_tokens` that the provider read from its cache."""
    usd: float
    """Of the calls that have a price."""
    unpriced_calls: int
    estimated_calls: int
    cached_share: float
    """`cached_tokens` over `input_tokens`."""
    saved_usd: float
    """What the cache took off `usd`, less what writing to it added."""
    charged_usd: float
    """`usd` with the tenant's markup."""


FIGURES = tuple(name for name in Row.model_fields if name not in Labels._fields)


class Standing(Record):
    """How much of a cap is used, in dollars or tokens."""

    tenant: str
    scope: Literal["tenant", "guests"]
    span: Span
    unit: Unit
    used: float
    cap: float


async def ever_served(gateway: "Gateway") -> list[str]:
    """The config's tenants, then those that have left it, whose usage is still to be invoiced."""
    known = (each.key for each in await Roster(gateway.store).tenants())
    return list(dict.fromkeys([*gateway.config.tenants, *known]))


async def usage(
    gateway: "Gateway",
    tenants: Iterable[str],
    by: Sequence[By] = (),
    *,
    since: date | None = None,
    until: date | None = None,
    person: str | None = None,
    for_client: bool = False,
) -> list[Row]:
    """One row for each tenant and each value of `by`, in order.

    With `person`, only theirs. `by` must then have "person".
    """
    if "person" not in by:
        return await summed(await cells(gateway, tenants, since, until, for_client=for_client), by)
    lines, sums = UsageLines(gateway.store), _Sums(by)
    for span in await _ranges(gateway, tenants, since, until):
        if person is not None:
            sums.add(await lines.of_person(span, person))
            continue
        async for page in lines.pages(span):
            sums.add(page)
    return await asyncio.to_thread(sums.rows, for_client=for_client)


async def dearest_people(
    gateway: "Gateway",
    tenant: str,
    since: date,
    until: date,
    *,
    count: int,
    most_lines: float,
    for_client: bool = False,
) -> tuple[list[Row], int] | None:
    """So many, and the number of the others. None if it takes reading more than `most_lines`."""
    (span,) = await _ranges(gateway, [tenant], since, until)
    lines, sums = UsageLines(gateway.store), _Sums(["person"])
    if await lines.count(span) > most_lines:
        return None
    async for page in lines.pages(span):
        sums.add(page)
    others = await asyncio.to_thread(sums.keep_dearest, count, for_client=for_client)
    return sums.rows(for_client=for_client), others


async def cells(
    gateway: "Gateway",
    tenants: Iterable[str],
    since: date | None,
    until: date | None,
    *,
    for_client: bool = False,
) -> list[Cell]:
    """By day, model and purpose."""
    ranges = await _ranges(gateway, tenants, since, until)
    found = await gateway.models.spending.sheets.by_day(ranges)
    return _charged(found) if for_client else found


async def summed(found: Iterable[Cell], by: Sequence[By] = ()) -> list[Row]:
    def rows() -> list[Row]:
        (sums := _Sums(by)).add(found)
        return sums.rows()

    return await asyncio.to_thread(rows)


class _Sums:
    def __init__(self, by: Sequence[By]) -> None:
        self._names = ("tenant", *by)
        self._groups: dict[tuple[str, ...], Counts] = {}

    def add(self, found: Iterable[Cell]) -> None:
        places, groups = [Labels._fields.index(name) for name in self._names], self._groups
        for labels, counts in found:
            group = tuple([labels[place] for place in places])
            groups[group] = groups[group].plus(counts) if group in groups else counts

    def keep_dearest(self, count: int, *, for_client: bool) -> int:
        """Return how many groups that drops."""

        def cost(group: tuple[str, ...]) -> tuple[int, int]:
            its = groups[group]
            return its.nano_usd + for_client * its.markup_nano_usd, its.amount("tokens")

        groups = self._groups
        self._groups = {group: groups[group] for group in heapq.nlargest(count, groups, cost)}
        return len(groups) - len(self._groups)

    def rows(self, *, for_client: bool = False) -> list[Row]:
        return [
            _row(dict(zip(self._names, group, strict=True)), its.charged if for_client else its)
            for group, its in sorted(self._groups.items())
        ]


async def totals(
    gateway: "Gateway", tenants: Iterable[str], *, for_client: bool = False
) -> list[Row]:
    """By model and purpose, since the first call. They only grow, as Prometheus's counters must."""
    found = await (await _up_to_date(gateway)).ever(tenants)
    found = _charged(found) if for_client else found
    return [_row(labels._asdict(), counts) for labels, counts in found]


async def standings(
    gateway: "Gateway", tenants: Iterable[str], *, for_client: bool = False
) -> list[Standing]:
    """The caps of these tenants, and of their guests together."""
    sheets = await _up_to_date(gateway)
    accounts = (Account(gateway.config.tenants[name], ANY_GUEST) for name in tenants)
    caps = [
        cap
        for account in accounts
        for tab, its_caps in account.tabs(today(account.tenant)).items()
        for cap in its_caps
        if whose(tab) != "person"
    ]

    def shown(amount: int, tenant: str, unit: Unit) -> float:
        markup = gateway.config.tenants[tenant].billing.markup if for_client else 1
        return amount * markup / NANO if unit == "usd" else amount

    return [
        Standing(
            tenant=tab.tenant,
            scope=tab.scope,
            span=tab.span,
            unit=unit,
            used=shown(counts.amount(unit), tab.tenant, unit),
            cap=shown(limit, tab.tenant, unit),
        )
        for (tab, unit, limit), counts in zip(
            caps, await sheets.spent([cap.tab for cap in caps]), strict=True
        )
    ]


def has_markup(config: Config, rows: Iterable[Row]) -> bool:
    """Whether the operator's reports need the charge beside the cost."""
    is_set = any(tenant.billing.markup != 1 for tenant in config.tenants.values())
    return is_set or any(row.charged_usd != row.usd for row in rows)


def columns(by: Sequence[By], *, charged: bool = False) -> list[str]:
    figures = (name for name in FIGURES if charged or name != "charged_usd")
    return ["tenant", *dict.fromkeys(by), *figures]


def to_csv(rows: Iterable[Row], by: Sequence[By], *, charged: bool = False) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(names := columns(by, charged=charged))
    writer.writerows([_cell(getattr(row, name)) for name in names] for row in rows)
    return text.getvalue()


def _cell(value: str | float) -> str | int:
    if isinstance(value, str):
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return value if isinstance(value, int) else f"{value:.9f}"


async def _ranges(
    gateway: "Gateway", tenants: Iterable[str], since: date | None, until: date | None
) -> list[Range]:
    """Both days are included, and are the tenant's own. By default they span this month."""
    await _up_to_date(gateway)
    ranges = []
    for tenant in tenants:
        listed = gateway.config.tenants.get(tenant)
        now = today(listed) if listed else datetime.now(UTC).date()
        last = min(until or date.max, now + timedelta(2))
        first = since or min(last, now).replace(day=1)
        ranges.append(Range(tenant, max(first, now - timedelta(KEPT_DAYS + 2)), last))
    return ranges


async def _up_to_date(gateway: "Gateway") -> UsageSheets:
    spending = gateway.models.spending
    await spending.books.flush()
    return spending.sheets


def _charged(found: Iterable[Cell]) -> list[Cell]:
    return [(labels, counts.charged) for labels, counts in found]


def _row(labels: dict[str, str], counts: Counts) -> Row:
    derived = {
        "usd": counts.nano_usd / NANO,
        "charged_usd": (counts.nano_usd + counts.markup_nano_usd) / NANO,
        "cached_share": counts.cached_tokens / (counts.input_tokens or 1),
        "saved_usd": counts.saved_nano_usd / NANO,
    }
    return Row.model_validate(labels | counts._asdict() | derived)
