"""What model calls used, and what calls under way have reserved. See lua/spend.lua.

A sheet is a hash of `Counts`, each without the zeros at its end.

    usage:<tenant>/people/<day>    a sheet by [person, model, purpose], until it is filed
    usage:<tenant>/days/<month>    a sheet by [day, model, purpose]
    usage:<tenant>/ever            a sheet by [model, purpose]
    usage:<tenant>/spent/<period>  a sheet by scope, which caps are held against
    holds:<tenant>                 reservations, by when they expire
    reserved:<tenant>              each reservation, and their sums by scope
    lapsed:<hold>                  what was charged for a reservation that expired
    awaited:<tenant>/<scope>       set while a call waits for a reservation there to end
    usage-writer:<id>              the last batch that a process wrote
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice
from operator import add
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from gateway.store.change import Change
from gateway.store.keys import key, milliseconds
from gateway.store.store import Store

KEPT_DAYS = 400
NANO = 10**9
"""Money is counted in whole billionths of a dollar, so that sums are exact."""

Span = Literal["daily", "monthly", "turn"]
Unit = Literal["usd", "tokens"]

_DAY = 86400
_SPENT_SECONDS = {"daily": 2 * _DAY, "monthly": 33 * _DAY, "turn": 3600}
_SHEETS_A_READ = 200


class Counts(NamedTuple):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    nano_usd: int = 0
    assumed_nano_usd: int = 0
    """What money caps count for the calls that have no price."""
    unpriced_calls: int = 0
    estimated_calls: int = 0
    markup_nano_usd: int = 0
    """What the tenant is charged on top of `nano_usd`, by its markup at the time."""
    saved_nano_usd: int = 0
    """By the provider's cache, less what writing to it cost."""
    saved_markup_nano_usd: int = 0

    @property
    def charged(self) -> "Counts":
        """As the tenant sees them."""
        return self._replace(
            nano_usd=self.nano_usd + self.markup_nano_usd,
            markup_nano_usd=0,
            saved_nano_usd=self.saved_nano_usd + self.saved_markup_nano_usd,
            saved_markup_nano_usd=0,
        )

    @classmethod
    def read(cls, stored: str) -> "Counts":
        return cls(*map(int, stored.split()))

    def plus(self, more: "Counts") -> "Counts":
        return Counts._make(map(add, self, more))

    def amount(self, unit: Unit) -> int:
        if unit == "usd":
            return self.nano_usd + self.assumed_nano_usd
        return self.input_tokens + self.output_tokens


_TAB_COLUMNS = Counts._fields.index("saved_nano_usd")
"""Everyone has a tab, and no cap is held against what was saved."""


class UsageAccount(NamedTuple):
    """What one scope, such as a person, spends in one day, month or turn."""

    tenant: str
    scope: str
    span: Span
    period: str


class Cap(NamedTuple):
    tab: UsageAccount
    unit: Unit
    limit: int


class Hold(NamedTuple):
    tenant: str
    id: str


class Labels(NamedTuple):
    tenant: str
    day: str = ""
    person: str = ""
    model: str = ""
    purpose: str = ""


Cell = tuple[Labels, Counts]


class Range(NamedTuple):
    """A tenant's days, from a first to a last."""

    tenant: str
    first: date
    last: date


@dataclass(frozen=True, slots=True)
class BilledCall:
    labels: Labels
    counts: Counts
    tabs: Sequence[UsageAccount]
    hold: Hold | None
    sharers: Sequence[UsageAccount] = ()
    """Those of `tabs` that may use only a person's share of each wider cap of their period."""


class Obstacle(NamedTuple):
    cap: Cap
    is_spent: bool
    """If not, the rest is only reserved."""
    is_share: bool = False
    """Only the caller's share of it is spent."""


