"""The one rule by which tenants and people share whatever is scarce, and the pools that keep it.

One may take more only while they and their tenant, added up, hold less than is still free. So a
tenant gets half at most and a person a third, and there is something left for whoever comes next.
Of those who wait, the tenant that holds least goes first, and within it the person who does.
"""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Party(NamedTuple):
    """Whose share a piece of work comes out of. It never decides what that work may see or do."""

    tenant: str = ""
    person: str = ""
    """Left out, the work is the tenant's own, and only the tenant's share holds."""


_party = ContextVar("party", default=Party())  # noqa: B039
current_party = _party.get


@contextmanager
def charged_to(party: Party) -> Iterator[None]:
    """For the block, and the tasks and threads that it starts."""
    token = _party.set(party)
    try:
        yield
    finally:
        _party.reset(token)


def room(free: float, tenant: float, person: float | None) -> float:
    """How much more a person may take, given what they and their tenant hold. It may be negative.

    What they take leaves the free part and joins each of the holdings, so it counts that often.
    """
    return (free - tenant) / 2 if person is None else (free - tenant - person) / 3


class Places:
    """A semaphore that keeps the rule: `async with places:`. Any thread and any loop may use it.

    Without `keeps_room`, one party may fill it, and the rule only orders those who wait. That is
    for places that are soon given back, or whose number the operator has chosen.
    """

    def __init__(self, size: int, *, keeps_room: bool = True) -> None:
        self._free, self._keeps_room = size, keeps_room
        self._of_tenant, self._of_party = Counter[str](), Counter[Party]()
        self._waiting: dict[str, dict[Party, deque[Future[None]]]] = {}
        """Whoever is served goes to the end of both dicts, so equals take turns."""
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        await self.take(current_party())

    async def __aexit__(self, *_: object) -> None:
        self.give_back(current_party())

    @contextmanager
    def held(self, party: Party) -> Iterator[None]:
        """For a thread, which waits."""
        if ticket := self.ask(party):
            ticket.result()
        try:
            yield
        finally:
            self.give_back(party)

    async def take(self, party: Party, patience: float | None = None) -> None:
        """Raise `TimeoutError` if no place comes free in `patience` seconds."""
        if (ticket := self.ask(party)) is None:
            return
        try:
            async with asyncio.timeout(patience):
                await asyncio.wrap_future(ticket)
        except (asyncio.CancelledError, TimeoutError):
            if not ticket.cancel():
                self.give_back(party)
            raise

    def ask(self, party: Party) -> Future[None] | None:
        """Take a place now, or else return a ticket that is done once one has been taken."""
        with self._lock:
            # Those who wait cannot be served, or they would have been, so nobody is overtaken.
            if self._admits(party):
                self._count(party, 1)
                return None
            ticket = Future[None]()
            self._waiting.setdefault(party.tenant, {}).setdefault(party, deque()).append(ticket)
            return ticket

    def give_back(self, party: Party) -> None:
        served = []
        with self._lock:
            self._count(party, -1)
            while self._waiting and (chosen := self._next()):
                if (ticket := self._pop(chosen)).set_running_or_notify_cancel():
                    self._count(chosen, 1)
                    served.append(ticket)
        for ticket in served:
            ticket.set_result(None)

    def _admits(self, party: Party) -> bool:
        if not self._keeps_room:
            return self._free > 0
        own = self._of_party[party] if party.person else None
        return room(self._free, self._of_tenant[party.tenant], own) > 0

    def _next(self) -> Party | None:
        for tenant in sorted(self._waiting, key=self._of_tenant.__getitem__) if self._free else ():
            admitted = filter(self._admits, self._waiting[tenant])
            if party := min(admitted, key=self._of_party.__getitem__, default=None):
                return party
        return None

    def _pop(self, party: Party) -> Future[None]:
        lines = self._waiting.pop(party.tenant)
        line = lines.pop(party)
        ticket = line.popleft()
        if line:
            lines[party] = line
        if lines:
            self._waiting[party.tenant] = lines
        return ticket

    def _count(self, party: Party, more: int) -> None:
        self._free -= more
        self._of_tenant[party.tenant] += more
        self._of_party[party] += more
        if not self._of_party[party]:
            del self._of_party[party]
            if not self._of_tenant[party.tenant]:
                del self._of_tenant[party.tenant]


class Threads(ThreadPoolExecutor):
    """A thread pool that keeps the rule. Work is charged to whoever submits it."""

    def __init__(self, size: int, name: str) -> None:
        super().__init__(size, name)
        self._places = Places(size)

    def submit(self, work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        party, result = current_party(), Future[T]()
        begin = partial(self._begin, party, result, partial(work, *arguments, **options))
        if ticket := self._places.ask(party):
            result.add_done_callback(lambda _: ticket.cancel())
            ticket.add_done_callback(lambda _: ticket.cancelled() or begin())
        else:
            begin()
        return result

    def _begin(self, party: Party, result: Future[T], work: Callable[[], T]) -> None:
        try:
            super().submit(self._run, party, result, work)
        except RuntimeError as error:  # The pool is shut down, or no thread can be started.
            if result.set_running_or_notify_cancel():
                result.set_exception(error)
            self._places.give_back(party)

    def _run(self, party: Party, result: Future[T], work: Callable[[], T]) -> None:
        try:
            if result.set_running_or_notify_cancel():
                result.set_result(work())
        except BaseException as error:
            result.set_exception(error)
        finally:
            self._places.give_back(party)
