"""Listening to some kinds of event only, and listeners that are async."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from agent.events import Event, Listener

log = logging.getLogger(__name__)


def on(*kinds: type[Event]) -> Callable[[Callable[[Any], Awaitable[object] | None]], Listener]:
    """Decorate a listener, plain or async, so that it hears only events of these types."""
    if not kinds or not all(isinstance(kind, type) and issubclass(kind, Event) for kind in kinds):
        raise TypeError("Give `on` the types from agent.events to listen to, as in @on(ToolEnd).")
    return lambda listener: lambda event: listener(event) if isinstance(event, kinds) else None


class Backlog:
    """What async listeners have yet to do. It is done one at a time, in the order of the events."""

    def __init__(self) -> None:
        self._waiting: deque[Awaitable[object]] = deque()
        self._working: asyncio.Task[None] | None = None

    def add(self, work: Awaitable[object]) -> None:
        self._waiting.append(work)
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())

    async def done(self) -> None:
        if self._working and not self._working.done():
            await asyncio.wait([self._working])  # Unlike `await`, it passes on no cancellation.

    async def _work(self) -> None:
        while self._waiting:
            try:
                await self._waiting.popleft()
            except Exception:
                log.exception("an event listener failed")