class UsageSheets:
    def __init__(self, store: Store) -> None:
        self._client = store.client
        self._script = store.script("count", "spend")
        self.hold_seconds = 2 * store.leases.seconds

    async def reserve(
        self, worst: BilledCall, caps: Sequence[Cap], *, only_if_ample: bool = False
    ) -> Obstacle | None:
        """Hold the most that a call can use. If the hold expires, that is what it has used."""
        return await self._hold("reserve", worst, caps, only_if_ample=only_if_ample)

    async def extend(self, worst: BilledCall, caps: Sequence[Cap], used: Counts) -> Obstacle | None:
        """Raise a call's hold to its new worst case, unless what it has `used` no longer fits."""
        return await self._hold("extend", worst, caps, used=_amounts(used))

    async def begin(self, calls: Iterable[BilledCall]) -> None:
        """Hold calls that are under way, and that no cap covers."""
        begun = [{"hold": call.hold, "worst": _stated(call)} for call in calls]
        await self._script(action="begin", calls=begun, hold_ms=milliseconds(self.hold_seconds))

    async def withdraw(self, hold: Hold) -> None:
        """For a call that was never made."""
        await self._script(action="withdraw", hold=hold)

    async def renew(self, holds: Iterable[Hold]) -> None:
        lasting = milliseconds(self.hold_seconds)
        await self._script(action="renew", holds=list(holds), hold_ms=lasting)

    async def write(
        self, writer: str, batch: int, calls: Sequence[BilledCall], asked: Sequence[UsageAccount]
    ) -> list[Counts]:
        """Count the calls and end their holds, once however often this batch is sent.

        Return how the `asked` tabs then stand.
        """
        found = await self._script(
            action="write",
            writer=writer,
            batch=batch,
            calls=list(map(_stated, calls)),
            holds=_holds(calls),
            asked=[(_spent_key(tab), tab.scope) for tab in asked],
        )
        return [Counts.read(stored) for stored in found]

    @staticmethod
    def count(change: Change, writer: str, batch: int, calls: Sequence[BilledCall]) -> Change:
        """As `write`, in another change."""
        return change.step("count", writer, batch, list(map(_stated, calls)), _holds(calls))

    async def spent(self, tabs: Sequence[UsageAccount]) -> list[Counts]:
        asked = [(_spent_key(tab), tab.scope) for tab in tabs]
        return [Counts.read(stored) for stored in await self._script(action="read", asked=asked)]

    async def ever(self, tenants: Iterable[str]) -> list[Cell]:
        sheets = ((tenant, "ever") for tenant in tenants)
        return await self._read(sheets, lambda tenant, _, row: Labels(tenant, "", "", *row))

    async def by_day(self, ranges: Iterable[Range]) -> list[Cell]:
        """Nobody is named. `UsageLines` has who used what."""
        bounds = {tenant: (str(first), str(last)) for tenant, first, last in ranges}
        sheets = (
            (tenant, f"days/{month}")
            for tenant, (first, last) in bounds.items()
            for month in _months(first, last)
        )

        def labelled(tenant: str, sheet: str, row: list[str]) -> Labels | None:
            (first, last), (day, model, purpose) = bounds[tenant], row
            return Labels(tenant, day, "", model, purpose) if first <= day <= last else None

        return await self._read(sheets, labelled)

    async def _hold(
        self, action: str, worst: BilledCall, caps: Sequence[Cap], **more: Any
    ) -> Obstacle | None:
        sharer = {tab.period: tab.scope for tab in worst.sharers}
        found = await self._script(
            action=action,
            hold=worst.hold,
            hold_ms=milliseconds(self.hold_seconds),
            caps=[
                (_spent_key(tab), tab.scope, unit, limit, sharer.get(tab.period, ""))
                for tab, unit, limit in caps
            ],
            most=_amounts(worst.counts),
            worst=_stated(worst),
            **more,
        )
        return Obstacle(caps[found[0] - 1], *map(bool, found[1:])) if found else None

    async def _read(
        self,
        sheets: Iterable[tuple[str, str]],
        labelled: Callable[[str, str, list[str]], Labels | None],
    ) -> list[Cell]:
        """Rows with no labels are left out. A thread parses, so as not to hold up the turns."""

        def cells(some: list[tuple[str, str]], stored: list[dict[str, str]]) -> Iterator[Cell]:
            for (tenant, sheet), rows in zip(some, stored, strict=True):
                for field, counts in parsed(rows.items()):
                    if labels := labelled(tenant, sheet, field):
                        yield labels, counts

        left, found = iter(sheets), list[Cell]()
        while some := list(islice(left, _SHEETS_A_READ)):
            pipeline = self._client.pipeline(transaction=False)
            for sheet in some:
                pipeline.hgetall(sheet_key(*sheet))
            await asyncio.to_thread(found.extend, cells(some, await pipeline.execute()))
        return found


def parsed(lines: Collection[tuple[str, str]]) -> Iterator[tuple[list[str], Counts]]:
    """A sheet's fields and counts. All in two calls is several times as fast as one by one."""
    fields = from_json(f"[{','.join(field for field, _ in lines)}]")
    figures = from_json(f"[[{'],['.join(counts for _, counts in lines).replace(' ', ',')}]]")
    return ((field, Counts(*counts)) for field, counts in zip(fields, figures, strict=False))


def _amounts(counts: Counts) -> dict[Unit, int]:
    return {"usd": counts.amount("usd"), "tokens": counts.amount("tokens")}


def _holds(calls: Sequence[BilledCall]) -> list[Hold]:
    return [call.hold for call in calls if call.hold]


def _stated(call: BilledCall) -> tuple[Counts, list[tuple[str, str, int, int]]]:
    return call.counts, list(_cells(call))


def _cells(call: BilledCall) -> Iterator[tuple[str, str, int, int]]:
    """Each key and field that a call is added to, the key's seconds to live, and its columns."""
    tenant, day, person, model, purpose = call.labels
    kept = KEPT_DAYS * _DAY, len(Counts._fields)
    yield sheet_key(tenant, f"people/{day}"), field_of(person, model, purpose), *kept
    yield sheet_key(tenant, f"days/{day[:7]}"), field_of(day, model, purpose), *kept
    yield sheet_key(tenant, "ever"), field_of(model, purpose), *kept
    for tab in call.tabs:
        yield _spent_key(tab), tab.scope, _SPENT_SECONDS[tab.span], _TAB_COLUMNS


def _months(first: str, last: str) -> Iterator[str]:
    day = date.fromisoformat(first).replace(day=1)
    while str(day) <= last:
        yield str(day)[:7]
        day = (day + timedelta(31)).replace(day=1)


def sheet_key(tenant: str, sheet: str) -> str:
    return key("usage", f"{tenant}/{sheet}")


def _spent_key(tab: UsageAccount) -> str:
    return sheet_key(tab.tenant, f"spent/{tab.period}")


def field_of(*labels: str) -> str:
    return to_json(labels).decode()
