"""Ends a program that takes more than its share of memory, processes or disk.

A resource limit binds each process alone, so what a person's programs hold together is watched.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from agent import shares
from agent.sandbox.family import Family
from agent.sandbox.launch import Launch

_SHORTEST_NAP = 0.001
_MOST_PROCESSES = 8192


class Watch:
    """It has a thread of its own, since a busy loop or pool would let a fast writer run on."""

    def __init__(self, launch: Launch, every: float) -> None:
        """Memory and processes are weighed `every` so many seconds."""
        self.party = shares.current_party()
        self._launch, self._every = launch, every
        self.complaint = ""
        """Why the program was ended, or had its newest files removed."""
        self._ended = threading.Event()
        self._verdict = Future[str]()
        self._verdict.set_running_or_notify_cancel()  # So that a cancelled waiter leaves it be.

    @contextmanager
    def over(self, pid: int) -> Iterator[None]:
        """The program must have ended when the block does."""
        self._pid, self._family = pid, Family(pid, self._launch.workspace)
        threading.Thread(target=self._attend, name="watch", daemon=True).start()
        try:
            yield
        finally:
            self._ended.set()

    async def verdict(self) -> str:
        """The complaint, once the block has ended and the workspace is settled."""
        return await asyncio.wrap_future(self._verdict)

    def _attend(self) -> None:
        try:
            try:
                self._follow()
            finally:
                _MEMORY.forget(self)
                _PROCESSES.forget(self)
                if not self._ended.is_set():
                    self._family.kill()
            self._ended.wait()
            for loan in self._launch.loans:
                loan.end()
            if disk := self._launch.disk:
                self.complaint = disk.settle(was_stopped=bool(self.complaint)) or self.complaint
        except OSError as error:
            self.complaint = f"the workspace cannot be measured ({error.strerror})"
        finally:
            self._verdict.set_result(self.complaint)

    def _follow(self) -> None:
        disk, weigh_at = self._launch.disk, time.monotonic() + self._every
        while not self.complaint:
            nap = min(weigh_at - time.monotonic(), disk.patience if disk else math.inf)
            if self._ended.wait(max(nap, _SHORTEST_NAP)):
                return
            if disk and (disk.may_be_full() or disk.is_stale):
                # Or it could write on for as long as its many files take to count.
                with self._family.paused():
                    if complaint := disk.complaint(self._family.unnamed_bytes()):
                        self.complaint = complaint
                        self._family.kill()
            elif time.monotonic() >= weigh_at:
                self.complaint, weigh_at = self._weigh(), time.monotonic() + self._every

    def _weigh(self) -> str:
        if (limits := self._launch.limits) is None:
            return ""
        memory, threads = self._family.weigh()
        if (most := _MEMORY.passed(self, memory, limits.memory_bytes, _host_memory())) is not None:
            return f"your programs used more than {most >> 20} MiB of memory together"
        # One sandbox alone meets the kernel's limit first, which refuses instead of killing.
        limit = 2 * limits.processes
        if (most := _PROCESSES.passed(self, threads, limit, _host_processes())) is not None:
            return f"your programs had more than {most} processes together"
        return ""


class _Holdings:
    """What each running program holds of one thing."""

    def __init__(self) -> None:
        self._held: dict[Watch, int] = {}
        self._lock = threading.Lock()

    def passed(self, watch: Watch, amount: int, limit: int, of_host: int) -> int | None:
        """The limit that its person has passed, if this is the program to end for it."""
        with self._lock:
            held, party = self._held, watch.party
            held[watch] = amount
            tenants = [each for each in held if each.party.tenant == party.tenant]
            own = [each for each in tenants if each.party == party] if party.person else [watch]
            of_tenant, of_person = (sum(map(held.__getitem__, some)) for some in (tenants, own))
            room = shares.room(of_host - sum(held.values()), of_tenant, of_person)
            # The largest goes, so that nobody's small program pays for another's large one.
            rivals = own if of_person > limit else tenants if room < 0 else []
            if not rivals or max(rivals, key=held.__getitem__) is not watch:
                return None
            del held[watch]
            return limit if of_person > limit else max(int(of_person + room), 0)

    def forget(self, watch: Watch) -> None:
        with self._lock:
            self._held.pop(watch, None)


_MEMORY, _PROCESSES = _Holdings(), _Holdings()


@cache
def _host_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_group_limits("memory.max", "memory.limit_in_bytes")])


@cache
def _host_processes() -> int:
    return min([_MOST_PROCESSES, *_group_limits("pids.max")])


def _group_limits(*names: str) -> Iterator[int]:
    """Those of our control groups and the ones above them, as a container or a unit sets them."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                for name in names:
                    with suppress(OSError, ValueError):
                        yield int(Path("/sys/fs/cgroup", controller, group, name).read_text())
