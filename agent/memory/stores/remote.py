"""A store on a server that knows nothing of our scopes, so each record carries its own."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from agent.memory.ranking import by_overlap, recall_from
from agent.memory.records import Match, Memory, Scope, gist
from agent.memory.stores.base import MemoryStore, StoreError, Unsupported

METADATA_KEY = "agentgo"
OVERFETCH = 8
MAX_FETCH = 2000

Scored = tuple[Memory | None, float]


class RemoteStore(MemoryStore):
    """A subclass supplies those of the six calls below that its server has.

    They give None for a record with no scope, which is then hidden. Every check of ownership
    is made here.
    """

    filters_by_scope = False
    """Whether `find` heeds its scope. If not, more is fetched until enough of it is ours."""
    keeps_ids = True
    """Whether `push` stores a memory under the id that it came with."""
    metadata_key = METADATA_KEY

    async def push(self, memory: Memory) -> str:
        """Save it, and return the id that it has on the server."""
        raise Unsupported("save")

    async def fetch(self, memory_id: str) -> Memory | None:
        raise Unsupported("look up an id")

    async def revise(self, memory: Memory) -> None:
        raise Unsupported("update")

    async def discard(self, memory_id: str) -> None:
        raise Unsupported("delete")

    async def find(self, query: str, scope: Scope, limit: int) -> list[Scored]:
        """Best first. A higher score is better."""
        raise Unsupported("search")

    def walk(self) -> AsyncIterator[Memory | None]:
        """Every record on the server. Raise rather than stop short: erasure relies on it."""
        raise Unsupported("list")

    def pack(self, memory: Memory) -> dict[str, str]:
        """The metadata to store with it."""
        return {self.metadata_key: json.dumps(memory.details() | {"scope": memory.scope.key})}

    def unpack(self, metadata: object, fields: Mapping[str, Any]) -> Memory | None:
        """A memory from its stored metadata and the server's own fields, such as its content."""
        try:
            metadata = json.loads(metadata) if isinstance(metadata, str) else metadata
            packed = metadata.get(self.metadata_key, {}) if isinstance(metadata, Mapping) else {}
            ours = json.loads(packed) if isinstance(packed, str) else packed
            theirs = {key: value for key, value in fields.items() if value is not None}
            # Our own time is exact, while the server's is when it heard of the memory.
            merged = ours | theirs | {key: ours[key] for key in ours.keys() & {"created_at"}}
            return Memory.model_validate(merged | {"scope": Scope.parse(merged["scope"])})
        except (ValueError, TypeError, KeyError, AttributeError):
            return None

    async def prepare(self) -> None:
        """The server has its own tables."""

    async def nearest(
        self, vector: Sequence[float], scopes: Sequence[Scope], limit: int
    ) -> list[Match]:
        """The server embeds for itself, so no vector of ours is near anything there."""
        return []

    async def add(self, memories: Sequence[Memory]) -> list[Memory]:
        return [
            await self._existing(memory)
            or memory.model_copy(update={"id": await self.push(memory)})
            for memory in memories
        ]

    async def get(self, scope: Scope, memory_id: str) -> Memory | None:
        try:
            memory = await self.fetch(memory_id)
        except Unsupported:
            return await super().get(scope, memory_id)
        return memory if memory and memory.scope == scope else None

    async def replace(self, old: Memory, new: Memory) -> bool:
        if unchanged := await self.get(old.scope, old.id) == old:
            await self.revise(new)
        return unchanged

    async def delete(self, scope: Scope, ids: Sequence[str]) -> None:
        for id_ in ids:
            if await self.get(scope, id_):
                await self.discard(id_)

    async def all(self, scope: Scope) -> list[Memory]:
        return [memory async for memory in self.walk() if memory and memory.scope == scope]

    async def scopes(self, tenant: str) -> list[Scope]:
        return list({m.scope async for m in self.walk() if m and m.scope.tenant == tenant})

    async def search(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        found = await self._search(query, scopes, limit)
        return found or (await self._from_list(by_overlap, query, scopes))[:limit]

    async def recall(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        found = await self._search(query, scopes, limit)
        return found or await self._from_list(recall_from, query, scopes)

    async def listed(self, scopes: Sequence[Scope]) -> list[Memory]:
        """For reading only, so unlike `walk` it may fall short."""
        return [memory async for memory in self.walk() if memory and memory.scope in scopes]

    async def latest(self, scope: Scope, limit: int) -> list[Memory]:
        return sorted(await self.listed([scope]), key=lambda memory: -memory.changed_at)[:limit]

    async def _from_list(
        self, pick: Callable[[str, list[Memory]], list[Match]], query: str, scopes: Sequence[Scope]
    ) -> list[Match]:
        """Many servers look for the whole query as it is written, and so find no question."""
        try:
            memories = await self.listed(scopes)
        except Unsupported:
            return []
        return sorted(await asyncio.to_thread(pick, query, memories), key=lambda m: -m.relevance)

    async def _search(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        if not query.strip():
            return []
        groups = [[scope] for scope in scopes] if self.filters_by_scope else [list(scopes)]
        found = [hit for group in groups for hit in await self._find_ours(query, group, limit)]
        found.sort(key=lambda hit: -hit[1])
        best = found[0][1] if found else 0
        return [
            Match(memory, max(0, score / best) if best > 0 else 1 / place)
            for place, (memory, score) in enumerate(found[:limit], 1)
        ]

    async def _find_ours(
        self, query: str, scopes: list[Scope], limit: int
    ) -> list[tuple[Memory, float]]:
        wanted = limit if self.filters_by_scope else limit * OVERFETCH
        while True:
            hits = await self.find(query, scopes[0], wanted)
            ours = [(memory, score) for memory, score in hits if memory and memory.scope in scopes]
            if len(ours) >= limit or len(hits) < wanted or wanted >= MAX_FETCH:
                return ours
            wanted = min(wanted * OVERFETCH, MAX_FETCH)

    async def _existing(self, memory: Memory) -> Memory | None:
        with suppress(Unsupported):
            if self.keeps_ids:
                stored = await self.fetch(memory.id)
                if stored and stored.scope != memory.scope:
                    raise StoreError(f"The id {memory.id!r} is taken in another scope.")
                return stored
        with suppress(Unsupported):
            for match in await self._search(memory.content, [memory.scope], 5):
                if gist(match.memory.content) == gist(memory.content):
                    return match.memory
        return None
