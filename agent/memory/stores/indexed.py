"""A store that keeps plain records anywhere, and searches them through this host's index."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from agent.memory.ranking import unasked
from agent.memory.records import (
    FEW,
    MAX_STANDING,
    Match,
    Memory,
    MemoryType,
    Scope,
    are_few,
    stable_id,
)
from agent.memory.stores.base import MemoryStore, Unsupported
from agent.search import Hit, IndexEntry, SearchIndex
from agent.search.entries import Key

T = TypeVar("T")

PREFIX = "memory/"
SOURCE = "store"
USES_A_WRITE = 200
"""Use only settles close calls, so it is not worth a write on each turn."""
SCOPES_KEPT = 2000


@dataclass(frozen=True, slots=True)
class Changes:
    """What happened in a scope after a cursor. Each id appears once, in its last state."""

    cursor: str | None
    """Where to go on from. None says that the scope does not exist: never used, or cleared."""
    saved: Sequence[Memory] = ()
    """Oldest change first."""
    deleted: Sequence[str] = ()
    restart: bool = False
    """The given cursor meant nothing here, so this begins again from the scope's start."""
    more: bool = False
    """This is one page, and another follows."""


class IndexedStore(MemoryStore, ABC):
    """A subclass supplies `get`, `scopes` and the five storage methods below.

    The records are the truth. Each search first applies their changes to the index, so it sees
    what any process has written or deleted.
    """

    def __init__(self, index: SearchIndex) -> None:
        self.index = index
        self._locks: WeakValueDictionary[Scope, asyncio.Lock] = WeakValueDictionary()
        self._unwritten_uses: Counter[Key] = Counter()
        self._standing: dict[Scope, tuple[tuple[int, str], list[Memory]]] = {}
        """As at a cursor, so that a turn need not ask the index for them."""

    @abstractmethod
    async def insert(self, memories: Sequence[Memory]) -> list[Memory]:
        """As `add`: atomically for each, and never over an existing record."""

    @abstractmethod
    async def swap(self, old: Memory, new: Memory) -> bool:
        """As `replace`: compare and set, atomically."""

    @abstractmethod
    async def remove(self, scope: Scope, ids: Sequence[str]) -> None:
        """Delete records, so that `changes` reports it."""

    @abstractmethod
    async def drop(self, scope: Scope) -> None:
        """Delete the scope and its changes. Its old cursors must never be valid again."""

    @abstractmethod
    async def changes(self, scope: Scope, cursor: str | None) -> Changes:
        """Everything, if `cursor` is None. It runs before each search, so make "nothing" cheap."""

    async def indexed(self, scope: Scope) -> None:
        """Called when the index has taken in changes to a scope that still exists."""

    async def prepare(self) -> None:
        await self.index.prepare()

    async def add(self, memories: Sequence[Memory]) -> list[Memory]:
        stored = await self.insert(memories)
        await self._catch_up(list({memory.scope for memory in memories}))
        return stored

    async def replace(self, old: Memory, new: Memory) -> bool:
        swapped = await self.swap(old, new)
        await self._catch_up([old.scope])
        return swapped

    async def delete(self, scope: Scope, ids: Sequence[str]) -> None:
        await self.remove(scope, ids)
        await self._catch_up([scope])

    async def clear(self, scope: Scope) -> None:
        async with self._lock(scope):
            await self.drop(scope)
            self._standing.pop(scope, None)
            await self.index.delete_scope(_name(scope))

    async def all(self, scope: Scope) -> list[Memory]:
        found: dict[str, Memory] = {}
        page = Changes(None, more=True)
        while page.more:
            page = await self.changes(scope, page.cursor)
            if page.restart or page.cursor is None:
                found.clear()
            found |= {memory.id: memory for memory in page.saved}
            for id_ in page.deleted:
                found.pop(id_, None)
        return list(found.values())

    async def latest(self, scope: Scope, limit: int) -> list[Memory]:
        return await self._from_index([scope], partial(self._latest, limit=limit))

    async def of_type(self, scope: Scope, kind: MemoryType, limit: int) -> list[Memory]:
        return await self._from_index([scope], partial(self._latest, limit=limit, kind=kind))

    async def search(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        return await self._from_index(scopes, lambda in_use: self._search(query, in_use, limit))

    async def nearest(
        self, vector: Sequence[float], scopes: Sequence[Scope], limit: int
    ) -> list[Match]:
        if not self.index.embeds:
            raise Unsupported("search by vector without an embedder")
        hits = await self._from_index(
            scopes, lambda in_use: self.index.nearest(vector, map(_name, in_use), limit)
        )
        return [self._match(hit) for hit in hits]

    async def recall(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        return await self.index.redo_if_emptied(partial(self._recall, query, scopes, limit))

    async def _recall(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        in_use = await self._catch_up_for_recall(scopes)
        matches = await self._search(query, in_use, limit)
        standing = [m for scope, at in in_use.items() for m in await self._standing_in(scope, at)]
        matches = matches or unasked(await self._latest(in_use, limit))
        return matches + [Match(memory, standing=True) for memory in standing]

    async def pin(self, memory: Memory) -> Memory:
        return await self._put(memory)

    async def guide(self, scope: Scope, guidance: str) -> None:
        id_ = stable_id(scope, "guidance")
        if guidance:
            await self._put(Memory(id=id_, scope=scope, content=guidance, type="guidance"))
        else:
            await self.delete(scope, [id_])

    async def guidance(self, scope: Scope) -> str:
        found = await self.of_type(scope, "guidance", MAX_STANDING)
        return "\n".join(memory.content for memory in reversed(found))

    async def count_use(self, memories: Sequence[Memory]) -> None:
        self._unwritten_uses.update((_name(memory.scope), memory.id) for memory in memories)
        if self._unwritten_uses.total() >= USES_A_WRITE:
            await self._write_uses()

    async def refresh(self, only: Iterable[Scope] | None = None) -> None:
        """Catch up on every indexed scope, so that what another host erased leaves this one too."""
        if only is not None:
            await self._catch_up([s for s in only if _name(s) in await self.index.scopes(_name(s))])
            return
        async for page in self.index.cursors_under(PREFIX):
            cursors = {Scope.parse(name.removeprefix(PREFIX)): at for name, at in page.items()}
            await self._catch_up(await self._maybe_behind(cursors))

    async def _maybe_behind(self, cursors: dict[Scope, str]) -> list[Scope]:
        """A store may be able to rule out many at once."""
        return list(cursors)

    async def close(self) -> None:
        try:
            await self._write_uses()
        finally:
            await self.index.close()

    async def _from_index(
        self, scopes: Sequence[Scope], read: Callable[[Collection[Scope]], Awaitable[T]]
    ) -> T:
        """Catch up, and read the index for those of the scopes that exist."""

        async def work() -> T:
            return await read(await self._catch_up(scopes))

        return await self.index.redo_if_emptied(work)

    async def _write_uses(self) -> None:
        uses, self._unwritten_uses = self._unwritten_uses, Counter()
        if uses:
            await self.index.count_use(list(uses.elements()))

    async def _put(self, memory: Memory) -> Memory:
        """Of simultaneous writers, the last wins."""
        while True:
            if (old := await self.get(memory.scope, memory.id)) is None:
                return (await self.add([memory]))[0]
            if await self.replace(old, memory):
                return memory

    async def _standing_in(self, scope: Scope, cursor: str) -> list[Memory]:
        """What is recalled whatever the question: all of a small scope, or else what is pinned."""
        known, state = self._standing.get(scope), (self.index.generation, cursor)
        if not known or known[0] != state:
            if not are_few(standing := await self._latest([scope], FEW + 1)):
                standing = await self._latest([scope], MAX_STANDING, "standing")
            known = state, standing
            if len(self._standing) > SCOPES_KEPT:
                self._standing.clear()
            self._standing[scope] = known
        return known[1]

    def _match(self, hit: Hit) -> Match:
        uses = hit.entry.uses + self._unwritten_uses[hit.entry.scope, hit.entry.id]
        return Match(_memory(hit.entry), hit.score, uses)

    async def _search(self, query: str, scopes: Collection[Scope], limit: int) -> list[Match]:
        return await self._matches(query, scopes, limit, by_meaning=True)

    async def _matches(
        self, query: str, scopes: Collection[Scope], limit: int, by_meaning: bool
    ) -> list[Match]:
        if not scopes:
            return []
        hits = await self.index.search(query, map(_name, scopes), limit, by_meaning=by_meaning)
        return [self._match(hit) for hit in hits]

    async def _latest(
        self, scopes: Collection[Scope], limit: int, kind: MemoryType | None = None
    ) -> list[Memory]:
        """Up to `limit` from each scope."""
        found = [await self.index.latest(_name(scope), limit, kind) for scope in scopes]
        return [_memory(entry) for entries in found for entry in entries]

    def _lock(self, scope: Scope) -> asyncio.Lock:
        return self._locks.setdefault(scope, asyncio.Lock())

    async def _catch_up(self, scopes: Sequence[Scope]) -> dict[Scope, str]:
        """Return those of the scopes that exist, with their cursors."""
        return {s: at for s in scopes if (at := await self._catch_up_on(s)) is not None}

    async def _catch_up_for_recall(self, scopes: Sequence[Scope]) -> dict[Scope, str]:
        """Each turn waits for this one, so a store may know a quicker way."""
        return await self._catch_up(scopes)

    async def _catch_up_on(self, scope: Scope) -> str | None:
        name = _name(scope)
        async with self._lock(scope):
            while True:
                cursor = await self.index.cursor(name, SOURCE)
                page = await self.changes(scope, cursor)
                if page.cursor == cursor:
                    return cursor
                if page.cursor is None:
                    await self.index.delete_scope(name)
                    return None
                entries = await asyncio.to_thread(_entries, name, page.saved)
                await self.index.advance(
                    name,
                    SOURCE,
                    page.cursor,
                    entries,
                    delete=page.deleted,
                    replace=page.restart,
                    after=cursor,
                )
                await self.indexed(scope)


def _name(scope: Scope) -> str:
    return PREFIX + scope.key


def _entries(name: str, memories: Sequence[Memory]) -> list[IndexEntry]:
    return [
        IndexEntry(
            id=m.id, scope=name, source=SOURCE, kind=m.type, text=m.content, payload=m.details()
        )
        for m in memories
    ]


def _memory(entry: IndexEntry) -> Memory:
    scope = Scope.parse(entry.scope.removeprefix(PREFIX))
    return Memory.model_validate(
        {**entry.payload, "id": entry.id, "scope": scope, "content": entry.text}
    )
