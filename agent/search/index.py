"""The index as its callers see it."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from sqlite3 import Connection
from types import EllipsisType

from agent.models.base import Embedder
from agent.search import entries as tables
from agent.search import keywords, term_tables
from agent.search.database import T
from agent.search.entries import Hit, IndexEntry, Key, Only
from agent.search.meaning import Meaning
from agent.search.merging import ROUND, by_place, merge
from agent.search.mirror import Mirror, OnDamage
from agent.search.vectors import LocalVectors, Vector, VectorBackend

MAX_QUERY_CHARS = 8000
NEAR_TO_SIFT = 200
"""Vectors know no kind or date, so this many are fetched where only some will do."""

_CURSORS_A_PAGE = 500


class SearchIndex:
    """Text to find again. It is never the only copy: a damaged file is discarded, and rebuilt.

    Ids, sources and cursors all belong to a scope. When a call that deletes or replaces text
    returns, that text has left the files. Such a call rewrites the terms of a few scopes.
    """

    def __init__(
        self,
        path: Path | str,
        embedder: Embedder | None = None,
        vectors: VectorBackend | None = None,
        *,
        retry_after: float = 30,
        on_damage: OnDamage | None = None,
    ) -> None:
        """`retry_after` is how many seconds a failing embedder is left alone."""
        text, local = index_files(Path(path))
        self._db = Mirror(
            text,
            tables.SCHEMA,
            tables.VERSION,
            partners=[local],
            on_damage=on_damage,
            upgrade=term_tables.spread,
        )
        self._vectors = vectors or LocalVectors(local, partners=[text], on_damage=on_damage)
        self._removals = self._scrubbed = 0
        """How many writes have left their scrub for later, and how many of those have had it."""
        self._meaning = (
            Meaning(self._db, embedder, self._vectors, retry_after) if embedder else None
        )

    @property
    def embeds(self) -> bool:
        return self._meaning is not None

    @property
    def generation(self) -> int:
        """Goes up when the index has begun again, empty. What was known of it is then void."""
        return self._db.generation

    async def prepare(self) -> None:
        await self._db.prepare()

    async def verify(self) -> None:
        """Read the files whole, and discard them if they are damaged."""
        if isinstance(self._vectors, LocalVectors):
            await self._vectors.verify()
        await self._db.verify()

    async def redo_if_emptied(self, work: Callable[[], Awaitable[T]]) -> T:
        """For work that fills the index and then relies on it."""
        generation = self.generation
        result = await work()
        return result if generation == self.generation else await work()

    async def add(self, entries: Iterable[IndexEntry]) -> None:
        """Add entries, in place of any with the same scope and id."""
        batch = list(entries)
        await self._change(lambda db: tables.put(db, batch))
        if self._meaning:
            await self._meaning.added()

    async def advance(
        self,
        scope: str,
        source: str,
        cursor: str,
        add: Sequence[IndexEntry] = (),
        *,
        delete: Sequence[str] = (),
        replace: bool = False,
        after: str | EllipsisType | None = ...,
        scrubs: bool = True,
    ) -> None:
        """Apply a source's changes and store how far it has been read, in one atomic write.

        With `replace`, whatever else the source had is deleted. With `after`, nothing is written
        unless that is still the cursor: another process may have applied later changes.
        Without `scrubs`, what is deleted stays in the files until you call `scrub`.
        """
        if any((entry.scope, entry.source) != (scope, source) for entry in add):
            raise ValueError(f"every entry must have scope {scope!r} and source {source!r}")
        old = await self._db.read(tables.ids_in, scope, source) if replace else delete
        gone = list(set(old) - {entry.id for entry in add})

        def apply(db: Connection) -> bool:
            if after is not ... and after != tables.cursor_of(db, scope, source):
                tables.mark_unembedded(db, [(scope, id_) for id_ in gone])
                return False
            db.execute("REPLACE INTO cursors VALUES (?, ?, ?)", (scope, source, cursor))
            return any([tables.remove(db, scope, gone), tables.put(db, add)])

        await self._change(apply, scope, gone, scrubs=scrubs)
        if self._meaning and add:
            await self._meaning.added()

    async def delete(self, scope: str, ids: Iterable[str]) -> None:
        gone = list(ids)
        await self._change(lambda db: tables.remove(db, scope, gone), scope, gone)

    async def delete_source(self, scope: str, source: str) -> None:
        """Delete a source's entries and its cursor."""
        gone = await self._db.read(tables.ids_in, scope, source)

        def apply(db: Connection) -> int:
            query = "DELETE FROM cursors WHERE scope = ? AND source = ?"
            return db.execute(query, (scope, source)).rowcount + tables.remove(db, scope, gone)

        await self._change(apply, scope, gone)

    async def delete_scope(self, scope: str) -> None:
        """Delete a scope's entries and cursors."""

        def apply(db: Connection) -> bool:
            db.execute("DELETE FROM cursors WHERE scope = ?", (scope,))
            tables.remove(db, scope, tables.ids_in(db, scope, None))
            return True  # Scrub in any case: this finishes an erasure that a crash cut short.

        await self._change(apply, scope, None)

    async def scrub(self, *, in_any_case: bool = False) -> None:
        """Take out of the files what `advance` left there.

        `in_any_case` also reaches what was left by a process that has died.
        """
        if (removals := self._removals) > self._scrubbed or in_any_case:
            await self._change(lambda db: True)
            self._scrubbed = max(self._scrubbed, removals)

    async def cursor(self, scope: str, source: str) -> str | None:
        return await self._db.read(tables.cursor_of, scope, source)

    async def cursors(self, scope: str) -> dict[str, str]:
        """The cursor of each source in a scope."""
        query = "SELECT source, cursor FROM cursors WHERE scope = ?"
        return dict(await self._db.rows(query, scope))

    async def cursors_under(self, prefix: str) -> AsyncIterator[dict[str, str]]:
        """By scope, a page at a time, for scopes that begin so and have one source each."""
        query = "SELECT scope, cursor FROM cursors WHERE scope > ? AND scope < ? ORDER BY 1 LIMIT ?"
        after = prefix
        while rows := await self._db.rows(query, after, f"{prefix}\U0010ffff", _CURSORS_A_PAGE):
            yield dict(rows)
            after = rows[-1][0]

    async def scopes(self, prefix: str = "") -> list[str]:
        """The scopes that have entries or cursors."""
        rows = await self._db.rows(
            "SELECT name FROM scopes WHERE name >= ? AND name < ?"
            " UNION SELECT scope FROM cursors WHERE scope >= ? AND scope < ?",
            *(prefix, f"{prefix}\U0010ffff") * 2,
        )
        return [name for (name,) in rows]

    async def search(
        self,
        query: str,
        scopes: Iterable[str],
        limit: int = 5,
        *,
        by_meaning: bool = True,
        tiers: Sequence[Only] = (),
    ) -> list[Hit]:
        """The best entries of these scopes. No other scope has any effect on the result.

        With `tiers`, those that the first takes, and while they are too few, the next one's.
        """
        names = sorted(set(scopes))
        if len(query) > MAX_QUERY_CHARS:
            query = f"{query[: MAX_QUERY_CHARS // 2]} {query[-MAX_QUERY_CHARS // 2 :]}"
        if limit < 1 or not query.strip() or not self._db.exists():
            return []
        near: list[int] = []
        if by_meaning and self._meaning:
            occupied = await self._db.read(keywords.occupied, names)
            if occupied:
                count = max(limit + ROUND, NEAR_TO_SIFT if tiers else 0)
                near = await self._meaning.nearest(query, names, count)
        hits: list[Hit] = []
        passes: Sequence[Only | None] = tiers or (None,)
        for only in passes:
            if len(hits) < limit:
                hits += await self._db.read(_search, query, names, near, limit, only)
        return hits

    async def newest(self, scopes: Iterable[str], only: Only, limit: int) -> list[Hit]:
        """Whatever their words, by the time that `only` goes by."""
        rows = await self._db.read(tables.dated, sorted(set(scopes)), only, limit)
        return await self._db.read(_hits, by_place(rows))

    async def nearest(self, vector: Vector, scopes: Iterable[str], limit: int = 5) -> list[Hit]:
        """The entries that are closest to one of the embedder's vectors, whatever their words."""
        if not self._meaning or limit < 1:
            return []
        rows = await self._meaning.near(vector, sorted(set(scopes)), limit)
        return await self._db.read(_hits, by_place(rows))

    async def texts(self, scope: str, ids: Iterable[str]) -> dict[str, str]:
        """The text of each of these entries that exists."""
        query = "SELECT id, text FROM entries WHERE scope = ? AND id IN"
        asked = json.dumps(list(ids))
        return dict(await self._db.rows(f"{query} (SELECT value FROM json_each(?))", scope, asked))

    async def latest(self, scope: str, limit: int, kind: str | None = None) -> list[IndexEntry]:
        """The entries that were added last, newest first."""
        return await self._db.read(tables.latest, scope, limit, kind)

    async def count_use(self, keys: Sequence[Key]) -> None:
        query = "UPDATE entries SET uses = uses + 1 WHERE scope = ? AND id = ?"
        await self._db.write(lambda db: db.executemany(query, keys).rowcount)

    async def embed_pending(self) -> bool:
        """Wait until every entry has its vector. False means that the embedder failed."""
        return await self._meaning.catch_up() if self._meaning else True

    async def close(self) -> None:
        if self._meaning:
            await self._meaning.close()
        await self._vectors.close()
        await self._db.close()

    async def _change(
        self,
        apply: Callable[[Connection], int],
        scope: str = "",
        gone: Sequence[str] | None = (),
        *,
        scrubs: bool = True,
    ) -> None:
        """`apply` returns whether it removed text. `gone` is as in `VectorBackend.delete`."""

        def write(db: Connection) -> int:
            if (removed := apply(db)) and scrubs:
                term_tables.merge(db)
            elif removed:
                self._removals += 1
            return removed

        # Vectors go first: if that fails, the entries that name them are there for a retry.
        if deleting := gone is None or bool(gone):
            await self._vectors.delete(scope, gone)
        if await self._db.write(write):
            if scrubs:
                await self._db.scrub()
            if deleting:  # Again, for any that was stored between the two steps.
                await self._vectors.delete(scope, gone)


def index_files(path: Path) -> tuple[Path, Path]:
    """The database of the text, and that of the local vectors."""
    return path, Path(f"{path}.vectors")


def _search(
    db: Connection, query: str, scopes: list[str], near: list[int], limit: int, only: Only | None
) -> list[Hit]:
    near = tables.passing(db, near, only)[: limit + ROUND] if only else near
    scores = keywords.search(db, query, scopes, limit + ROUND if near else limit, only)
    return _hits(db, by_place(merge(list(scores), near)[:limit]) if near else scores)


def _hits(db: Connection, scores: dict[int, float]) -> list[Hit]:
    found, best = tables.load(db, scores), max(scores.values(), default=1)
    return [Hit(found[row], score / best) for row, score in scores.items() if row in found]
