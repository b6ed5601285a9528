"""Histories, read from the end, in Redis and in the archive alike."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from agent.notes import CONTEXT
from agent.sessions import rows
from agent.sessions.ledger import LedgerError
from gateway.store.ledger import RedisLedger
from gateway.store.reports import LAST_ROWS, Tail
from gateway.web.console.visit import Visit

ROWS_A_PAGE = 100
TOLD = ("lint", CONTEXT)
"""The origins of what the model was told by nobody."""

_ROWS_A_SEARCH_STEP = 500
_ROWS_SEARCHED = 10_000


@dataclass(frozen=True, slots=True)
class Stretch:
    """Part of a history, oldest first."""

    start: int
    stop: int
    entries: list[rows.LedgerEntry]
    resets: list[float]
    """When the chat was started afresh."""
    since: float
    until: float
    """From the time of its first row to that of the next stretch's. The ends are open."""


NO_ROWS = Stretch(start=0, stop=0, entries=[], resets=[], since=-math.inf, until=math.inf)
"""For a page that has the whole transcript and nothing else."""


async def length_of(visit: Visit, session: str) -> int:
    return (await visit.store.reports.tails(visit.tenant.name, [session]))[session].length


async def last_rows(visit: Visit, session: str, tail: Tail) -> Sequence[str]:
    """An idle chat's are in a file. If that is damaged, the chat's own page says so."""
    if len(tail.rows) < min(tail.length, LAST_ROWS):
        with suppress(LedgerError):
            ledger = RedisLedger(visit.store, visit.tenant.name, session)
            return await ledger.read(max(tail.length - LAST_ROWS, 0))
    return tail.rows


async def stretch(visit: Visit, session: str, stop: int, size: int = ROWS_A_PAGE) -> Stretch:
    start = max(stop - size, 0)
    read = await RedisLedger(visit.store, visit.tenant.name, session).read(start, stop + 1)
    stored, beyond = read[: stop - start], read[stop - start :]
    return Stretch(
        start=start,
        stop=stop,
        entries=[entry for entry in rows.read_entries(stored, start) if not entry.repeated],
        resets=[s.at for s in map(rows.read_seal, stored) if s and s.cause == "reset"],
        since=_moment(stored[0]) if start else -math.inf,
        until=_moment(beyond[0]) if beyond else math.inf,
    )


async def between(visit: Visit, session: str, began: float, ended: float) -> list[rows.LedgerEntry]:
    """What was made between two times, if that is in the latest part of the history."""
    length = await length_of(visit, session)
    found: list[rows.LedgerEntry] = []
    for stop in range(length, max(length - _ROWS_SEARCHED, 0), -_ROWS_A_SEARCH_STEP):
        part = await stretch(visit, session, stop, _ROWS_A_SEARCH_STEP)
        found[:0] = [e for e in part.entries if began <= e.message.created_at <= ended]
        if part.entries and part.entries[0].message.created_at < began:
            break
    return found


def spoken(entries: Sequence[rows.LedgerEntry]) -> list[rows.LedgerEntry]:
    """Without what only the model was told, and the answers that a review sent back."""
    drafts = {
        draft.sequence
        for draft, review in pairwise(entries)
        if review.origin == "lint" and draft.origin == "model"
        if draft.message.finish_reason != "length"
    }
    return [e for e in entries if e.origin not in TOLD and e.sequence not in drafts]


def _moment(row: str) -> float:
    seal = rows.read_seal(row)
    return seal.at if seal else next(rows.read_entries([row])).message.created_at
