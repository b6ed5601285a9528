"""Keeps this host's indexes in step with the ledgers, and clear of what was erased elsewhere."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from agent.run import Identity
from agent.sessions import LedgerError
from gateway.background import wait_at_most
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.personal_data import Erasure
from gateway.core.turns.turn import Turn
from gateway.features.memory.indexes import TenantIndexes, index_path

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

ERASED = "erased"
"""The signal that has every host sweep a tenant's index at once."""
CATCH_UP_SECONDS = 60.0
SWEEP_SECONDS = 3600.0

_ERASED_IN = "erased-in"
"""The signal that has every host follow one erasure."""
_REST = 100
"""A sweep of very many chats is slow, so the next waits at least so many times as long."""


class IndexUpkeep(Service):
    """None of this has to last: a search first catches up with whatever was missed."""

    def __init__(self, gateway: "Gateway", indexes: TenantIndexes) -> None:
        super().__init__(gateway)
        self._indexes = indexes
        self._behind: dict[str, set[str]] = defaultdict(set)
        self._unswept: set[str] = set()
        self._unfollowed: dict[str, list[Identity]] = {}
        """By tenant, while its erasures are being followed."""
        self._news = asyncio.Event()
        self._watching = ExitStack()
        self._work: asyncio.Task[None] | None = None

    def configure(self, config: Config) -> None:
        self._watching.close()
        for name in config.tenants:
            watch = self.store.signals.watching(ERASED, name, partial(self._erased, name))
            self._watching.enter_context(watch)
        self._watching.enter_context(self.store.signals.reading(_ERASED_IN, self._erased_in))
        if self._work is None:
            self._work = self.gateway.background.spawn(self._work_forever())

    def conclude(self, turn: Turn) -> None:
        if turn.session.is_chat:
            self._behind[turn.tenant.name].add(turn.session)

    def announce(self, turn: Turn, erasure: Erasure) -> None:
        who = erasure.who
        owner = (who.person, who.group) if erasure.takes_belongings else (None, None)
        turn.change.signal(_ERASED_IN, json.dumps([who.tenant, who.session, *owner]))

    def close(self) -> None:
        self._watching.close()

    def _erased(self, tenant: str) -> None:
        self._unswept.add(tenant)
        self._news.set()

    def _erased_in(self, text: str) -> None:
        tenant, session, person, group = json.loads(text)
        if tenant not in self._unfollowed:
            self._unfollowed[tenant] = []
            self.gateway.background.spawn(self._follow(tenant))
        who = Identity(tenant=tenant, session=session, person=person, group=group)
        self._unfollowed[tenant].append(who)

    async def _follow(self, name: str) -> None:
        """What fails here is left to the next sweep."""
        try:
            while erased := self._unfollowed[name]:
                self._unfollowed[name], config = [], self.gateway.config
                if name in config.tenants and index_path(config, name).exists():
                    async with self._indexes.of(config.tenants[name]) as shelf:
                        await shelf.follow_erasures(erased)
        finally:
            del self._unfollowed[name]

    async def _work_forever(self) -> None:
        next_sweep = 0.0
        while True:
            await wait_at_most(CATCH_UP_SECONDS, self._news)
            self._news.clear()
            tenants = self.gateway.config.tenants
            began = time.monotonic()
            if is_time := began >= next_sweep:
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
            if is_time:
                next_sweep = began + max(SWEEP_SECONDS, _REST * (time.monotonic() - began))

    async def _tend(self, tenant: Tenant, sessions: set[str], *, sweep: bool) -> None:
        sweep = sweep and index_path(self.gateway.config, tenant.name).exists()
        if sweep or sessions:
            async with self._indexes.of(tenant) as shelf:
                if sweep:
                    await shelf.sweep()
                for session in sessions:
                    with suppress(LedgerError):  # Its next turn says so.
                        await shelf.history.catch_up(tenant.name, session)
