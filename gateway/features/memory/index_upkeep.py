"""Keeps this host's indexes in step with the ledgers, and clear of what was erased elsewhere."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from gateway.background import wait_at_most
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.features.memory.indexes import TenantIndexes, index_path

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

ERASED = "erased"
"""The signal that has every host sweep a tenant's index at once."""
CATCH_UP_SECONDS = 60.0
SWEEP_SECONDS = 3600.0


class IndexUpkeep(Service):
    """None of this has to last: a search first catches up with whatever was missed."""

    def __init__(self, gateway: "Gateway", indexes: TenantIndexes) -> None:
        super().__init__(gateway)
        self._indexes = indexes
        self._behind: dict[str, set[str]] = defaultdict(set)
        self._unswept: set[str] = set()
        self._news = asyncio.Event()
        self._watching = ExitStack()
        self._work: asyncio.Task[None] | None = None

    def configure(self, config: Config) -> None:
        self._watching.close()
        for name in config.tenants:
            watch = self.store.signals.watching(ERASED, name, partial(self._erased, name))
            self._watching.enter_context(watch)
        if self._work is None:
            self._work = self.gateway.background.spawn(self._work_forever())

    def conclude(self, turn: Turn) -> None:
        if turn.session.is_chat:
            self._behind[turn.tenant.name].add(turn.session)

    def close(self) -> None:
        self._watching.close()

    def _erased(self, tenant: str) -> None:
        self._unswept.add(tenant)
        self._news.set()

    async def _work_forever(self) -> None:
        next_sweep = 0.0
        while True:
            await wait_at_most(CATCH_UP_SECONDS, self._news)
            self._news.clear()
            tenants = self.gateway.config.tenants
            if time.monotonic() >= next_sweep:
                next_sweep = time.monotonic() + SWEEP_SECONDS
                self._unswept.update(tenants)
            unswept, behind = self._unswept, self._behind
            self._unswept, self._behind = set(), defaultdict(set)
            for name in tenants.keys() & {*unswept, *behind}:
                try:
                    await self._tend(tenants[name], behind[name], sweep=name in unswept)
                except Exception:
                    log.exception(
                        "an index could not be brought up to date", extra={"tenant": name}
                    )

    async def _tend(self, tenant: Tenant, sessions: set[str], *, sweep: bool) -> None:
        sweep = sweep and index_path(self.gateway.config, tenant.name).exists()
        if sweep or sessions:
            async with self._indexes.of(tenant) as shelf:
                if sweep:
                    await shelf.sweep()
                for session in sessions:
                    await shelf.history.catch_up(tenant.name, session)
