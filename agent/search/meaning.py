"""Search by meaning: it keeps vectors in step with entries, and may fail without harm."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextvars import Context
from sqlite3 import Connection

from agent.models.base import Embedder, ModelError
from agent.outcome import Stop
from agent.search.database import Database
from agent.search.entries import IndexEntry, Key, embedded_rows, load, mark_unembedded, storable
from agent.search.vectors import Vector, VectorBackend

log = logging.getLogger(__name__)

BATCH = 64
MAX_CHARS = 4000
PATIENCE = 5
"""Seconds that a caller waits for vectors before going on without them."""


class Meaning:
    def __init__(
        self, db: Database, embedder: Embedder, vectors: VectorBackend, retry_after: float
    ) -> None:
        self._db, self._embedder, self._vectors = db, embedder, vectors
        self._retry_after = retry_after
        self._resting_until = 0.0
        self._space = f"{embedder.name}|"  # Its first answer adds the size.
        self._task: asyncio.Task[bool] | None = None
        self._more = False

    async def nearest(self, query: str, scopes: Sequence[str], limit: int) -> list[int]:
        """The closest rows, or none while the embedder or the backend is failing."""
        if time.monotonic() < self._resting_until:
            return []
        try:
            async with asyncio.timeout(PATIENCE):
                (vector,) = await self._embed([query])
                rows = await self.near(vector, scopes, limit)
        except Exception as error:
            # A spending cap may be this asker's alone.
            if not (isinstance(error, Stop) or _blames_the_text(error)):
                self._rest(error)
            return []
        self._start()
        return rows

    async def near(self, vector: Vector, scopes: Sequence[str], limit: int) -> list[int]:
        space, allowed = self._space_of(vector), set(scopes)
        keys = await self._vectors.nearest(space, scopes, vector, limit)
        return await self._db.read(embedded_rows, [k for k in keys if k[0] in allowed], space)

    async def added(self) -> None:
        """Embed what is new. Wait a little for that, unless there is a backlog already."""
        if time.monotonic() >= self._resting_until:
            idle = not self._task or self._task.done()
            await asyncio.wait([self._start()], timeout=PATIENCE if idle else 0)

    async def catch_up(self) -> bool:
        return await asyncio.shield(self._start())

    async def close(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    def _start(self) -> asyncio.Task[bool]:
        self._more = True
        if not self._task or self._task.done():
            # It embeds for everyone, so it takes nothing from the context of whoever woke it.
            self._task = asyncio.create_task(self._embed_pending(), context=Context())
        return self._task

    async def _embed_pending(self) -> bool:
        try:
            while self._more:
                self._more = False
                while batch := await self._db.read(_pending, self._space):
                    await self._store(batch)
        except Exception as error:
            self._rest(error)
            return False
        self._resting_until = 0
        return True

    async def _store(self, batch: dict[int, IndexEntry]) -> None:
        keys = {row: (entry.scope, entry.id) for row, entry in batch.items()}
        try:
            vectors = await self._embed([entry.text for entry in batch.values()])
        except ModelError as error:
            if not _blames_the_text(error):
                raise
            if len(batch) > 1:
                for row, entry in batch.items():
                    await self._store({row: entry})
                return
            # One text that the embedder refuses must not hold up the rest. It keeps its keywords.
            await self._embed(["Is every text refused?"])
        else:
            await self._vectors.put(self._space, dict(zip(keys.values(), vectors, strict=True)))
        for scope, id_ in await self._db.write(_mark, keys, self._space):
            await self._vectors.delete(scope, [id_])

    async def _embed(self, texts: Sequence[str]) -> Sequence[Vector]:
        vectors = await self._embedder.embed([storable(t[:MAX_CHARS]) or " " for t in texts])
        self._space = self._space_of(vectors[0])
        return vectors

    def _space_of(self, vector: Vector) -> str:
        return f"{self._embedder.name}|{len(vector)}|"

    def _rest(self, error: Exception) -> None:
        log.warning("searching by keywords alone for now: %r", error)
        self._resting_until = time.monotonic() + self._retry_after


def _blames_the_text(error: Exception) -> bool:
    return isinstance(error, ModelError) and error.failure in ("rejected", "too_long")


def _pending(db: Connection, space: str) -> dict[int, IndexEntry]:
    """Entries with no vector, or with another embedder's."""
    rows = db.execute(
        "SELECT row FROM entries WHERE space < :space"
        " UNION ALL SELECT row FROM entries WHERE space > :space || '~' LIMIT :batch",
        {"space": space, "batch": BATCH},
    )
    return load(db, [row for (row,) in rows])


def _mark(db: Connection, keys: dict[int, Key], space: str) -> list[Key]:
    """Return the keys of entries that were deleted or replaced while they were being embedded."""
    query = "UPDATE entries SET space = ? WHERE row = ?"
    lost = [key for row, key in keys.items() if not db.execute(query, (space, row)).rowcount]
    mark_unembedded(db, lost)
    return lost
