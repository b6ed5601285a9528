"""Long-term memories in plain Redis, searched through this host's index.

    memories:<scope>        records by id
    memory-order:<scope>    their ids, by the number of the write that last changed each
    memory-deleted:<scope>  ids that were deleted lately, likewise
    memory-stamps:<scope>   the random stamps of the latest changes, likewise
    memory-heads:<tenant>   each scope's "<last number>:<last stamp>"

A cursor holds a stamp, so it means nothing after an erasure or a restored backup, or once it is far
behind. The index then starts over.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any

from agent.memory import Changes, IndexedStore, Memory, Scope
from agent.memory.records import escape
from agent.memory.stores.indexed import PREFIX, SCOPES_KEPT, SOURCE
from agent.search import SearchIndex
from gateway.store.keys import key
from gateway.store.store import Store

PAGE = 1000
STAMPS_KEPT = 200


class MemoryVersions:
    """Where scopes stand. It notes those that do not exist, so that they cost a turn nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._empty: set[Scope] = set()

    def watching(self) -> AbstractContextManager[None]:
        """`are_empty` holds only within this block, which hears of each new scope."""
        return self._store.signals.watching("memories", "", self.doubt)

    def doubt(self) -> None:
        self._empty = set()

    def are_empty(self, scopes: Sequence[Scope]) -> bool:
        return self._empty.issuperset(scopes)

    async def of(self, scopes: Sequence[Scope]) -> dict[Scope, str]:
        """For those of one tenant's scopes that exist."""
        if len(self._empty) > SCOPES_KEPT:
            self.doubt()
        # Taken first: a scope that is made meanwhile leaves this set behind.
        empty = self._empty
        found = await self._store.client.hmget(_heads(scopes[0].tenant), [s.key for s in scopes])
        heads = {scope: head for scope, head in zip(scopes, found, strict=True) if head}
        empty.update(set(scopes) - heads.keys())
        return heads


class RedisMemories(IndexedStore):
    def __init__(self, store: Store, index: SearchIndex, heads: MemoryVersions) -> None:
        super().__init__(index)
        self._store, self._heads = store, heads
        self._script = store.script("memories")
        self._indexed_heads: dict[Scope, str] = {}
        """Saves each turn a trip to the index's thread. A head never comes round again."""
        self._generation = index.generation

    async def get(self, scope: Scope, memory_id: str) -> Memory | None:
        stored = await self._stored(scope, memory_id)
        return Memory.model_validate_json(stored) if stored else None

    async def get_all(self, scope: Scope, ids: Sequence[str]) -> list[Memory]:
        rows = await self._store.client.hmget(key("memories", scope.key), ids)
        return [Memory.model_validate_json(row) for row in rows if row]

    async def scopes(self, tenant: str) -> list[Scope]:
        heads = self._store.client.hscan_iter(_heads(tenant), count=PAGE)
        return list({Scope.parse(name): None async for name, _ in heads})

    async def insert(self, memories: Sequence[Memory]) -> list[Memory]:
        taken: list[str | None] = []
        for start in range(0, len(memories), PAGE):
            for scope, some in groupby(memories[start : start + PAGE], lambda each: each.scope):
                rows = [(memory.id, memory.model_dump_json()) for memory in some]
                taken += await self._act("insert", scope, memories=rows)
                if self._heads.are_empty([scope]):
                    self._heads.doubt()
        return [
            Memory.model_validate_json(stored) if stored else memory
            for memory, stored in zip(memories, taken, strict=True)
        ]

    async def swap(self, old: Memory, new: Memory) -> bool:
        stored = await self._stored(old.scope, old.id)
        if not stored or Memory.model_validate_json(stored) != old:
            return False
        rows = {"id": old.id, "old": stored, "new": new.model_dump_json()}
        return bool(await self._act("swap", old.scope, **rows))

    async def remove(self, scope: Scope, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), PAGE):
            await self._act("remove", scope, ids=ids[start : start + PAGE])

    async def drop(self, scope: Scope) -> None:
        await self._act("drop", scope)

    async def changes(self, scope: Scope, cursor: str | None) -> Changes:
        if not (page := await self._act("changes", scope, cursor=cursor or "", page=PAGE)):
            return Changes(None)
        cursor, saved, deleted, restart, more = page
        memories = [Memory.model_validate_json(record) for record in saved]
        return Changes(cursor, memories, deleted, bool(restart), bool(more))

    async def _catch_up_for_recall(self, scopes: Sequence[Scope]) -> dict[Scope, str]:
        """One round trip for all the scopes, unless this host's index is behind."""
        in_use: dict[Scope, str] = {}
        for scope, head in (await self._heads.of(scopes)).items():
            is_indexed = await self._is_indexed(scope, head)
            in_use |= {scope: head} if is_indexed else await self._catch_up([scope])
        return in_use

    async def _maybe_behind(self, cursors: dict[Scope, str]) -> list[Scope]:
        """An index holds one tenant's scopes."""
        heads = await self._heads.of(list(cursors))
        return [scope for scope, cursor in cursors.items() if heads.get(scope) != cursor]

    async def _is_indexed(self, scope: Scope, head: str) -> bool:
        if len(self._indexed_heads) > SCOPES_KEPT or self._generation != self.index.generation:
            self._generation = self.index.generation
            self._indexed_heads.clear()
        if self._indexed_heads.get(scope) != head:
            self._indexed_heads[scope] = await self.index.cursor(PREFIX + scope.key, SOURCE) or ""
        return self._indexed_heads[scope] == head

    async def _stored(self, scope: Scope, memory_id: str) -> str | None:
        stored: str | None = await self._store.client.hget(key("memories", scope.key), memory_id)
        return stored

    async def _act(self, action: str, scope: Scope, **arguments: Any) -> Any:
        return await self._script(
            action=action, scope=scope.key, stamps_kept=STAMPS_KEPT, **arguments
        )


def _heads(tenant: str) -> str:
    return key("memory-heads", escape(tenant))
