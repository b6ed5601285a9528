"""Long-term memory, knowledge and search."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents.rag import own_folder
from agent.memory import StoreError, Unsupported
from agent.outcome import Outcome
from agent.run import Run
from gateway.config.schema import Config
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import Ability, ChatCommand, EntryHandler, Feature, TimerHandler
from gateway.core.personal_data import Erasure, Inventory, Subject
from gateway.core.retention import begin_retention, next_look
from gateway.core.turns.turn import Turn
from gateway.features.history.speakers import Speakers
from gateway.features.memory import notes
from gateway.features.memory.command import MemoryCommand
from gateway.features.memory.index_upkeep import ERASED, IndexUpkeep
from gateway.features.memory.indexes import TenantIndexes, drop_index
from gateway.features.memory.knowledge import KnowledgeFolders
from gateway.features.memory.learning import LEARN, Learner
from gateway.features.memory.personal_data import Belongings, memories_of
from gateway.features.memory.recall import Recall
from gateway.store import background_jobs
from gateway.store.change import Change, Lease

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_OLD = "old-memories"


class Memories(Feature):
    tools = (
        *("memory_save", "memory_recall", "memory_update", "memory_delete"),
        *("search-session-memory", "search-tenant-memory", "rag_query", "rag_ingest"),
    )

    def __init__(self, gateway: "Gateway", speakers: Speakers) -> None:
        super().__init__(gateway)
        self.indexes = TenantIndexes(gateway, speakers)
        self.knowledge = KnowledgeFolders(gateway, self.indexes)
        self._recall = Recall(gateway, self.indexes, self.knowledge)
        self._learner = Learner(gateway, self.indexes)
        self._upkeep = IndexUpkeep(gateway, self.indexes)

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        return KnowledgeFolders.warnings(config)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("memory", MemoryCommand(self.gateway, self.indexes, self._learner).run)]

    def entries(self) -> Mapping[str, EntryHandler]:
        return {notes.WITHDRAW.name: notes.withdraw_here}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {
            **self._learner.line.timers(),
            _OLD: partial(background_jobs.do, self.store, self._delete_old),
        }

    async def configure(self, config: Config) -> None:
        self.indexes.retire_all()
        self.knowledge.configure(config)
        self._recall.watch()
        self._upkeep.configure(config)
        kept = {name: tenant.retention.memories for name, tenant in config.tenants.items()}
        await begin_retention(self.store, _OLD, kept)

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        advice = (
            "Save lasting facts and dated plans with memory_save. Relevant ones come back in notes."
        )
        yield Ability(name="memory", tool="memory_save", advice=advice)

    async def equip(self, turn: Turn, run: Run) -> None:
        await self._recall.equip(turn, run)

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        self._learner.conclude(turn)
        self._upkeep.conclude(turn)

    async def abandon(self, turn: Turn) -> None:
        self._learner.abandon(turn)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        # Whoever is learning from this session has read what is now gone.
        await self.store.commit(background_jobs.interrupt(Change(), LEARN, turn.claim.session))
        if not turn.session.is_chat:
            return
        self._upkeep.announce(turn, erasure)
        if erasure.is_retention:  # Nobody waits for it, so the index follows many at a time.
            return
        async with self.indexes.of(turn.tenant) as shelf:
            await shelf.history.catch_up(turn.tenant.name, turn.session)
            if erasure.takes_belongings and erasure.order.words:
                documents = shelf.documents.own(erasure.who)
                if documents.folder.exists():
                    await documents.sync()
        try:
            if erasure.takes_belongings:
                await Belongings(self.indexes, erasure).erase()
        except (Unsupported, StoreError) as error:
            turn.fail(f"memories were not erased: {error}", "forget_memories_stay")

    async def export(self, subject: Subject) -> Mapping[str, object]:
        home = self.gateway.config.tenant_dir(subject.tenant.name)
        documents = subject.folders("documents", partial(own_folder, home))
        return {"memories": await memories_of(self.indexes, subject), **documents}

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        home = self.gateway.config.tenant_dir(erasure.tenant.name)
        return {own_folder(home, erasure.who): "documents"}

    async def take_stock(self, erasure: Erasure, inventory: Inventory) -> None:
        with suppress(Unsupported, StoreError):
            await Belongings(self.indexes, erasure).take_stock(inventory)

    async def release(self, tenant: str) -> None:
        await self.knowledge.stop(tenant)
        await asyncio.to_thread(drop_index, self.gateway.config, tenant)

    async def close(self) -> None:
        self._upkeep.close()
        self._recall.close()
        self.knowledge.close()
        await self.indexes.close()

    async def _delete_old(self, name: str, lease: Lease) -> Change:
        tenant = self.gateway.config.tenants.get(name)
        if tenant is None or not (kept := tenant.retention.memories):
            return Change()
        change = next_look(_OLD, name, kept)
        try:
            async with self.indexes.of(tenant) as shelf:
                if await shelf.memory.delete_older(name, self.store.clock.cutoff(kept)):
                    ask_for_scrub(change.signal(ERASED, name), self.gateway.config)
        except Unsupported as error:
            text = f"tenants.{tenant.label}.retention.memories has no effect. {error}"
            await self.gateway.operator.tell(f"retention/{name}", text)
        return change
