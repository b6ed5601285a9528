"""Fetches the messages that a platform has given up delivering."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from channels.messages import InboundMessage
from channels.protocol import Host
from channels.settings import CATCH_UP_SECONDS

OVERLAP_SECONDS = 120  # A message may be listed a little after its date.
KEPT = 2000


class CatchUp(ABC):
    """Lists when it starts, when a message could not be stored, and every `interval` seconds."""

    def __init__(self, host: Host, bot: str, interval: float | None) -> None:
        self.host, self._cursor, self._interval = host, f"listed-until:v1:{bot}", interval
        self._started = self.last_outage = time.time()
        self.taken: dict[str, None] = {}
        self._wake = asyncio.Event()

    @abstractmethod
    async def take_since(self, since: int, now: float) -> float:
        """`accept` what was missed, oldest first. Return the latest date that was listed."""

    async def accept(self, message: InboundMessage) -> None:
        """Every message comes through here, however it arrived."""
        try:
            await self.host.accept(message)
        except BaseException:
            self.last_outage = time.time()
            self._wake.set()
            raise
        self.taken[message.id] = None
        if len(self.taken) > KEPT:
            del self.taken[next(iter(self.taken))]

    async def run(self) -> None:
        while True:
            self._wake.clear()
            await self._list_once()
            self.host.heard()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval):
                    await self._wake.wait()

    async def _list_once(self) -> None:
        now = time.time()
        if (cursor := await self.host.recall(self._cursor)) is None:
            await self.host.remember(self._cursor, cursor := str(int(self._started)))
        since = max(int(cursor), int(now) - CATCH_UP_SECONDS)
        # Never past what the platform has shown, or a clock that is ahead would skip messages.
        seen = min(now, await self.take_since(since, now))
        if (listed_until := str(max(since, int(seen) - OVERLAP_SECONDS))) != cursor:
            await self.host.remember(self._cursor, listed_until)
