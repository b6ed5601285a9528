"""Memories in a SQLite file."""

from collections.abc import Sequence
from sqlite3 import Connection

from agent.memory.records import Memory, Scope, escape
from agent.memory.stores.base import StoreConfig
from agent.memory.stores.indexed import Changes, IndexedStore
from agent.search import SearchIndex
from agent.search.database import Database

PAGE = 2000

# Each write moves a record to a new position, and a deletion leaves a row without one. A cursor
# holds its row's random stamp, so it means nothing after an erasure or a restored backup.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS memories (
    position INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT NOT NULL, id TEXT NOT NULL, record TEXT,
    stamp TEXT DEFAULT (hex(randomblob(8))), current INTEGER DEFAULT 1);
CREATE UNIQUE INDEX IF NOT EXISTS by_id ON memories (scope, id) WHERE current;
CREATE INDEX IF NOT EXISTS by_scope ON memories (scope, position)
"""


class CortexStore(IndexedStore):
    def __init__(self, config: StoreConfig) -> None:
        config.refuse_options()
        super().__init__(
            SearchIndex(config.path / "cortex-index.db", config.embedder, config.vectors)
        )
        self._db = Database(config.path / "cortex.db", _SCHEMA, version=1, durable=True)

    async def prepare(self) -> None:
        await self._db.prepare()
        await super().prepare()

    async def get(self, scope: Scope, memory_id: str) -> Memory | None:
        return await self._db.read(_get, scope, memory_id)

    async def scopes(self, tenant: str) -> list[Scope]:
        query = "SELECT DISTINCT scope FROM memories WHERE scope GLOB ?"
        return [Scope.parse(key) for (key,) in await self._db.rows(query, f"{escape(tenant)}/*")]

    async def insert(self, memories: Sequence[Memory]) -> list[Memory]:
        def write(db: Connection) -> list[Memory]:
            return [_get(db, memory.scope, memory.id) or _put(db, memory) for memory in memories]

        return await self._db.write(write)

    async def swap(self, old: Memory, new: Memory) -> bool:
        def write(db: Connection) -> bool:
            return _get(db, old.scope, old.id) == old and bool(_put(db, new))

        return await self._db.write(write)

    async def remove(self, scope: Scope, ids: Sequence[str]) -> None:
        def write(db: Connection) -> None:
            for id_ in ids:
                if _get(db, scope, id_):
                    _append(db, scope, id_, None)

        await self._db.write(write)
        await self._db.scrub()

    async def drop(self, scope: Scope) -> None:
        query = "DELETE FROM memories WHERE scope = ?"
        await self._db.write(lambda db: db.execute(query, (scope.key,)).rowcount)
        await self._db.scrub()

    async def changes(self, scope: Scope, cursor: str | None) -> Changes:
        return await self._db.read(_changes, scope, cursor)

    async def close(self) -> None:
        await super().close()
        await self._db.close()


def _get(db: Connection, scope: Scope, memory_id: str) -> Memory | None:
    query = "SELECT record FROM memories WHERE scope = ? AND id = ? AND current"
    row = db.execute(query, (scope.key, memory_id)).fetchone()
    return Memory.model_validate_json(row[0]) if row and row[0] else None


def _put(db: Connection, memory: Memory) -> Memory:
    _append(db, memory.scope, memory.id, memory.model_dump_json())
    return memory


def _append(db: Connection, scope: Scope, memory_id: str, record: str | None) -> None:
    key = (scope.key, memory_id)
    db.execute(
        "UPDATE memories SET current = 0, record = NULL WHERE scope = ? AND id = ? AND current", key
    )
    db.execute("INSERT INTO memories (scope, id, record) VALUES (?, ?, ?)", (*key, record))


def _changes(db: Connection, scope: Scope, cursor: str | None) -> Changes:
    position, _, stamp = (cursor or "").partition(":")
    query = "SELECT 1 FROM memories WHERE position = ? AND stamp = ?"
    if restart := not db.execute(query, (position, stamp)).fetchone():
        position, cursor = "0", None
    rows = db.execute(
        "SELECT position || ':' || stamp, id, record FROM memories"
        " WHERE scope = ? AND position > ? AND current ORDER BY position LIMIT ?",
        (scope.key, position, PAGE),
    ).fetchall()
    return Changes(
        cursor=rows[-1][0] if rows else cursor,
        saved=[Memory.model_validate_json(record) for _, _, record in rows if record],
        deleted=[id_ for _, id_, record in rows if not record],
        restart=restart,
        more=len(rows) == PAGE,
    )
