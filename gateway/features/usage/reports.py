"""Reads usage back, for the command line, the console and Prometheus.

With `for_client`, dollars are what the tenant is charged, and nothing shows the cost.
"""

import asyncio
import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from agent.messages import Record
from gateway.config.schema import Config
from gateway.core.budget.accounts import ANY_GUEST, Account, today, whose
from gateway.store.roster import Roster
from gateway.store.usage import KEPT_DAYS, NANO, Cell, Counts, Labels, Span, Unit, UsageSheets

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
    """One row for each tenant and each value of `by`, in order."""
    found = await cells(
        gateway, tenants, since, until, named="person" in by, person=person, for_client=for_client
    )
    return await summed(found, by)


async def cells(
    gateway: "Gateway",
    tenants: Iterable[str],
    since: date | None,
    until: date | None,
    *,
    named: bool = False,
    person: str | None = None,
    for_client: bool = False,
) -> list[Cell]:
    """By day, model and purpose, and if `named`, by person. With `person`, only theirs.

    Both days are included, and are the tenant's own. By default they span this month.
    """
    sheets = await _up_to_date(gateway)
    ranges = []
    for tenant in tenants:
        listed = gateway.config.tenants.get(tenant)
        now = today(listed) if listed else datetime.now(UTC).date()
        last = min(until or date.max, now + timedelta(2))
        first = since or min(last, now).replace(day=1)
        ranges.append((tenant, max(first, now - timedelta(KEPT_DAYS + 2)), last))
    if person is None:
        found = await (sheets.by_person(ranges) if named else sheets.by_day(ranges))
    else:
        found = await sheets.of_person(ranges, person)
    return _charged(found) if for_client else found


async def summed(found: Iterable[Cell], by: Sequence[By] = ()) -> list[Row]:
    names = ("tenant", *by)

    def rows() -> Iterator[Row]:
        groups: dict[object, list[Cell]] = defaultdict(list)
        group_of = attrgetter(*names)
        for cell in found:
            groups[group_of(cell[0])].append(cell)
        for its in sorted(groups.values(), key=lambda its: group_of(its[0][0])):
            labels, counts = zip(*its, strict=True)
            shared = {name: getattr(labels[0], name) for name in names}
            yield _row(shared, Counts(*map(sum, zip(*counts, strict=True))))

    return await asyncio.to_thread(list, rows())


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
