"""Tasks that nobody awaits, yet that must be neither lost nor left running."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def close(self, patience: float = 0) -> None:
        """Give the tasks, and any that they spawn, so many seconds. Then cancel the rest."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        while self._tasks and (left := deadline - loop.time()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=5)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    """Before Python 3.12, `asyncio.wait_for` costs a task and can drop a cancel."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def to_next_beat(period: float) -> float:
    """Seconds until the clock is at a multiple of `period`, and never more than that.

    Waking from rest costs more than most rounds of a loop, so the loops wake together.
    """
    left = period - time.monotonic() % period
    # A timer may fire a moment early, and that was this beat.
    return left if left > period / 100 else period


def backoff(tries: int, longest: float) -> float:
    """Seconds to wait after so many failures in a row."""
    return min(longest, 2.0 ** (min(tries, 20) - 1))
