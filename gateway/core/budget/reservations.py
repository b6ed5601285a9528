"""Sets a call's greatest cost aside, and waits where only other reservations are in the way."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeGuard
from weakref import WeakValueDictionary

from gateway.background import Background, to_next_beat, wait_at_most
from gateway.core.budget.usage_writer import UsageWriter
from gateway.store.clients import StoreError
from gateway.store.signals import Signals
from gateway.store.usage import BilledCall, Cap, Counts, Hold, Obstacle, UsageSheets

_LOOK_AGAIN_SECONDS = 1
"""No signal tells of a hold that expired."""


class Reservations:
    def __init__(self, sheets: UsageSheets, books: UsageWriter, signals: Signals) -> None:
        self._sheets, self._books, self._signals = sheets, books, signals
        self._open: set[Hold] = set()
        self._queues: WeakValueDictionary[Cap, asyncio.Lock] = WeakValueDictionary()
        """Only the first in a queue asks Redis, so a crowd costs no more than its calls."""
        self._renewing, self._withdrawing = Background(), Background()

    async def make(
        self, worst: BilledCall, caps: Sequence[Cap], *, only_if_ample: bool
    ) -> Obstacle | None:
        """None once the call's hold is made. With `only_if_ample`, it does not wait for room.

        `caps` go from the widest to the narrowest.
        """
        assert worst.hold
        try:
            obstacle = self._queue_to_join(caps) or await self._try(
                worst, caps, only_if_ample=only_if_ample
            )
            while _is_crowded(obstacle) and not only_if_ample:
                obstacle = await self._wait_behind(obstacle.cap, worst, caps)
        except (asyncio.CancelledError, StoreError):
            # Redis may have made the hold, which would be charged in full if it were left to lapse.
            self._withdrawing.spawn(self._sheets.withdraw(worst.hold))
            raise
        if obstacle is None:
            self._keep(worst.hold)
        return obstacle

    def make_soon(self, estimate: BilledCall) -> None:
        """For a call that no cap covers, which therefore need not wait for Redis."""
        assert estimate.hold
        self._books.begin(estimate)
        self._keep(estimate.hold)

    async def extend(self, worst: BilledCall, caps: Sequence[Cap], used: Counts) -> Obstacle | None:
        """It never waits for room, since two streams could be waiting for each other."""
        with suppress(StoreError):  # The answer is paid for, and its length has a limit.
            await self._books.flush()
            return await self._sheets.extend(worst, caps, used)
        return None

    def end(self, hold: Hold) -> None:
        """Stop renewing it. The books release it, together with counting what the call used."""
        self._open.discard(hold)

    async def close(self) -> None:
        await self._renewing.close()
        await self._withdrawing.close(patience=1)

    def _keep(self, hold: Hold) -> None:
        self._open.add(hold)
        if not self._renewing:
            self._renewing.spawn(self._renew_forever())

    def _queue_to_join(self, caps: Sequence[Cap]) -> Obstacle | None:
        for cap in reversed(caps):
            if (queue := self._queues.get(cap)) and queue.locked():
                return Obstacle(cap, is_spent=False)
        return None

    async def _wait_behind(
        self, cap: Cap, worst: BilledCall, caps: Sequence[Cap]
    ) -> Obstacle | None:
        """Try until the hold is made, a cap is spent, or a narrower one is in the way.

        A wider one holds up this whole queue, so its first keeps its place while waiting for that.
        Were it to leave, all the others would ask in turn, and follow it.
        """
        settled, tab = asyncio.Event(), cap.tab
        async with self._queues.setdefault(cap, asyncio.Lock()):
            with self._signals.watching("settled", f"{tab.tenant}/{tab.scope}", settled.set):
                while True:
                    settled.clear()
                    found = await self._try(worst, caps)
                    while _is_crowded(found) and caps.index(found.cap) < caps.index(cap):
                        found = await self._wait_behind(found.cap, worst, caps)
                    if not _is_crowded(found) or found.cap != cap:
                        return found
                    # Only now, so that one write makes room for many.
                    await self._books.flush()
                    await wait_at_most(_LOOK_AGAIN_SECONDS, settled)

    async def _try(
        self, worst: BilledCall, caps: Sequence[Cap], *, only_if_ample: bool = False
    ) -> Obstacle | None:
        if self._books.has_overrun:
            await self._books.flush()
        return await self._sheets.reserve(worst, caps, only_if_ample=only_if_ample)

    async def _renew_forever(self) -> None:
        while True:
            await asyncio.sleep(to_next_beat(self._sheets.hold_seconds / 4))
            if self._open:
                with suppress(StoreError):
                    await self._sheets.renew(self._open)


def _is_crowded(obstacle: Obstacle | None) -> TypeGuard[Obstacle]:
    return obstacle is not None and not obstacle.is_spent
