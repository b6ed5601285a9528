"""BM25 over FTS5's postings, with statistics from the searched scopes alone.

FTS5's own bm25() weighs a term by every row in the file. One tenant's text would then shape
another's ranking, and each search would cost as much as the whole index.
"""

import heapq
import json
import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from sqlite3 import Connection
from typing import NamedTuple

from agent.search.entries import Only, passing
from agent.search.term_tables import SCOPE_SHIFT, table_of, table_of_row
from agent.search.words import query_terms

K1, B = 1.2, 0.75
MAX_TERMS = 64
POSTINGS = 24_000
"""How many postings one search reads, shared among its terms."""
DATED_POSTINGS = 1_000_000
"""The newest are read first, and a search by date may want none of those."""
CANDIDATES = 200
MAX_RANGES = 8


class Scope(NamedTuple):
    number: int
    size: int
    length: int


def occupied(db: Connection, names: Sequence[str]) -> list[Scope]:
    """Smallest first, so that a large scope cannot use up a small one's share of postings."""
    rows = db.execute(
        "SELECT number, size, length FROM scopes"
        " WHERE name IN (SELECT value FROM json_each(?)) AND size > 0 ORDER BY size",
        (json.dumps(names),),
    )
    return [Scope(*row) for row in rows]


def search(
    db: Connection, query: str, names: Sequence[str], limit: int, only: Only | None = None
) -> dict[int, float]:
    """The best rows and their scores, best first. Of equals, the newer wins."""
    scopes = occupied(db, names)
    wanted = query_terms(query) if scopes else []
    if len(wanted) > MAX_TERMS:  # The question in a long message is at its start or its end.
        wanted = wanted[: MAX_TERMS // 2] + wanted[-MAX_TERMS // 2 :]
    if not wanted:
        return {}
    weights, rough = _weigh(
        db, wanted, scopes, DATED_POSTINGS if only and only.is_dated else POSTINGS
    )
    candidates = _candidates(db, rough, max(CANDIDATES, limit), only)
    usual_length = sum(scope.length for scope in scopes) / sum(scope.size for scope in scopes)
    scored = [
        (_bm25(text.split(), weights, usual_length), row)
        for table, rows in groupby(sorted(candidates), table_of_row)
        for row, text in db.execute(
            f"SELECT rowid, terms FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))",
            (json.dumps(list(rows)),),
        )
    ]
    return {row: score for score, row in heapq.nlargest(limit, scored)}


def _candidates(
    db: Connection, rough: dict[int, float], count: int, only: Only | None
) -> list[int]:
    """The best rows that pass. Most do, so few are looked up."""
    looked = count
    while True:
        best = [row for _, row in heapq.nlargest(looked, zip(rough.values(), rough, strict=True))]
        passed = passing(db, best, only) if only else best
        if len(passed) >= count or looked >= len(rough):
            return passed[:count]
        looked *= 8


def _weigh(
    db: Connection, wanted: list[str], scopes: list[Scope], postings: int
) -> tuple[dict[str, float], dict[int, float]]:
    """Each term's weight, and for each row the summed weight of the terms in it."""
    size = sum(scope.size for scope in scopes)
    weights: dict[str, float] = {}
    rough: dict[int, float] = {}
    share, cut_short = postings // len(wanted), False
    ranges = _ranges([scope.number for scope in scopes])
    for term in wanted:
        rows = _postings(db, [term], ranges, share)
        common = len(rows) == share
        cut_short |= common
        count = math.sqrt(share * size) if common else len(rows)  # Somewhere between the two.
        weight = weights[term] = math.log(1 + (size - count + 0.5) / (count + 0.5))
        for row in rows:
            rough[row] = rough.get(row, 0) + weight
    if cut_short:  # An old row that has every term must not be lost among newer ones.
        rough |= dict.fromkeys(_postings(db, wanted, ranges, CANDIDATES), sum(weights.values()))
    return weights, rough


def _ranges(numbers: list[int]) -> dict[int, bytes]:
    """For each range of scopes to read: its first number, and a 1 for each wanted scope in it."""
    if len(numbers) <= MAX_RANGES:
        return dict.fromkeys(numbers, b"\1")
    # One pass over each table is cheaper than this many seeks.
    by_table = (set(its) for _, its in groupby(sorted(numbers, reverse=True), table_of))
    return {min(its): bytes(n in its for n in range(min(its), max(its) + 1)) for its in by_table}


def _postings(db: Connection, terms: list[str], ranges: dict[int, bytes], limit: int) -> list[int]:
    """The newest rows that hold all of `terms`."""
    match = " ".join(f'"{term}"' for term in terms)  # A term holds only letters and digits.
    rows: list[int] = []
    for first, wanted in ranges.items():
        start, end = first << SCOPE_SHIFT, (first + len(wanted)) << SCOPE_SHIFT
        table = table_of(first)
        (found,) = db.execute(
            f"SELECT json_group_array(rowid) FROM (SELECT rowid FROM {table} WHERE {table} MATCH ?"
            f" AND rowid >= ? AND rowid < ? AND substr(?, (rowid >> {SCOPE_SHIFT}) - ?, 1) = x'01'"
            " ORDER BY rowid DESC LIMIT ?)",
            (match, start, end, wanted, first - 1, limit - len(rows)),
        ).fetchone()
        rows += json.loads(found)
    return rows


def _bm25(terms: list[str], weights: dict[str, float], usual_length: float) -> float:
    damping = K1 * (1 - B + B * len(terms) / usual_length)
    counts = Counter(filter(weights.__contains__, terms))
    return sum(weights[term] * n / (n + damping) for term, n in counts.items())
