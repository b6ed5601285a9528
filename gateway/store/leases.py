"""Keeps this process's leases alive, and stops whatever loses one."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent.outcome import Abort
from gateway.background import to_next_beat
from gateway.store.change import Change, Lease
from gateway.store.clients import Script, StoreError, connect
from gateway.store.keys import key

log = logging.getLogger(__name__)


class LeaseLost(Abort):
    """Another process may be doing this work now."""


class Leases:
    def __init__(self, url: str, seconds: float) -> None:
        self.seconds = seconds
        # A connection of its own, so that a busy pool cannot cost us a lease.
        self._client = connect(url, connections=1)
        self._acquire = Script(self._client, seconds, "lease", "acquire")
        self._renew = Script(self._client, seconds, "renew")
        self._held: dict[Lease, tuple[asyncio.Timeout, float]] = {}

    async def acquire(self, name: str) -> Lease | None:
        token = self._acquire.new_token()
        return Lease(name, token) if await self._acquire(token, name=name) else None

    @staticmethod
    def release(change: Change, lease: Lease) -> Change:
        return change.holding(lease).command("DEL", key("lease", lease.name))

    @asynccontextmanager
    async def keep(self, lease: Lease) -> AsyncIterator[None]:
        """Renew the lease while the block runs. Its loss cancels that and raises `LeaseLost`."""
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._held[lease] = (scope, time.monotonic())
                yield
        except TimeoutError:
            if scope.expired():
                raise LeaseLost(lease.name) from None
            raise
        finally:
            self._held.pop(lease, None)

    def is_surely_held(self, lease: Lease) -> bool:
        """Without asking Redis: whether it was renewed so lately that it will hold a while yet."""
        kept = self._held.get(lease)
        return kept is not None and time.monotonic() - kept[1] < self.seconds / 2

    async def renew_forever(self) -> None:
        while True:
            await asyncio.sleep(to_next_beat(self.seconds / 4))
            if self._held:
                await self._renew_all()

    async def close(self) -> None:
        await self._client.aclose()

    async def _renew_all(self) -> None:
        leases, began = list(self._held), time.monotonic()
        try:
            async with asyncio.timeout(self.seconds / 2):
                indexes = await self._renew(leases=[(each.name, each.token) for each in leases])
        except (StoreError, TimeoutError):
            lost = {each for each, (_, at) in self._held.items() if began - at > self.seconds}
        else:
            lost = {leases[index] for index in indexes}
            for lease in self._held.keys() & leases:
                self._held[lease] = (self._held[lease][0], began)
        for lease in self._held.keys() & lost:
            self._held.pop(lease)[0].reschedule(0)
