"""What the index holds, and the tables that hold it. Each function runs in a transaction."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection

from pydantic import JsonValue

from agent.search import term_tables
from agent.search.term_tables import SCOPE_SHIFT
from agent.search.words import terms

VERSION = 2
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS scopes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,
    added INTEGER DEFAULT 0, size INTEGER DEFAULT 0, length INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS entries (
    row INTEGER PRIMARY KEY, scope TEXT NOT NULL, id TEXT NOT NULL, source TEXT, text TEXT,
    payload TEXT, length INTEGER, space TEXT DEFAULT '', uses INTEGER DEFAULT 0, kind TEXT,
    UNIQUE (scope, id));
CREATE INDEX IF NOT EXISTS by_source ON entries (scope, source);
CREATE INDEX IF NOT EXISTS by_kind ON entries (scope, kind) WHERE kind IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_space ON entries (space);
CREATE TABLE IF NOT EXISTS cursors (
    scope TEXT, source TEXT, cursor TEXT, PRIMARY KEY (scope, source)) WITHOUT ROWID;
{term_tables.SCHEMA}
"""

Key = tuple[str, str]
"""A scope and an id."""


@dataclass(frozen=True, kw_only=True, slots=True)
class IndexEntry:
    id: str
    """Unique within its scope."""
    scope: str
    """Who may find it. Compared whole, so put the tenant in it."""
    text: str
    source: str = ""
    """What it came from within the scope, such as a session or a file."""
    kind: str | None = None
    """A label that `latest` can pick by."""
    payload: Mapping[str, JsonValue] = field(default_factory=dict)
    uses: int = 0
    """Set by the index: how often `count_use` has named this entry."""


@dataclass(frozen=True, slots=True)
class Hit:
    entry: IndexEntry
    score: float
    """Relative to the best hit of the same search, which has 1."""


@dataclass(frozen=True, slots=True)
class Only:
    """Narrows a search, before it ranks."""

    kinds: Collection[str]
    """A kind may have a second word. One that is given without it takes all that begin so."""
    during: tuple[float, float] = (-math.inf, math.inf)
    """From, and before: of the `at` in an entry's payload."""

    @property
    def is_dated(self) -> bool:
        return any(map(math.isfinite, self.during))


_ONLY = (
    "json_extract(payload, '$.at') >= ? AND json_extract(payload, '$.at') < ? AND EXISTS"
    " (SELECT 1 FROM json_each(?) WHERE value = kind OR instr(kind, value || ' ') = 1)"
)


def storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def put(db: Connection, entries: Iterable[IndexEntry]) -> bool:
    """Add or replace. Return whether any older text was removed."""
    by_scope: dict[str, dict[str, IndexEntry]] = defaultdict(dict)
    for entry in entries:
        by_scope[entry.scope][entry.id] = entry
    return sum(_put_in(db, scope, batch) for scope, batch in by_scope.items()) > 0


def _put_in(db: Connection, scope: str, batch: dict[str, IndexEntry]) -> bool:
    for id_, text in db.execute(
        "SELECT id, text FROM entries WHERE scope = ? AND id IN (SELECT value FROM json_each(?))",
        (scope, json.dumps(list(batch))),
    ).fetchall():
        if text == batch[id_].text:  # It keeps its terms and its vector.
            same = batch.pop(id_)
            db.execute(
                "UPDATE entries SET source = ?, kind = ?, payload = ? WHERE scope = ? AND id = ?",
                (same.source, same.kind, json.dumps(dict(same.payload)), scope, id_),
            )
    removed = remove(db, scope, list(batch))
    db.execute(
        "INSERT INTO scopes (name) SELECT :name EXCEPT SELECT name FROM scopes WHERE name = :name",
        {"name": scope},
    )
    number, added = db.execute(
        "SELECT number, added FROM scopes WHERE name = ?", (scope,)
    ).fetchone()
    length, table = 0, term_tables.table_of(number)
    if not added:
        term_tables.create(db, table)
    for row, entry in enumerate(batch.values(), (number << SCOPE_SHIFT) + added):
        found, payload = terms(entry.text), json.dumps(dict(entry.payload))
        text = storable(entry.text)
        length += len(found)
        db.execute(f"INSERT INTO {table} (rowid, terms) VALUES (?, ?)", (row, " ".join(found)))
        db.execute(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, '', 0, ?)",
            (row, scope, entry.id, entry.source, text, payload, len(found), entry.kind),
        )
    db.execute(
        "UPDATE scopes SET added = added + :n, size = size + :n, length = length + :length"
        " WHERE name = :scope",
        {"n": len(batch), "length": length, "scope": scope},
    )
    return bool(removed)


