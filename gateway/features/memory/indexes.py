"""Each tenant's search index and what reads it. A process holds only a few open at once."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents import Collection
from agent.home import cache_home
from agent.memory import IndexedStore, MemoryService, MemoryStore, Scope, memory_tools, own_scope
from agent.run import Identity, Run
from agent.search import PgVectors, SearchIndex
from agent.sessions.search import HistorySearch
from agent.tools.base import Tool
from gateway.background import Background
from gateway.config.memory import REDIS
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.features.history.guests import RoomsDocuments, searchable
from gateway.features.history.speakers import Speakers
from gateway.features.memory.notes import withdraw_everywhere
from gateway.features.memory.search_terms import TenantTerms
from gateway.features.outside.exposure import Exposure
from gateway.ids import reference
from gateway.store.ledger import RedisLedger, history_lengths
from gateway.store.memories import MemoryVersions, RedisMemories

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

MOST_OPEN = 24

_CLOSING_SECONDS = 10


def index_path(config: Config, tenant: str) -> Path:
    """With `redis_url`, the data folder may be a shared volume, where SQLite is not safe."""
    settings = config.gateway
    if settings.redis_url is None:
        return settings.data_dir / "indexes" / f"{tenant}.db"
    return cache_home() / reference(str(settings.data_dir)) / f"{tenant}.db"


def drop_index(config: Config, tenant: str) -> None:
    """This host's, with its vectors and SQLite's journals."""
    index = index_path(config, tenant)
    for file in (index, *index.parent.glob(f"{index.name}[-.]*")):
        file.unlink(missing_ok=True)


class TenantIndex:
    """Making one does no I/O."""

    def __init__(self, gateway: "Gateway", tenant: Tenant, indexes: "TenantIndexes") -> None:
        config, settings, store = gateway.config, tenant.memory, gateway.store
        refill = indexes.refill
        self.users = 0
        self._lengths = partial(history_lengths, store)
        self._hidden = config.files
        embedder = gateway.models.embedder(tenant, settings.embedder) if settings.embedder else None
        self._index = SearchIndex(
            index_path(config, tenant.name),
            embedder,
            PgVectors(settings.vectors.get_secret_value()) if settings.vectors else None,
            on_damage=partial(_report_damage, gateway, tenant.name),
        )
        records: MemoryStore
        if settings.store == REDIS:
            records = RedisMemories(store, self._index, indexes.heads)
        else:
            records = settings.open_store(config.tenant_dir(tenant.name) / "memories", embedder)
            if isinstance(records, IndexedStore):
                records.index = self._index
        self.memory = MemoryService(records, settings.guidance, partial(withdraw_everywhere, store))
        self.history = HistorySearch(
            self._index,
            partial(RedisLedger, store),
            indexes.speakers.visible,
            searchable,
            TenantTerms(tenant, gateway.names, indexes.speakers.visible),
        )
        self.documents = RoomsDocuments(
            self._index,
            config.gateway.data_dir,
            tenant=tenant.name,
            folder=config.tenant_dir(tenant.name),
            knowledge=tenant.knowledge.folder(config.tenant_dir(tenant.name)),
            guests=tenant.knowledge.guests,
            processors=gateway.files.processors,
            refill=refill and partial(refill, tenant),
        )

    @property
    def knowledge(self) -> Collection:
        assert self.documents.knowledge
        return self.documents.knowledge

    @cached_property
    def tools(self) -> dict[str, Tool]:
        tools = memory_tools(self.memory, _has_outside) + self.history.tools()
        return {tool.name: tool for tool in tools + self.documents.tools(hide=self._hidden)}

    async def sweep(self) -> None:
        """Drop from this host's index what was erased on another, and what damage hides."""
        await self._index.verify()
        if isinstance(self.memory.store, IndexedStore):
            await self.memory.store.refresh()
        await self.history.sweep(lengths=self._lengths)
        await self.documents.sweep()

    async def follow_erasures(self, erased: Sequence[Identity]) -> None:
        """As `sweep`, for these sessions and for what belongs to their person or group."""
        if owners := [who for who in erased if own_scope(who)]:
            if isinstance(self.memory.store, IndexedStore):
                scopes = [Scope(owners[0].tenant, "team"), *filter(None, map(own_scope, owners))]
                await self.memory.store.refresh(scopes)
            for who in owners:
                await self.documents.sweep(who)
        await self.history.sweep((who.tenant, who.session) for who in erased)

    async def close(self) -> None:
        try:
            await self.memory.close()
        finally:
            await self._index.close()


async def _has_outside(run: Run) -> bool:
    return await Exposure.of(run).is_loaded(run)


async def _report_damage(gateway: "Gateway", tenant: str, damage: str) -> None:
    name = gateway.config.name_of(tenant)
    text = (
        f"The search index of {name} on {socket.gethostname()} was damaged ({damage}). It is "
        "being rebuilt, and nothing is lost. If this happens again, check that host's disk."
    )
    await gateway.operator.tell(f"index/{tenant}", text)


class TenantIndexes(Service):
    def __init__(self, gateway: "Gateway", speakers: Speakers) -> None:
        super().__init__(gateway)
        self.speakers = speakers
        self.heads = MemoryVersions(self.store)
        self.refill: Callable[[Tenant], Awaitable[object]] | None = None
        """Set by whoever keeps the knowledge folders indexed."""
        self._open: dict[str, TenantIndex] = {}
        """The least recently used first."""
        self._freed = asyncio.Event()
        self._closing = Background()

    def retire_all(self) -> None:
        for name in list(self._open):
            self._retire(name)

    @asynccontextmanager
    async def of(self, tenant: Tenant) -> AsyncIterator[TenantIndex]:
        name = tenant.name
        while name not in self._open and len(self._open) >= MOST_OPEN:
            if idle := next((n for n, shelf in self._open.items() if not shelf.users), None):
                self._retire(idle)
            else:
                self._freed.clear()
                await self._freed.wait()
        current = self.gateway.config.tenants.get(name, tenant)
        shelf = self._open.pop(name, None) or TenantIndex(self.gateway, current, self)
        self._open[name] = shelf
        shelf.users += 1
        try:
            yield shelf
        finally:
            shelf.users -= 1
            if not shelf.users:
                self._freed.set()
                if self._open.get(name) is not shelf:
                    self._closing.spawn(shelf.close())

    async def close(self) -> None:
        self.retire_all()
        await self._closing.close(_CLOSING_SECONDS)

    def _retire(self, name: str) -> None:
        """One that is in use is closed by its last user."""
        if not (shelf := self._open.pop(name)).users:
            self._closing.spawn(shelf.close())
