"""What memory asks of a store."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent.memory.records import Match, Memory, MemoryType, Scope, with_observations
from agent.messages import Message
from agent.models.base import Embedder, Model
from agent.search import VectorBackend


@dataclass(frozen=True, kw_only=True, slots=True)
class StoreConfig:
    """What a store's factory is given."""

    name: str
    path: Path
    dsn: str = field(default="", repr=False)
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    embedder: Embedder | None = None
    vectors: VectorBackend | None = None
    model: Model | None = None

    def refuse_options(self, *known: str) -> None:
        if unknown := sorted(set(self.options) - set(known)):
            raise ValueError(f"The {self.name} store has no option {unknown[0]!r}.")


class Unsupported(Exception):
    def __init__(self, operation: str) -> None:
        super().__init__(f"Unsupported: this memory store cannot {operation}.")


class StoreError(Exception):
    """The store could not be reached, or refused."""


class MemoryStore:
    """Override what you can do. The rest is unsupported, or built on what you did override."""

    lists_all = True
    """Whether `latest` is sure to miss nothing."""

    async def prepare(self) -> None:
        """Make files or tables ahead of their first use. Safe to repeat."""
        raise Unsupported("prepare its storage")

    async def add(self, memories: Sequence[Memory]) -> list[Memory]:
        """Return each as stored. One whose id is taken stays as it was, and that is returned."""
        raise Unsupported("save")

    async def get(self, scope: Scope, memory_id: str) -> Memory | None:
        return next((memory for memory in await self.all(scope) if memory.id == memory_id), None)

    async def get_all(self, scope: Scope, ids: Sequence[str]) -> list[Memory]:
        found = await asyncio.gather(*(self.get(scope, memory_id) for memory_id in ids))
        return [memory for memory in found if memory]

    async def replace(self, old: Memory, new: Memory) -> bool:
        """Return False, and change nothing, if what is stored is no longer `old`."""
        raise Unsupported("update")

    async def delete(self, scope: Scope, ids: Sequence[str]) -> None:
        """Ignore ids that this scope does not have."""
        raise Unsupported("delete")

    async def clear(self, scope: Scope) -> None:
        await self.delete(scope, [m.id for m in await self.all(scope) if m.scope == scope])

    async def delete_session(self, scope: Scope, session: str) -> int:
        """Delete what was learnt there, and the observations drawn from it. Return how many."""
        learnt = [m for m in await self.all(scope) if (m.scope, m.session) == (scope, session)]
        if learnt:
            await self.delete(scope, with_observations(learnt))
        return len(learnt)

    async def all(self, scope: Scope) -> list[Memory]:
        raise Unsupported("list")

    async def latest(self, scope: Scope, limit: int) -> list[Memory]:
        """Newest first."""
        return sorted(await self.all(scope), key=lambda memory: -memory.changed_at)[:limit]

    async def of_type(self, scope: Scope, kind: MemoryType, limit: int) -> list[Memory]:
        """Newest first."""
        chosen = [memory for memory in await self.all(scope) if memory.type == kind]
        return sorted(chosen, key=lambda memory: -memory.changed_at)[:limit]

    async def scopes(self, tenant: str) -> list[Scope]:
        """At least those of the tenant's scopes that hold a memory."""
        raise Unsupported("list scopes")

    async def search(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        """Filter by scope before ranking, or other people's memories crowd these out."""
        raise Unsupported("search")

    async def nearest(
        self, vector: Sequence[float], scopes: Sequence[Scope], limit: int
    ) -> list[Match]:
        """As `search`, by closeness to one of the embedder's vectors."""
        raise Unsupported("search by vector")

    async def recall(self, query: str, scopes: Sequence[Scope], limit: int) -> list[Match]:
        """The search before a turn, which may also offer memories that were not asked for."""
        return await self.search(query, scopes, limit)

    async def contents(self, scopes: Sequence[Scope]) -> list[Memory]:
        """Memories to list in brief before each turn, for the model to pick from."""
        return []

    async def pin(self, memory: Memory) -> Memory:
        """Keep it, in place of any with its id, and have `recall` offer it every time."""
        raise Unsupported("keep standing memories")

    async def guide(self, scope: Scope, guidance: str) -> None:
        """Keep what learning is told about this scope. Blank text removes it."""
        raise Unsupported("keep guidance")

    async def guidance(self, scope: Scope) -> str:
        return ""

    async def reflect(self, scope: Scope) -> list[Memory]:
        """Consolidate in this store's own way, in place of ours. Return what that added."""
        raise Unsupported("reflect")

    async def count_use(self, memories: Sequence[Memory]) -> None:
        raise Unsupported("count use")

    def digest(self, scope: Scope, session: str, said: Sequence[Message]) -> list[Memory]:
        """What this store keeps of the user's messages, beside what a model extracts."""
        return []

    async def close(self) -> None:
        return
