"""Where vectors are kept: the seam, and the local backend."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Protocol

from agent.search.entries import Key
from agent.search.mirror import Mirror, OnDamage

Vector = Sequence[float]


class VectorBackend(Protocol):
    """A space names the embedder and its size. Vectors of different spaces are never compared."""

    async def put(self, space: str, vectors: Mapping[Key, Vector]) -> None:
        """Keep one vector for each key, in place of any earlier one of any space."""

    async def nearest(
        self, space: str, scopes: Sequence[str], vector: Vector, limit: int
    ) -> Sequence[Key]:
        """Filter by scope, then rank by cosine, best first. Leave out a cosine of 0 or less."""

    async def delete(self, scope: str, ids: Sequence[str] | None) -> None:
        """Delete these vectors, or with None the whole scope's."""

    async def close(self) -> None: ...


_SCHEMA = """
CREATE TABLE IF NOT EXISTS vectors (
    row INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, id TEXT, space TEXT, signs BLOB,
    vector BLOB, UNIQUE (scope, id));
CREATE INDEX IF NOT EXISTS by_scope ON vectors (scope, space, row, signs)
"""
SHORTLIST = 1000
SCOPES_KEPT = 2000
"""The signs of so many stay in memory. Those searched longest ago are read again if needed."""


class LocalVectors:
    """Vectors in a SQLite file.

    Only their signs stay in memory, at a 32nd of the size. The signs pick a shortlist, which the
    whole vectors then rank; up to the shortlist's length, the search is exact.
    """

    def __init__(
        self, path: Path, *, partners: Sequence[Path] = (), on_damage: OnDamage | None = None
    ) -> None:
        self._db = Mirror(path, _SCHEMA, version=1, partners=partners, on_damage=on_damage)
        self._generation = 0
        self._signs: dict[tuple[str, str], tuple[Any, Any]] = {}

    async def put(self, space: str, vectors: Mapping[Key, Vector]) -> None:
        def insert(db: Connection) -> None:
            units = _units(list(vectors.values()))
            db.executemany(
                "REPLACE INTO vectors (scope, id, space, signs, vector) VALUES (?, ?, ?, ?, ?)",
                (
                    (*key, space, signs.tobytes(), unit.tobytes())
                    for key, signs, unit in zip(vectors, _signs(units), units, strict=True)
                ),
            )

        await self._db.write(insert)

    async def nearest(
        self, space: str, scopes: Sequence[str], vector: Vector, limit: int
    ) -> Sequence[Key]:
        return await self._db.read(self._nearest, space, scopes, vector, limit)

    async def delete(self, scope: str, ids: Sequence[str] | None) -> None:
        def remove(db: Connection) -> int:
            query = "DELETE FROM vectors WHERE scope = ?"
            if ids is None:
                return db.execute(query, (scope,)).rowcount
            return db.executemany(f"{query} AND id = ?", ((scope, id_) for id_ in ids)).rowcount

        removed = await self._db.write(remove) if self._db.exists() else 0
        if removed:
            await self._db.scrub()

    async def verify(self) -> None:
        await self._db.verify()

    async def close(self) -> None:
        await self._db.close()

    def _nearest(
        self, db: Connection, space: str, scopes: Sequence[str], vector: Vector, limit: int
    ) -> list[Key]:
        import numpy as np

        if self._generation != self._db.generation:
            self._generation, self._signs = self._db.generation, {}
        query = _units([vector])
        scopes = list(dict.fromkeys(scopes))
        held = [part for scope in scopes if (part := self._catch_up(db, space, scope))]
        if not held:
            return []
        rows, signs = (np.concatenate(column) for column in zip(*held, strict=True))
        if len(rows) > SHORTLIST:
            distances = np.einsum("ij->i", np.bitwise_count(signs ^ _signs(query)), dtype="i4")
            rows = rows[np.argpartition(distances, SHORTLIST)[:SHORTLIST]]
        found = db.execute(
            "SELECT row, scope, id, vector FROM vectors"
            " WHERE row IN (SELECT value FROM json_each(?))",
            (json.dumps(rows.tolist()),),
        ).fetchall()
        if len(found) < 0.9 * len(rows):  # Deleted vectors are crowding the shortlist.
            for scope in scopes:
                self._signs.pop((space, scope), None)
            return self._nearest(db, space, scopes, vector, limit)
        units = np.frombuffer(b"".join(row[3] for row in found), "f4").reshape(len(found), -1)
        cosines = np.einsum("ij,j->i", units, query[0])
        best = np.argsort(-cosines, kind="stable")[:limit]
        return [found[at][1:3] for at in best if cosines[at] > 0]

    def _catch_up(self, db: Connection, space: str, scope: str) -> tuple[Any, Any] | None:
        """A scope's rows and signs, with what any process has added since the last search."""
        import numpy as np

        held = self._signs.pop((space, scope), None)
        if added := db.execute(
            "SELECT row, signs FROM vectors WHERE scope = ? AND space = ? AND row > ? ORDER BY row",
            (scope, space, int(held[0][-1]) if held else 0),
        ).fetchall():
            rows = np.array([row for row, _ in added])
            signs = np.frombuffer(b"".join(s for _, s in added), "u8").reshape(len(added), -1)
            if held:
                rows, signs = np.concatenate([held[0], rows]), np.concatenate([held[1], signs])
            held = rows, signs
        if held:
            self._signs[space, scope] = held
            if len(self._signs) > SCOPES_KEPT:
                del self._signs[next(iter(self._signs))]
        return held


def _units(vectors: Sequence[Vector]) -> Any:
    import numpy as np

    matrix = np.asarray(vectors, "f4")
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)


def _signs(units: Any) -> Any:
    import numpy as np

    padded = np.pad(units > 0, ((0, 0), (0, -units.shape[1] % 64)))
    return np.packbits(padded, axis=1).view("u8")