def remove(db: Connection, scope: str, ids: Sequence[str]) -> int:
    gone = db.execute(
        "DELETE FROM entries WHERE scope = ? AND id IN (SELECT value FROM json_each(?))"
        " RETURNING row, length",
        (scope, json.dumps(ids)),
    ).fetchall()
    if gone:
        term_tables.remove(db, [row for row, _ in gone])
        db.execute(
            "UPDATE scopes SET size = size - ?, length = length - ? WHERE name = ?",
            (len(gone), sum(length for _, length in gone), scope),
        )
        db.execute("DELETE FROM scopes WHERE name = ? AND size = 0", (scope,))
    return len(gone)


def ids_in(db: Connection, scope: str, source: str | None) -> list[str]:
    if source is None:
        rows = db.execute("SELECT id FROM entries WHERE scope = ?", (scope,))
    else:
        rows = db.execute("SELECT id FROM entries WHERE scope = ? AND source = ?", (scope, source))
    return [id_ for (id_,) in rows]


def cursor_of(db: Connection, scope: str, source: str) -> str | None:
    query = "SELECT cursor FROM cursors WHERE scope = ? AND source = ?"
    row = db.execute(query, (scope, source)).fetchone()
    return row[0] if row else None


def load(db: Connection, rows: Iterable[int]) -> dict[int, IndexEntry]:
    found = db.execute(
        "SELECT row, scope, id, source, kind, text, payload, uses FROM entries"
        " WHERE row IN (SELECT value FROM json_each(?))",
        (json.dumps(list(rows)),),
    )
    return {
        row: IndexEntry(
            id=id_,
            scope=scope,
            source=source,
            kind=kind,
            text=text,
            payload=json.loads(payload),
            uses=uses,
        )
        for row, scope, id_, source, kind, text, payload, uses in found
    }


def latest(db: Connection, scope: str, limit: int, kind: str | None) -> list[IndexEntry]:
    chosen = (
        "entries WHERE scope = :scope AND kind = :kind"
        if kind
        else f"scopes JOIN entries ON row >= number << {SCOPE_SHIFT}"
        f" AND row < (number + 1) << {SCOPE_SHIFT} WHERE name = :scope"
    )
    rows = db.execute(
        f"SELECT row FROM {chosen} ORDER BY row DESC LIMIT :limit",
        {"scope": scope, "kind": kind, "limit": limit},
    )
    found = load(db, [row for (row,) in rows])
    return [found[row] for row in sorted(found, reverse=True)]


def passing(db: Connection, rows: Sequence[int], only: Only) -> list[int]:
    """Those of the rows that `only` takes, in the same order."""
    query = f"SELECT row FROM entries WHERE row IN (SELECT value FROM json_each(?)) AND {_ONLY}"
    found = db.execute(query, (json.dumps(rows), *only.during, json.dumps([*only.kinds])))
    passed = {row for (row,) in found}
    return [row for row in rows if row in passed]


def dated(db: Connection, scopes: Sequence[str], only: Only, limit: int) -> list[int]:
    """The rows that `only` takes, by their `at`, newest first."""
    found = db.execute(
        f"SELECT row FROM entries WHERE scope IN (SELECT value FROM json_each(?)) AND {_ONLY}"
        " ORDER BY json_extract(payload, '$.at') DESC, row LIMIT ?",
        (json.dumps(scopes), *only.during, json.dumps([*only.kinds]), limit),
    )
    return [row for (row,) in found]


def mark_unembedded(db: Connection, keys: Iterable[Key]) -> None:
    db.executemany("UPDATE entries SET space = '' WHERE scope = ? AND id = ?", keys)


def embedded_rows(db: Connection, keys: Iterable[Key], space: str) -> list[int]:
    """The rows of those entries that still exist and whose vector is up to date, in order."""
    query = "SELECT row FROM entries WHERE scope = ? AND id = ? AND space = ?"
    return [row for key in keys for (row,) in db.execute(query, (*key, space))]
