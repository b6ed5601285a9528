"""Memory as a run sees it. Every question of who may read or write what is settled here."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress

from agent.memory.ranking import by_overlap, rank, recall_from
from agent.memory.records import (
    CURATED,
    MAX_CHARS,
    MAX_STANDING,
    Match,
    Memory,
    MemoryType,
    Scope,
    ScopeKind,
    gist,
    own_scope,
    stable_id,
    visible_scopes,
    with_observations,
)
from agent.memory.stores.base import MemoryStore, Unsupported
from agent.memory.telling import notes_on
from agent.run import Identity

log = logging.getLogger(__name__)

KEPT_VERSIONS = 5
EDIT_ATTEMPTS = 20
POOL = 4
"""How many candidates are ranked for each one that is returned."""

OnDelete = Callable[[Scope, Sequence[str]], Awaitable[None]]


class Refused(Exception):
    """The identity may not do that. The text is fit for the model."""


class MemoryService:
    def __init__(
        self, store: MemoryStore, guidance: str = "", on_delete: OnDelete | None = None
    ) -> None:
        """`guidance` steers learning in every scope, ahead of a scope's own.

        `on_delete` hears the ids of deleted memories, to erase the notes that quote them.
        """
        self.store, self._guidance, self._on_delete = store, guidance, on_delete
        self._counting: set[asyncio.Task[None]] = set()

    async def prepare(self) -> None:
        """Find a bad path or a newer format now, not in someone's turn."""
        with suppress(Unsupported):
            await self.store.prepare()

    async def save(
        self,
        identity: Identity,
        content: str,
        scope: ScopeKind | None = None,
        *,
        type: MemoryType = "fact",  # noqa: A002
        importance: float = 0.5,
        tags: Sequence[str] = (),
        outside: bool = False,
    ) -> Memory:
        """Save to the identity's own scope, unless another is named."""
        if type in CURATED:
            raise ValueError(f"A memory of type {type!r} is made by `pin` or `guide`.")
        memory = Memory(
            scope=_writable(identity, scope),
            authors=_authors(identity, scope),
            content=content.strip(),
            type=type,
            importance=importance,
            tags=tuple(tags),
            session=identity.session,
            outside=outside,
        )
        return await self.add(memory)

    async def add(self, memory: Memory) -> Memory:
        """Store a memory once: its id comes from its text. Nothing checks who is asking."""
        text, attempts = gist(memory.content), itertools.count()
        while True:
            id_ = stable_id(memory.scope, text, str(next(attempts)))
            (stored,) = await self.store.add([memory.model_copy(update={"id": id_})])
            if stored.id != id_ or gist(stored.content) == text:
                return stored
            # That id's memory has been edited since, and now says something else.

    async def pin(self, scope: Scope, name: str, content: str) -> Memory:
        """Have recall offer this every time, in place of what was pinned under that name."""
        id_ = stable_id(scope, "standing", name)
        others = {m.id for m in await self.of_type(scope, "standing", MAX_STANDING)} - {id_}
        if len(others) >= MAX_STANDING:
            raise Refused(f"That scope has {MAX_STANDING} standing memories. Delete one first.")
        memory = Memory(id=id_, scope=scope, content=_whole(content), type="standing", tags=(name,))
        return await self.store.pin(memory)

    async def guide(self, scope: Scope, guidance: str) -> None:
        """Tell learning what this scope's memory is for, and its rules. Blank text removes it."""
        if scope.kind == "team":
            raise ValueError("Learning never writes the team's memory. Guide a person or a group.")
        await self.store.guide(scope, _whole(guidance))

    async def guidance(self, scope: Scope) -> str:
        return f"{self._guidance}\n{await self.store.guidance(scope)}".strip()

    async def of_type(self, scope: Scope, kind: MemoryType, limit: int = 20) -> list[Memory]:
        """Newest first."""
        return [m for m in await self.store.of_type(scope, kind, limit) if m.scope == scope]

    async def latest(self, scope: Scope, limit: int) -> list[Memory]:
        """Newest first."""
        found = await self.store.latest(scope, limit + 1)  # One may be its guidance.
        return [memory for memory in found if _is_shown(memory, [scope])][:limit]

    async def nearest(
        self, identity: Identity, vector: Sequence[float], limit: int = 5
    ) -> list[Memory]:
        """The memories that are closest to one of the embedder's vectors."""
        scopes = visible_scopes(identity)
        matches = await self.store.nearest(vector, scopes, limit)
        return [match.memory for match in matches if _is_shown(match.memory, scopes)]

    async def search(self, identity: Identity, query: str, limit: int = 5) -> list[Memory]:
        """Only memories that match."""
        matches = await self._candidates(identity, query, limit, before_turn=False)
        return [match.memory for match in matches[:limit]]

    async def recall(self, identity: Identity, query: str, limit: int = 5) -> list[Memory]:
        """What to show before a turn: the best matches or the latest, and small scopes whole."""
        matches = await self._candidates(identity, query, limit, before_turn=True)
        best = [match.memory for match in matches if not match.standing][:limit]
        if best:  # A reply does not wait for this write.
            task = asyncio.create_task(self._count_use(best))
            self._counting.add(task)
            task.add_done_callback(self._counting.discard)
        return best + [m.memory for m in matches if m.standing and m.memory not in best]

    async def contents(self, identity: Identity) -> list[Memory]:
        """What the store lists for a model to pick from."""
        scopes = visible_scopes(identity)
        return [memory for memory in await self.store.contents(scopes) if _is_shown(memory, scopes)]

    async def notes(self, identity: Identity, query: str, limit: int = 5) -> tuple[str, ...]:
        """What `recall` gives, then the rest of the store's contents, as a model is shown them."""
        recalled, listed = await self.recall(identity, query, limit), await self.contents(identity)
        return notes_on(recalled, [memory for memory in listed if memory not in recalled])

    async def get_all(self, identity: Identity, ids: Collection[str]) -> list[Memory]:
        """Those that exist and are open to the identity."""
        found: list[Memory] = []
        for scope in visible_scopes(identity):
            if left := sorted(set(ids) - {memory.id for memory in found}):
                found += [m for m in await self.store.get_all(scope, left) if _is_shown(m, [scope])]
        return found

    async def get(self, identity: Identity, memory_id: str) -> Memory:
        """Someone else's memory is refused in the same words as one that does not exist."""
        for scope in visible_scopes(identity):
            if (memory := await self.store.get(scope, memory_id)) and _is_shown(memory, [scope]):
                return memory
        raise Refused(f"There is no memory {memory_id!r}. Find its id with memory_recall.")

    async def update(
        self,
        identity: Identity,
        memory_id: str,
        content: str,
        scope: ScopeKind | None = None,
        *,
        outside: bool = False,
    ) -> Memory:
        """As with saving, the team's memory changes only when `scope` names it."""
        for _ in range(EDIT_ATTEMPTS):
            old = await self.get(identity, memory_id)
            if old.scope.kind == "team" and scope != "team":
                raise Refused('The whole team reads that memory. To change it, pass scope="team".')
            if scope not in (None, old.scope.kind):
                raise Refused("A memory cannot move to another scope. Save it there instead.")
            if old.content == content.strip() and (outside or not old.outside):
                return old
            changes = {
                "content": content.strip(),
                "updated_at": time.time(),
                "earlier": (old.content, *old.earlier)[:KEPT_VERSIONS],
                "observations": (),
                "outside": outside,
                "authors": _authors(identity, scope, old.authors),
            }
            is_reworded = old.content != content.strip()
            new = Memory.model_validate(
                dict(old) | (changes if is_reworded else {"outside": False})
            )
            if await self.store.replace(old, new):
                with suppress(Unsupported):
                    await self._delete(old.scope, old.observations if is_reworded else ())
                return new
        raise Refused("That memory keeps changing. Try again later.")

    async def delete(self, identity: Identity, memory_id: str) -> None:
        """Delete a memory, and the observations that were drawn from it."""
        memory = await self.get(identity, memory_id)
        await self.discard(memory.scope, [memory])

    async def discard(self, scope: Scope, memories: Sequence[Memory]) -> None:
        """As `delete`, for many at once. Nothing checks who is asking."""
        await self._delete(scope, with_observations(memories))

    async def export(self, scope: Scope) -> list[Memory]:
        """Everything in a scope, oldest first."""
        memories = [memory for memory in await self.store.all(scope) if memory.scope == scope]
        return sorted(memories, key=lambda memory: memory.created_at)

    async def erase(self, scope: Scope) -> None:
        await self.store.clear(scope)

    async def delete_session(self, identity: Identity) -> int:
        """Delete what was learnt in this session, in the scopes open to it. Return how many."""
        scopes = visible_scopes(identity)
        return sum([await self.store.delete_session(scope, identity.session) for scope in scopes])

    async def delete_older(self, tenant: str, before: float) -> int:
        """Delete a tenant's memories that last changed before this time. Return how many."""
        count = 0
        for scope in await self.store.scopes(tenant):
            old = [memory for memory in await self.export(scope) if memory.changed_at < before]
            await self.discard(scope, old)
            count += len(old)
        return count

    async def close(self) -> None:
        await asyncio.gather(*self._counting)
        await self.store.close()

    async def _delete(self, scope: Scope, ids: Sequence[str]) -> None:
        if ids:
            await self.store.delete(scope, ids)
            if self._on_delete:
                await self._on_delete(scope, ids)

    async def _candidates(
        self, identity: Identity, query: str, limit: int, before_turn: bool
    ) -> list[Match]:
        if not (scopes := visible_scopes(identity)):
            return []
        find = self.store.recall if before_turn else self.store.search
        try:
            matches = await find(query, scopes, limit * POOL)
        except Unsupported:
            memories = [memory for scope in scopes for memory in await self.store.all(scope)]
            matches = await asyncio.to_thread(
                recall_from if before_turn else by_overlap, query, memories
            )
        return rank(match for match in matches if _is_shown(match.memory, scopes))

    async def _count_use(self, memories: list[Memory]) -> None:
        try:
            await self.store.count_use(memories)
        except Unsupported:
            pass
        except Exception:
            log.exception("could not count the use of memories")


def _is_shown(memory: Memory, scopes: Sequence[Scope]) -> bool:
    """A store is trusted to find, never to keep people apart."""
    return memory.scope in scopes and memory.type != "guidance"


def _whole(text: str) -> str:
    if len(text := text.strip()) > MAX_CHARS:
        raise ValueError(f"That has {len(text):,} characters, and the most is {MAX_CHARS:,}.")
    return text


def _writable(identity: Identity, kind: ScopeKind | None) -> Scope:
    scopes = {scope.kind: scope for scope in visible_scopes(identity)}
    if scope := scopes.get(kind) if kind else own_scope(identity):
        return scope
    choices = " or ".join(f'scope="{name}"' for name in scopes)
    advice = f"If it is meant to be shared that way, use {choices}." if scopes else ""
    raise Refused(f"No {kind or 'private'} memory is open in this chat. {advice}".strip())


def _authors(
    identity: Identity, scope: ScopeKind | None, earlier: Sequence[str] = ()
) -> tuple[str, ...]:
    is_named = scope == "team" and identity.person and identity.person not in earlier
    return (*earlier, str(identity.person)) if is_named else tuple(earlier)
