"""Who used what. A day's sheet moves from Redis to files once nothing more is added to it.

usage:<tenant>/filed    how many lines each part in `usage_files` has
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from agent.sessions.storage import segment
from gateway.store import keys
from gateway.store.change import EXPIRY, Change
from gateway.store.history_folders import tenant_folder, writing_in
from gateway.store.roster import Roster
from gateway.store.store import Store
from gateway.store.usage import (
    KEPT_DAYS,
    Cell,
    Counts,
    Labels,
    Range,
    UsageSheets,
    field_of,
    parsed,
    sheet_key,
)
from gateway.store.usage_files import FOLDER, Line, MissingPage, Part, UnreadablePage, UsageFiles

ERASED = "(erased)"
"""No person can have this name."""

_DAY = 86400
_SETTLED_SECONDS = _DAY + 600
"""For a day after a hold has lapsed, what it was charged may be taken back."""
_LINES_A_READ = 2000


class UsageLines:
    def __init__(self, store: Store) -> None:
        self._store, self._client, self._sheets = store, store.client, UsageSheets(store)
        self._script = store.script("count", "spend")

    async def count(self, span: Range) -> int:
        days = await self._busy_days(span)
        pipeline = self._client.pipeline(transaction=False)
        for day in days:
            pipeline.hlen(_sheet(span.tenant, day))
        filed = (part.lines for part in await self._parts(span.tenant) if part.day in days)
        return sum([*await pipeline.execute(), *filed])

    async def pages(self, span: Range) -> AsyncIterator[list[Cell]]:
        """Everyone's, a few at a time. Several may have the same labels."""
        tenant = span.tenant
        if not (days := await self._busy_days(span)):
            return
        parts, sheets = None, {}
        # Again if a sheet moved meanwhile, which would be missed or met twice.
        while parts != (parts := await self._parts(tenant)):
            sheets = {day: await self._read(tenant, day) for day in await self._held(tenant, days)}
        for day, sheet in sheets.items():
            lines = list(sheet.items())
            for first in range(0, len(lines), _LINES_A_READ):
                yield _cells(tenant, day, lines[first : first + _LINES_A_READ])
                await asyncio.sleep(0)
        files = await self._files(tenant)
        for part in (each for each in parts if each.day in days):
            for page in part.pages:
                yield _cells(tenant, part.day, await asyncio.to_thread(files.read, part, page))

    async def of_person(self, span: Range, person: str) -> list[Cell]:
        parts, held = None, []
        while parts != (parts := await self._parts(span.tenant)):
            held = await self._held_of(span, person)
        files = await self._files(span.tenant)

        def filed() -> list[Cell]:
            wanted = (part for part in parts if str(span.first) <= part.day <= str(span.last))
            pages = (_cells(span.tenant, p.day, files.of_person(p, person)) for p in wanted)
            return [cell for page in pages for cell in page]

        return held + await asyncio.to_thread(filed)

    async def anonymise(self, tenant: str, person: str) -> None:
        """Under the lock, or a sheet that is being filed could miss a line that moves in it."""
        if person == ERASED:
            return
        async with self._locked(tenant) as (files, parts):
            await self._anonymise_held(await self._held_of(_ever(tenant), person))
            for part in parts:
                with suppress(MissingPage):  # It names nobody.
                    await asyncio.to_thread(files.rename, part, person, ERASED)

    async def anonymise_all(self, tenant: str) -> None:
        """Before its folder is deleted. Each day's sheet is made anew from the day's totals."""
        span, sheets = _ever(tenant), defaultdict[str, dict[str, Counts]](dict)
        nobodys = defaultdict[Labels, Counts](Counts)
        with suppress(UnreadablePage):  # All then counts as someone's.
            for labels, counts in await self.of_person(span, ""):
                nobodys[labels] = nobodys[labels].plus(counts)
        for labels, counts in await self._sheets.by_day([span]):
            sheet, own = sheets[labels.day], nobodys[labels]
            sheet[field_of(*labels[2:])] = own
            sheet[field_of(ERASED, *labels[3:])] = counts.plus(Counts(*(-each for each in own)))
        change = Change().step("even_when_full").command("DEL", sheet_key(tenant, "filed"))
        for day, sheet in sheets.items():
            name = _sheet(tenant, day)
            change.command("UNLINK", name).set_timer(EXPIRY, name, _end_of(day))
            for field, counts in sheet.items():
                if counts.calls:
                    change.command("HSET", name, field, " ".join(map(str, counts)))
        await self._store.commit(change)

    async def tidy(self, tenant: str) -> float | None:
        """File the sheets that are settled, and drop the parts that are too old.

        Return when there will be more to do.
        """
        if await Roster(self._store).is_deleted(tenant):  # Its totals outlast its folder.
            return None
        has_passed, later = self._store.clock.has_passed, []
        for day in await self._held(tenant, await self._busy_days(_ever(tenant))):
            # Each call puts a sheet's expiry off, so that tells when the last was counted.
            if expiry := await self._client.zscore(keys.DUE, f"{EXPIRY} {_sheet(tenant, day)}"):
                settled = expiry / 1000 - KEPT_DAYS * _DAY + _SETTLED_SECONDS
                if not (has_passed(settled) and await self._file(tenant, day, int(expiry))):
                    later.append(settled)
        parts = await self._parts(tenant)
        if old := [part for part in parts if has_passed(_end_of(part.day))]:
            async with self._locked(tenant) as (files, listed):
                await self._client.hdel(sheet_key(tenant, "filed"), *(part.name for part in old))
                await asyncio.to_thread(files.keep_only, set(listed) - set(old))
        return min([*later, *(_end_of(p.day) for p in parts if p not in old)], default=None)

    async def _file(self, tenant: str, day: str, expiry: int) -> bool:
        """False if a call was counted meanwhile."""
        name = _sheet(tenant, day)
        async with self._locked(tenant) as (files, parts):
            sheet = await self._read(tenant, day)
            part = Part(f"{day}.{sum(each.day == day for each in parts)}", len(sheet))
            # The files are on disk before Redis lets go, so a crash here loses nothing.
            await asyncio.to_thread(files.add, part, sheet)
            due = ("ZSCORE", keys.DUE, f"{EXPIRY} {name}")
            change = Change().require("counted", due, equals=str(expiry))
            change.command("HSET", sheet_key(tenant, "filed"), *part).command("UNLINK", name)
            return await self._store.commit(change.clear_timer(EXPIRY, name))

    async def _anonymise_held(self, cells: Iterable[Cell]) -> None:
        moves = [
            (_sheet(tenant, day), field_of(person, *rest), field_of(ERASED, *rest))
            for (tenant, day, person, *rest), _ in cells
        ]
        await self._script(action="move", moves=moves)

    async def _held_of(self, span: Range, person: str) -> list[Cell]:
        """Each day's totals say which lines they may have, so nobody else's are read."""
        rows = [labels._replace(person=person) for labels, _ in await self._sheets.by_day([span])]
        pipeline = self._client.pipeline(transaction=False)
        for tenant, day, *labels in rows:
            pipeline.hget(_sheet(tenant, day), field_of(*labels))
        found = zip(rows, await pipeline.execute(), strict=True)
        return [(labels, Counts.read(stored)) for labels, stored in found if stored]

    async def _busy_days(self, span: Range) -> list[str]:
        return sorted({labels.day for labels, _ in await self._sheets.by_day([span])})

    async def _held(self, tenant: str, days: Sequence[str]) -> list[str]:
        """Those of the days that have a sheet in Redis."""
        pipeline = self._client.pipeline(transaction=False)
        for day in days:
            pipeline.exists(_sheet(tenant, day))
        return [day for day, held in zip(days, await pipeline.execute(), strict=True) if held]

    async def _read(self, tenant: str, day: str) -> dict[str, str]:
        sheet, cursor = dict[str, str](), None
        while cursor != 0:
            name = _sheet(tenant, day)
            cursor, lines = await self._client.hscan(name, cursor or 0, count=_LINES_A_READ)
            sheet |= lines
        return sheet

    async def _parts(self, tenant: str) -> list[Part]:
        listed = await self._client.hgetall(sheet_key(tenant, "filed"))
        return sorted(Part(segment(name), int(lines)) for name, lines in listed.items())

    async def _files(self, tenant: str) -> UsageFiles:
        return UsageFiles(await tenant_folder(self._store, tenant) / FOLDER)

    @asynccontextmanager
    async def _locked(self, tenant: str) -> AsyncIterator[tuple[UsageFiles, list[Part]]]:
        async with writing_in(self._store, tenant, lambda own: own / FOLDER) as folder:
            files, parts = UsageFiles(folder), await self._parts(tenant)
            await asyncio.to_thread(files.keep_only, parts)
            yield files, parts


def _cells(tenant: str, day: str, lines: Sequence[Line]) -> list[Cell]:
    return [(Labels(tenant, day, *labels), counts) for labels, counts in parsed(lines)]


def _sheet(tenant: str, day: str) -> str:
    return sheet_key(tenant, f"people/{day}")


def _ever(tenant: str) -> Range:
    today = datetime.now(UTC).date()
    return Range(tenant, today - timedelta(KEPT_DAYS + 2), today + timedelta(2))


def _end_of(day: str) -> float:
    """When its lines have been kept long enough."""
    return datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp() + (KEPT_DAYS + 1) * _DAY
