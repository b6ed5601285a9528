"""The full-text tables. Only a merge of a whole one erases a word, so each serves a few scopes.

Later tables serve more, which keeps their number, and the size of each, near the square root of
the number of scopes. Each function runs in a transaction.
"""

import math
from sqlite3 import Connection

SCOPE_SHIFT = 32
"""A row's number starts with its scope's, so a scope is one range of every term's postings."""

SCHEMA = "CREATE TABLE IF NOT EXISTS unmerged (name TEXT PRIMARY KEY) WITHOUT ROWID"

_FIRST = "words"


def table_of(scope: int) -> str:
    number = math.isqrt(scope) // 2
    return f"{_FIRST}{number or ''}"


def table_of_row(row: int) -> str:
    return table_of(row >> SCOPE_SHIFT)


def create(db: Connection, table: str) -> None:
    db.execute(
        f"CREATE VIRTUAL TABLE IF NOT EXISTS {table}"
        " USING fts5(terms, tokenize = ascii, detail = none, columnsize = 0)"
    )


def remove(db: Connection, rows: list[int]) -> None:
    """Of one scope. FTS5 only marks their terms as deleted, until `merge`."""
    table = table_of_row(rows[0])
    db.executemany(f"DELETE FROM {table} WHERE rowid = ?", ((row,) for row in sorted(rows)))
    db.execute("REPLACE INTO unmerged VALUES (?)", (table,))


def merge(db: Connection) -> None:
    for (table,) in db.execute("DELETE FROM unmerged RETURNING name").fetchall():
        db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def spread(db: Connection) -> None:
    """For format 1, in which the first table served every scope."""
    db.execute(SCHEMA)
    for (scope,) in db.execute("SELECT number FROM scopes").fetchall():
        if (table := table_of(scope)) != _FIRST:
            create(db, table)
            own = f"{_FIRST} WHERE rowid >= ? AND rowid < ?"
            bounds = scope << SCOPE_SHIFT, (scope + 1) << SCOPE_SHIFT
            db.execute(f"INSERT INTO {table} (rowid, terms) SELECT rowid, terms FROM {own}", bounds)
            db.execute(f"DELETE FROM {own}", bounds)
    db.execute("REPLACE INTO unmerged VALUES (?)", (_FIRST,))
    merge(db)
