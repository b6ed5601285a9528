"""Keeps the number of live programs, such as servers and browsers, small."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from agent.shares import Party, Places, current_party


class NoPlace(Exception):
    pass


class Resident(Protocol):
    async def close(self) -> None: ...


K = TypeVar("K", bound=Hashable)
R = TypeVar("R", bound=Resident)


@dataclass(slots=True)
class _Entry(Generic[R]):
    resident: R
    party: Party
    """Whose place it takes while it is in use."""
    users: int = 0
    reaper: asyncio.TimerHandle | None = None


class Pool(Generic[K, R]):
    """Stops a program when it has been idle for long, or when another needs its place.

    Give every tenant the same pool, and `max_live` holds for the whole process. Those that are
    in use are shared by the rule of `agent.shares`, so one tenant's take half at most.
    """

    def __init__(
        self, *, max_live: int = 32, idle_seconds: float = 300, wait_seconds: float = 30
    ) -> None:
        self._max_live = max_live
        self._places = Places(max_live)
        self._idle_seconds = idle_seconds
        self._wait_seconds = wait_seconds
        self._entries: dict[K, _Entry[R]] = {}  # least recently used first
        self._stopping: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._waiting = 0

    @property
    def live(self) -> int:
        return len(self._entries) + len(self._stopping)

    @asynccontextmanager
    async def use(self, key: K, make: Callable[[], R]) -> AsyncIterator[R]:
        party = current_party()
        await self._take_place(key, party)
        entry = self._entries.pop(key) if key in self._entries else _Entry(make(), party)
        self._entries[key] = entry
        if not entry.users:
            entry.party = party
        if entry.reaper:
            entry.reaper.cancel()
        entry.users += 1
        try:
            yield entry.resident
        finally:
            entry.users -= 1
            if not entry.users:
                self._places.give_back(entry.party)
            if not entry.users and self._entries.get(key) is entry:
                loop = asyncio.get_running_loop()
                entry.reaper = loop.call_later(self._idle_seconds, self.stop, key)
                self._changed.set()

    def refusal(self) -> Exception:
        """For a caller who has waited for a place in vain."""
        return NoPlace()

    def stop(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            if entry.reaper:
                entry.reaper.cancel()
            task = asyncio.create_task(entry.resident.close())
            self._stopping.add(task)
            task.add_done_callback(self._stopped)

    async def close(self, chosen: Callable[[K], bool] = lambda key: True) -> None:
        """Stop the chosen ones, and wait until they are gone."""
        for key in list(filter(chosen, self._entries)):
            self.stop(key)
        if self._stopping:
            await asyncio.wait(self._stopping)

    def _stopped(self, task: asyncio.Task[None]) -> None:
        self._stopping.discard(task)
        self._changed.set()

    async def _take_place(self, key: K, party: Party) -> None:
        """One that is in use already has one."""
        if self._is_in_use(key):
            return
        try:
            async with asyncio.timeout(self._wait_seconds):
                await self._places.take(party)
                try:
                    await self._make_room(key)
                except BaseException:
                    self._places.give_back(party)
                    raise
        except TimeoutError:
            raise self.refusal() from None
        if self._is_in_use(key):
            self._places.give_back(party)

    def _is_in_use(self, key: K) -> bool:
        return key in self._entries and self._entries[key].users > 0

    async def _make_room(self, key: K) -> None:
        """Stop idle ones, those of the tenant that has most first."""
        self._waiting += 1
        try:
            while key not in self._entries and self.live >= self._max_live:
                live = Counter(entry.party.tenant for entry in self._entries.values())
                idle = {k: live[e.party.tenant] for k, e in self._entries.items() if not e.users}
                if idle and len(self._stopping) < self._waiting:
                    self.stop(max(idle, key=idle.__getitem__))
                self._changed.clear()
                await self._changed.wait()
        finally:
            self._waiting -= 1
