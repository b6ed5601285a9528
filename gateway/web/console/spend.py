"""What the models cost: a chart and tables for a period, and the same as CSV."""

import asyncio
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import cast, get_args

from aiohttp import web

from gateway.core.budget.accounts import today
from gateway.features.usage import reports
from gateway.store.usage import NANO
from gateway.store.usage_files import UnreadablePage
from gateway.web.console.chart import stacked
from gateway.web.console.responses import Trouble
from gateway.web.console.visit import Visit

_USUAL_DAYS = 30
_MONTHS_OFFERED = 13
_TENANTS_A_PAGE = 25
_ROWS_SHOWN = 15
_LINES_RANKED = 30_000
"""With more, people are ranked only on request."""
_UNREADABLE = "A record of who used what cannot be read. `pulsegate usage --by person` says why."


@dataclass(frozen=True, slots=True)
class Period:
    first: date
    last: date
    month: str
    """Empty for the latest days."""


async def charted(visit: Visit) -> web.Response:
    period, now = _period(visit), _today(visit)

    gateway, tenants, is_client = visit.gateway, await _tenants(visit), visit.is_client
    found = await reports.cells(gateway, tenants, period.first, period.last, for_client=is_client)
    totals = _dearest_first(await reports.summed(found))
    page = visit.paged(totals, _TENANTS_A_PAGE)
    unit = visit.request.query.get("unit") or ("usd" if any(r.usd for r in totals) else "tokens")
    series = {name: visit.config.name_of(name) for name in tenants}
    points = (
        (
            labels.day,
            labels.model if visit.scope else series[labels.tenant],
            counts.nano_usd / NANO if unit == "usd" else counts.amount("tokens"),
        )
        for labels, counts in found
    )
    kinds: tuple[reports.By, ...] = ("model", "purpose") if visit.scope else ()
    tables = {by: _dearest_first(await reports.summed(found, [by])) for by in kinds}
    more = {by: len(rows[_ROWS_SHOWN:]) for by, rows in tables.items()}
    people, is_unreadable = None, False
    try:
        people = await _people(visit, period) if visit.scope else None
    except UnreadablePage:
        is_unreadable = True
    if people:
        tables["person"], more["person"] = _dearest_first(people[0]), people[1]
        await visit.meet((row.tenant, row.person) for row in tables["person"])
    months = [now.replace(day=1)]
    while len(months) < _MONTHS_OFFERED:
        months.append((months[-1] - timedelta(1)).replace(day=1))
    return await visit.show(
        "spend",
        period=period,
        months=months,
        page=page,
        unit=unit,
        totals=totals,
        charged=any(row.charged_usd != row.usd for row in totals),
        chart=await asyncio.to_thread(stacked, points, period.first, period.last),
        tables=tables or {"tenant": page.rows},
        more=more,
        unreadable=is_unreadable and _UNREADABLE,
        shown=_ROWS_SHOWN if visit.scope else _TENANTS_A_PAGE,
        caps=await reports.standings(gateway, tenants, for_client=is_client) if visit.scope else [],
    )


async def as_csv(visit: Visit) -> web.Response:
    period, asked = _period(visit), visit.request.query.getall("by", [])
    if not set(asked) <= set(known := get_args(reports.By)):
        raise Trouble(400, "Spend cannot be grouped so", f"`by` takes {', '.join(known)}.")
    by = cast("list[reports.By]", list(dict.fromkeys(asked)))
    try:
        rows = await reports.usage(
            visit.gateway,
            await _tenants(visit),
            by,
            since=period.first,
            until=period.last,
            for_client=visit.is_client,
        )
    except UnreadablePage:
        raise Trouble(503, "Spend cannot be grouped by person", _UNREADABLE) from None
    charged = not visit.is_client and reports.has_markup(visit.config, rows)
    text = reports.to_csv(map(visit.config.named, rows), by, charged=charged)
    name = f"spend-{period.first}-to-{period.last}.csv"
    return web.Response(
        # Without the byte-order mark, Excel misreads every name that is not ASCII.
        body=text.encode("utf-8-sig"),
        content_type="text/csv",
        charset="utf-8",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


async def _people(visit: Visit, period: Period) -> tuple[list[reports.Row], int] | None:
    return await reports.dearest_people(
        visit.gateway,
        visit.tenant.name,
        period.first,
        period.last,
        count=_ROWS_SHOWN,
        most_lines=math.inf if "rank" in visit.request.query else _LINES_RANKED,
        for_client=visit.is_client,
    )


async def _tenants(visit: Visit) -> list[str]:
    return visit.names if visit.scope else await reports.ever_served(visit.gateway)


def _period(visit: Visit) -> Period:
    if not (month := visit.request.query.get("month", "")):
        now = _today(visit)
        return Period(now - timedelta(_USUAL_DAYS - 1), now, "")
    try:
        first = date.fromisoformat(f"{month}-01")
        return Period(first, (first + timedelta(31)).replace(day=1) - timedelta(1), month)
    except (ValueError, OverflowError):
        raise Trouble(400, "That is not a month", "Write it as in `month=2030-03`.") from None


def _today(visit: Visit) -> date:
    """Where it is latest, so that no tenant's current day is left out."""
    days = (today(visit.config.tenants[name]) for name in visit.names)
    return max(days, default=datetime.now(UTC).date())


def _dearest_first(rows: list[reports.Row]) -> list[reports.Row]:
    return sorted(rows, key=lambda row: (-row.usd, -row.input_tokens - row.output_tokens))
