"""Chores that thousands of chats may be due for at once. They wait in Redis, where that is free.

line:<tenant>/<kind>  the sessions whose chore is due, by when they joined
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from agent.shares import Places
from gateway.ids import in_tenant, tenant_and_name
from gateway.store import background_jobs
from gateway.store.change import Change, Lease, Timer
from gateway.store.clients import StoreError
from gateway.store.keys import key

if TYPE_CHECKING:
    from gateway.store.store import Store

_ROUNDS_A_STEP = 4
"""Then a tenant goes behind the others that wait."""
_AGAIN_SECONDS = 60
"""When a chore comes round again that has left the line, and was cut short."""


def join(change: Change, kind: str, name: str) -> Change:
    """Put a session's chore at the end of its tenant's line, unless it is in it."""
    tenant, session = tenant_and_name(name)
    change.command("ZADD", _key(kind, tenant), "NX", time.time(), session)
    return background_jobs.ask(change, _serving(kind), tenant)


class Line:
    """Does the chores of one kind, which are asked for as any other is, by a session's id."""

    def __init__(
        self, store: "Store", kind: str, work: background_jobs.Work, *, tenants: int, each: int
    ) -> None:
        """A process serves so many `tenants` at once, and does so many chores for `each`."""
        self._store, self._kind, self._work, self._each = store, kind, work, each
        self._tenants = Places(tenants, keeps_room=False)

    def timers(self) -> Mapping[str, Callable[[Timer], Awaitable[None]]]:
        serve = partial(background_jobs.do, self._store, self._serve)
        return {self._kind: self._join, _serving(self._kind): serve}

    async def _join(self, timer: Timer) -> None:
        await self._store.commit(join(Change().firing(timer), self._kind, timer.id))

    async def _serve(self, tenant: str, lease: Lease) -> Change:
        client, line = self._store.client, _key(self._kind, tenant)
        async with self._tenants:
            first = iter(await client.zrange(line, 0, self._each * _ROUNDS_A_STEP - 1))
            await asyncio.gather(*(self._do(tenant, first) for _ in range(self._each)))
        if await client.exists(line):
            return background_jobs.ask(Change(), _serving(self._kind), tenant)
        return Change()

    async def _do(self, tenant: str, sessions: Iterator[str]) -> None:
        with suppress(StoreError):
            for session in sessions:
                name, leaving = in_tenant(tenant, session), ("ZREM", _key(self._kind, tenant))
                # It is always in the line or has a timer, so no crash can drop it.
                taken = Change().set_timer(self._kind, name, time.time() + _AGAIN_SECONDS)
                await self._store.commit(taken.command(*leaving, session))
                # By the end of a long one, that timer has put it back.
                done = Change().command(*leaving, session)
                await background_jobs.attempt(self._store, self._work, self._kind, name, done)


def _key(kind: str, tenant: str) -> str:
    return key("line", in_tenant(tenant, kind))


def _serving(kind: str) -> str:
    return f"{kind}-line"
