"""Vectors in PostgreSQL, for hosts that share them."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

from agent.extras import needs_extra
from agent.search.database import NewerFormat
from agent.search.entries import Key
from agent.search.vectors import Vector

VERSION = 1
_SCHEMA = f"""
SELECT pg_advisory_xact_lock(hashtext('pulsegate_vectors'));
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE IF NOT EXISTS pulsegate_vectors_format AS SELECT {VERSION} AS version;
CREATE TABLE IF NOT EXISTS pulsegate_vectors (
    scope text, id text, space text NOT NULL, embedding vector NOT NULL, PRIMARY KEY (scope, id));
"""


class PgVectors:
    """An exact search within the scopes. An approximate index would rank first and filter after."""

    def __init__(self, dsn: str) -> None:
        self._dsn = dsn
        self._pool: Any = None
        self._connecting = asyncio.Lock()

    async def put(self, space: str, vectors: Mapping[Key, Vector]) -> None:
        await (await self._connect()).executemany(
            "INSERT INTO pulsegate_vectors VALUES ($1, $2, $3, $4::real[]::vector)"
            " ON CONFLICT (scope, id) DO UPDATE SET space = $3, embedding = excluded.embedding",
            [(*key, space, list(vector)) for key, vector in vectors.items()],
        )

    async def nearest(
        self, space: str, scopes: Sequence[str], vector: Vector, limit: int
    ) -> Sequence[Key]:
        rows = await (await self._connect()).fetch(
            "SELECT scope, id, embedding <=> (SELECT $3::text::vector) AS distance"
            " FROM pulsegate_vectors WHERE space = $1 AND scope = ANY($2)"
            " ORDER BY distance LIMIT $4",
            space,
            scopes,
            json.dumps([float(value) for value in vector]),
            limit,
        )
        return [(scope, id_) for scope, id_, distance in rows if distance < 1]

    async def delete(self, scope: str, ids: Sequence[str] | None) -> None:
        await (await self._connect()).execute(
            "DELETE FROM pulsegate_vectors"
            " WHERE scope = $1 AND ($2::text[] IS NULL OR id = ANY($2))",
            scope,
            ids,
        )

    async def delete_scopes(self, beginning: str) -> None:
        await (await self._connect()).execute(
            "DELETE FROM pulsegate_vectors WHERE starts_with(scope, $1)", beginning
        )

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
            self._pool = None

    async def _connect(self) -> Any:
        with needs_extra("pgvector"):
            import asyncpg

        async with self._connecting:
            if not self._pool:
                pool = await asyncpg.create_pool(
                    self._dsn, min_size=0, max_size=4, timeout=10, command_timeout=60
                )
                try:
                    await pool.execute(_SCHEMA)
                    found = await pool.fetchval("SELECT version FROM pulsegate_vectors_format")
                    if found > VERSION:
                        raise NewerFormat("The table pulsegate_vectors", found, VERSION)
                except BaseException:
                    pool.terminate()
                    raise
                self._pool = pool
        return self._pool
