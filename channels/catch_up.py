"""Fetches the messages that a platform has given up delivering."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from channels.errands import Errands
from channels.errors import RetryLater
from channels.messages import Address, InboundMessage
from channels.protocol import Host
from channels.settings import CATCH_UP_SECONDS

OVERLAP_SECONDS = 120  # A message may be listed a little after its date.
KEPT = 2000
NOTE_AGAIN_SECONDS = 3600

T = TypeVar("T")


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
            await self.list_once()
            self.host.heard()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval):
                    await self._wake.wait()

    async def list_once(self) -> None:
        now = time.time()
        if (cursor := await self.host.recall(self._cursor)) is None:
            await self.host.remember(self._cursor, cursor := str(int(self._started)))
        since = max(int(cursor), int(now) - CATCH_UP_SECONDS)
        # Never past what the platform has shown, or a clock that is ahead would skip messages.
        seen = min(now, await self.take_since(since, now))
        if (listed_until := str(max(since, int(seen) - OVERLAP_SECONDS))) != cursor:
            await self.host.remember(self._cursor, listed_until)


class KnownChats:
    """Tells the host of the chats that the bot takes part in, which a platform may not list."""

    def __init__(self, host: Host, errands: Errands) -> None:
        self._host, self._errands = host, errands
        self._noted: dict[Address, float] = {}
        """When each of the latest chats was given to the host."""

    def know(self, chat: Address) -> None:
        if time.monotonic() - self._noted.get(chat, -math.inf) > NOTE_AGAIN_SECONDS:
            self._errands.start(self._note, chat)

    async def _note(self, chat: Address) -> None:
        await self._host.note_chat(chat)
        self._noted[chat] = time.monotonic()
        if len(self._noted) > KEPT:
            del self._noted[next(iter(self._noted))]


async def patiently(request: Callable[[], Awaitable[T]]) -> T:
    """Waits where it is, since after a rate limit a new start would never reach the end."""
    while True:
        try:
            return await request()
        except RetryLater as error:
            if error.wait is None:
                raise
            await asyncio.sleep(error.wait)
