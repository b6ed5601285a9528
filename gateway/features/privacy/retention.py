"""Erases a tenant's history and memories once they are older than it keeps them."""

from collections.abc import Mapping
from functools import partial

from agent.memory import Unsupported
from gateway.config.schema import Config
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import Feature, TimerHandler
from gateway.features.memory.index_upkeep import ERASED
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.privacy.erase import Erasure
from gateway.features.privacy.orders import Order
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.ledger import RedisLedger, sessions_older
from gateway.store.personal_data import drop_dead_letters

SESSIONS_A_STEP = 50
"""Each takes a turn, and people's messages must not queue behind thousands."""

_DAY = 24 * 3600
_STEP_SECONDS = 3
_FIRST_SECONDS = 60


class Retention(Feature):
    def timers(self) -> Mapping[str, TimerHandler]:
        return {
            "old-history": partial(background_jobs.do, self.store, self._history),
            "old-memories": partial(background_jobs.do, self.store, self._memories),
        }

    async def configure(self, config: Config) -> None:
        change = Change()
        for name, tenant in config.tenants.items():
            for what, kept in tenant.retention:
                if kept:
                    background_jobs.ask(
                        change, f"old-{what}", name, min(_period(kept), _FIRST_SECONDS)
                    )
        if change.steps:
            await self.store.commit(change)

    async def _history(self, name: str, lease: Lease) -> Change:
        change, tenant = Change(), self.gateway.config.tenants.get(name)
        if tenant is None or not (kept := tenant.retention.history):
            return change
        before = self.store.clock.cutoff(kept)
        sessions = await sessions_older(self.store, name, before, SESSIONS_A_STEP)
        for session in sessions:
            self.gateway.feature(Erasure).order(
                change, name, session, Order(what="expired", before=before)
            )
            # Its turn sets the true time. Should that fail, it comes up again next time.
            RedisLedger(self.store, name, session).set_oldest(change, before + _period(kept))
        if await drop_dead_letters(self.store, name, lambda letter: letter.created_at < before):
            ask_for_scrub(change, self.gateway.config)
        more = len(sessions) == SESSIONS_A_STEP
        return background_jobs.ask(
            change, "old-history", name, _STEP_SECONDS if more else _period(kept)
        )

    async def _memories(self, name: str, lease: Lease) -> Change:
        change, tenant = Change(), self.gateway.config.tenants.get(name)
        if tenant is None or not (kept := tenant.retention.memories):
            return change
        try:
            async with self.gateway.feature(TenantIndexes).of(tenant) as shelf:
                if await shelf.memory.delete_older(name, self.store.clock.cutoff(kept)):
                    ask_for_scrub(change.signal(ERASED, name), self.gateway.config)
        except Unsupported as error:
            text = f"tenants.{tenant.label}.retention.memories has no effect. {error}"
            await self.gateway.operator.tell(f"retention/{name}", text)
        return background_jobs.ask(change, "old-memories", name, _period(kept))


def _period(kept: float) -> float:
    """How long past its time something may last."""
    return min(max(kept / 10, 1), _DAY)
