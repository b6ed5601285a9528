"""Writes what calls used, in batches, so that no reply waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from agent.messages import new_id
from gateway.background import Background
from gateway.core.budget.accounts import Account
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.store import Store
from gateway.store.usage import BilledCall, Cap, Counts, Hold, UsageSheets

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.1

_BATCH = 200
_RETRY_SECONDS = 0.5
_LAST_WRITE_SECONDS = 5

Watcher = Callable[[Account, Cap, Counts], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Charge:
    call: BilledCall
    account: Account
    caps: list[Cap]
    overran: bool
    """It used more than its hold, so Redis believes that there is more room than there is."""


class UsageWriter:
    def __init__(self, store: Store, sheets: UsageSheets, watcher: Watcher) -> None:
        """`watcher` is shown how each cap stands after a write."""
        self._store, self._sheets, self._watcher = store, sheets, watcher
        self._id, self._written = new_id(), 0
        self._begun: dict[Hold | None, BilledCall] = {}
        self._waiting: list[Charge] = []
        self._batch: list[Charge] = []
        """Kept as it is until Redis confirms it: a write that failed may have been applied."""
        self._unreplicated: dict[int, list[BilledCall]] = {}
        """The batches, by number, that a failover could still undo."""
        self._written_on = ""
        """The primary that has those."""
        self._overruns = 0
        self._writing = asyncio.Lock()
        self._tasks = Background()
        self._is_scheduled = False

    def begin(self, estimate: BilledCall) -> None:
        """Make its hold with the next batch, unless the call has ended by then."""
        self._begun[estimate.hold] = estimate
        self._schedule()

    def enter(self, charge: Charge) -> None:
        if self._begun.pop(charge.call.hold, None):
            charge = replace(charge, call=replace(charge.call, hold=None))
        self._waiting.append(charge)
        self._overruns += charge.overran
        self._schedule()

    @property
    def has_overrun(self) -> bool:
        return self._overruns > 0

    async def flush(self) -> None:
        """Write all that has been entered so far."""
        async with self._writing:
            await self._follow_primary()
            if begun := list(self._begun.values()):
                self._begun.clear()
                await self._sheets.begin(begun)
            if self._batch:
                await self._write_batch()
            for _ in range(0, len(self._waiting), _BATCH):
                self._begin_batch()
                await self._write_batch()

    def add_to(self, change: Change) -> Callable[[], None]:
        """Spare Redis a write, if no cap or replica waits on it. Call the result once it is stored.

        Until then the batch is still ours to write, and Redis counts it once.
        """
        due = self._waiting[:_BATCH]
        is_free = not (self._batch or self._writing.locked() or self._store.replicas)
        if not (due and is_free) or any(each.caps for each in due):
            return lambda: None
        batch = self._begin_batch()
        self._sheets.count(change, self._id, self._written + 1, [each.call for each in batch])
        return partial(self._confirm, batch)

    async def close(self) -> None:
        await self._tasks.close(_LAST_WRITE_SECONDS)
        for charge in self._batch + self._waiting:
            log.error("Redis is away, so this usage may not be counted: %s", charge.call)

    def _schedule(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._tasks.spawn(self._write_soon())

    async def _write_soon(self) -> None:
        pause = GATHER_SECONDS
        try:
            while self._begun or self._waiting or self._batch or self._unreplicated:
                await asyncio.sleep(pause)
                pause = _RETRY_SECONDS
                with suppress(StoreError):
                    await self.flush()
                    await self._await_replicas()
                    pause = GATHER_SECONDS
        finally:
            self._is_scheduled = False

    async def _follow_primary(self) -> None:
        """A new one is given what it may lack, in order, and skips what it has."""
        if (primary := await self._store.primary()) != self._written_on:
            for number, calls in list(self._unreplicated.items()):
                await self._sheets.write(self._id, number, calls, [])
            self._written_on = primary

    async def _await_replicas(self) -> None:
        if numbers := list(self._unreplicated):
            await self._store.confirm_writes(self._written_on)
            for number in numbers:
                del self._unreplicated[number]

    def _begin_batch(self) -> list[Charge]:
        self._batch, self._waiting = self._waiting[:_BATCH], self._waiting[_BATCH:]
        return self._batch

    async def _write_batch(self) -> None:
        batch = self._batch
        caps = {cap: charge.account for charge in batch for cap in charge.caps}
        calls = [charge.call for charge in batch]
        tabs = [cap.tab for cap in caps]
        standing = await self._sheets.write(self._id, self._written + 1, calls, tabs)
        self._confirm(batch)
        if self._store.replicas:
            self._unreplicated[self._written] = calls
        if caps:
            self._tasks.spawn(self._show(caps, standing))

    def _confirm(self, batch: list[Charge]) -> None:
        if batch is self._batch:
            self._overruns -= sum(charge.overran for charge in batch)
            self._batch, self._written = [], self._written + 1

    async def _show(self, caps: dict[Cap, Account], standing: list[Counts]) -> None:
        # The next call, or the next refusal, shows the same again.
        with suppress(StoreError):
            for (cap, account), counts in zip(caps.items(), standing, strict=True):
                await self._watcher(account, cap, counts)
