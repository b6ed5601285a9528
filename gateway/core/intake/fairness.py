"""Keeps one tenant's flood from filling the event loop, where every step of another's would queue.

A tenant's work begins at once while it comes at an everyday rate. The rest waits in line. While
other tenants are about, it begins one piece at a time, whenever the process has a moment to spare.
Otherwise one piece begins in each pass of the loop, which wastes no time and keeps passes short.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

AT_ONCE = 20
A_SECOND = 10
"""The everyday rate: so many pieces of work together, and so many more each second."""
ABOUT_SECONDS = 60
"""For so long after a tenant's work, more is expected."""

_LOOK_SECONDS = 0.001
_SPARE_CPU_SECONDS = 0.0003
"""The loop is idle if it used less than this since the last look."""
_GIVE_WAY_SECONDS = 0.03
"""About what a quiet tenant's message needs to reach the model, or a quick answer to leave."""


class WaitingLine(NamedTuple):
    tenant: str
    kind: str


class Pacer:
    def __init__(self, is_redis_busy: Callable[[], bool]) -> None:
        self._is_redis_busy = is_redis_busy
        self._rested_at: dict[WaitingLine, float] = {}
        self._lines: dict[WaitingLine, deque[asyncio.Future[None]]] = {}
        self._joined = 0
        self._latest_tenant, self._latest_at = "", -math.inf
        self._shared_until = 0.0
        self._giving_way_until = 0.0
        self._admitting: asyncio.Task[None] | None = None

    async def wait(self, line: WaitingLine, longest: float | None = None) -> None:
        """Return when a piece of work may begin."""
        now = time.monotonic()
        if line.tenant != self._latest_tenant:
            self._shared_until = self._latest_at + ABOUT_SECONDS
        self._latest_tenant, self._latest_at = line.tenant, now
        is_rested = self._rested_at.get(line, 0) <= now
        if line not in self._lines and self._is_everyday(line):
            # For at most half of the time, however many quiet tenants there are.
            if is_rested and now > self._giving_way_until + _GIVE_WAY_SECONDS:
                self._giving_way_until = now + _GIVE_WAY_SECONDS
            return
        turn = asyncio.get_running_loop().create_future()
        self._lines.setdefault(line, deque()).append(turn)
        self._joined += 1
        if self._admitting is None or self._admitting.done():
            self._admitting = asyncio.create_task(self._admit())
        with suppress(TimeoutError):
            async with asyncio.timeout(longest):
                await turn

    def _is_everyday(self, line: WaitingLine) -> bool:
        """If so, the piece is counted against the rate."""
        now = time.monotonic()
        rested_at = max(now, self._rested_at.get(line, now)) + 1 / A_SECOND
        if is_everyday := rested_at - now <= AT_ONCE / A_SECOND:
            self._rested_at[line] = rested_at
        return is_everyday

    async def _admit(self) -> None:
        while self._lines:
            if time.monotonic() > self._shared_until:
                for line in list(self._lines):
                    self._begin(line)
                await asyncio.sleep(0)
            elif await self._has_a_moment():
                self._begin(next(iter(self._lines)))
            else:
                for line in list(filter(self._is_everyday, self._lines)):
                    self._begin(line)

    async def _has_a_moment(self) -> bool:
        used, joined = time.thread_time(), self._joined
        await asyncio.sleep(_LOOK_SECONDS)
        return (
            time.thread_time() - used < _SPARE_CPU_SECONDS
            # While wake-ups pour in, a quiet tenant's may be behind them in RQ's queue.
            and joined == self._joined
            and time.monotonic() > self._giving_way_until
            and not self._is_redis_busy()
        )

    def _begin(self, name: WaitingLine) -> None:
        """Lines take turns, as the one that is served goes to the end of the dict."""
        line = self._lines.pop(name)
        while line and line[0].done():
            line.popleft()
        if line:
            line.popleft().set_result(None)
            # Even if it is empty now, or new work could begin before this piece has woken.
            self._lines[name] = line
