"""Waits until replicas have a write, so that a failover cannot take back what we promised on it.

receipt:<id>  left by such a write, until the replicas are asked about it

WAIT counts only what its own connection has changed. So a write leaves a receipt, even if all else
in it is refused as a duplicate, and one connection deletes receipts and then waits. Replicas copy
in order: one that has the deletion has all before it. And if the receipt is not there to delete,
the write went to a primary that has since been replaced.
"""

import asyncio
import time
from typing import Any

from agent.messages import new_id
from gateway.background import Background
from gateway.store.change import Change
from gateway.store.clients import StoreError, connect
from gateway.store.keys import key, milliseconds
from gateway.store.pools import SentinelPool

WAIT_SECONDS = 1.0
"""A write may sit out one wait before its own, and Slack and Zoom give us three seconds."""
PATIENCE_SECONDS = 60.0
"""Turns and replies are held for so long. It is twice what Sentinel takes to miss a primary."""
ADVICE = "Bring a replica back, or lower gateway.replicas and restart."
NEW_PRIMARY = "the primary has changed"

_RECEIPT_SECONDS = 60


class NotReplicated(StoreError):
    """The write may be stored, but a failover could undo it."""


class Replicas:
    def __init__(self, url: str, wanted: int) -> None:
        self.wanted = wanted
        self.are_short = False
        """Whether too few answered the last time."""
        self._failing_since: float | None = None
        # WAIT blocks its connection, so it has its own, and all who are waiting share one call.
        self._client: Any = connect(url, connections=1)
        self._waiting: dict[str, asyncio.Future[str]] = {}
        self._background = Background()
        self._asking: asyncio.Task[None] | None = None

    @property
    def are_lost(self) -> bool:
        """Whether they have confirmed nothing for longer than a failover takes."""
        since = self._failing_since
        return since is not None and time.monotonic() - since > PATIENCE_SECONDS

    @staticmethod
    def receipt() -> tuple[str, Change]:
        """A new one, and the change that leaves it."""
        name = key("receipt", new_id())
        return name, Change().create(name, 1, _RECEIPT_SECONDS)

    async def confirm(self, receipt: str) -> None:
        """Return once enough have all that was written up to the receipt."""
        self._waiting[receipt] = outcome = asyncio.get_running_loop().create_future()
        if self._asking is None or self._asking.done():
            self._asking = self._background.spawn(self._ask_for_all())
        if fault := await outcome:
            raise NotReplicated(fault)

    async def close(self) -> None:
        await self._background.close()
        await self._client.aclose()

    async def _ask_for_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            try:
                found = await self._ask(list(batch))
                faults = ["" if is_there else NEW_PRIMARY for is_there in found]
                self._failing_since = None
            except StoreError as error:
                if isinstance(error, NotReplicated):
                    self._failing_since = self._failing_since or time.monotonic()
                faults = [str(error) or "Redis does not answer"] * len(batch)
            for outcome, fault in zip(batch.values(), faults, strict=True):
                if not outcome.done():
                    outcome.set_result(fault)

    async def _ask(self, receipts: list[str]) -> list[int]:
        """Whether each was there."""
        pool = self._client.connection_pool
        has_sentinels = isinstance(pool, SentinelPool)
        primary = has_sentinels and (pool.master_address or await pool.get_master_address())
        async with self._client.pipeline(transaction=False) as asked:
            for receipt in receipts:
                asked.delete(receipt)
            *found, copies = await asked.wait(self.wanted, milliseconds(WAIT_SECONDS)).execute()
        self.are_short = copies < self.wanted
        if self.are_short:
            raise NotReplicated(
                f"too few replicas answer ({copies}, and gateway.replicas is {self.wanted})"
            )
        # Once one replica is promoted, another may follow the old primary for a second or more.
        if has_sentinels and await pool.is_being_replaced(primary):
            raise NotReplicated("a failover is under way")
        return list(found)
