"""One process's handle on Redis."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from agent.home import home
from gateway.background import Background
from gateway.store import keys
from gateway.store.archive import HISTORY, session_dir
from gateway.store.change import Change, Timer
from gateway.store.clients import Script, StoreError, connect
from gateway.store.clock import Clock
from gateway.store.leases import LeaseLost, Leases
from gateway.store.mailboxes import Mailboxes
from gateway.store.migrations import migrate
from gateway.store.outboxes import LeasedLetter, Outboxes
from gateway.store.replicas import NEW_PRIMARY, NotReplicated, Replicas
from gateway.store.reports import Reports
from gateway.store.signals import Signals
from gateway.store.tables import Flags, R, Table
from gateway.store.transcripts import Transcripts

_TIMERS_A_TICK = 200
# One connection is always lent, for signals.
_LENT_AT_EASE = 3
_PAUSE_SECONDS = 0.2


class Store:
    def __init__(
        self,
        url: str,
        lease_seconds: float = 10,
        *,
        is_ours: bool = False,
        data_dir: Path | None = None,
        replicas: int = 0,
    ) -> None:
        self.url = url
        self.data_dir = data_dir or home()
        """Compacted history is kept there, not in Redis."""
        self.folders: dict[str, str] = {}
        """The name of each tenant's folder in it, where that is not the tenant's key."""
        self.is_ours = is_ours
        """Whether this process runs the server, and so is the only one at work."""
        self.client: Any = connect(url, connections=16)
        """For this package only."""
        self.leases = Leases(url, lease_seconds)
        self.replicas = Replicas(url, replicas) if replicas else None
        self.signals = Signals(self.client)
        self.mailboxes = Mailboxes(self.client, lease_seconds)
        self.outboxes = Outboxes(self.client)
        self.clock = Clock(self.client)
        self.flags = Flags(self.client)
        self.reports = Reports(self.client)
        self.transcripts = Transcripts(self)
        self.courier: Callable[[LeasedLetter], None] | None = None
        """Set while this process delivers. It is handed each letter that a write makes sendable."""
        self._commit = self.script("wake", "dispatch", "count", "commit")
        self._tick = self.script("wake", "dispatch", "lease", "tick")
        self._background = Background()

    @classmethod
    def unconnected(cls, data_dir: Path) -> "Store":
        """One that reaches no Redis, so it can change nothing there."""
        return cls(f"unix://{os.devnull}", data_dir=data_dir)

    async def open(self) -> None:
        self._background.spawn(self.leases.renew_forever())
        await migrate(self)
        await self.signals.subscribe()
        self._background.spawn(self.signals.listen_forever())

    async def close(self) -> None:
        await self._background.close()
        await self.signals.close()
        await self.leases.close()
        if self.replicas:
            await self.replicas.close()
        await self.client.aclose()

    def history_dir(self, tenant: str, session: str) -> Path:
        """Where a session's rows go when they leave Redis."""
        folder = self.folders.get(tenant, tenant)
        return session_dir(self.data_dir / "tenants" / folder, session) / HISTORY

    def is_busy(self) -> bool:
        """Whether this process is kept waiting by Redis."""
        return bool(self.client.connection_pool.lent > _LENT_AT_EASE)

    async def is_up(self) -> bool:
        try:
            async with asyncio.timeout(2):
                return bool(await self.client.ping())
        except (StoreError, TimeoutError):
            return False

    async def configure(self, *, tenant_slots: int) -> None:
        await self.client.hset(keys.SETTINGS, "tenant_slots", tenant_slots)
        await self.client.sadd("rq:queues", f"rq:queue:{keys.QUEUE}")

    def script(self, *names: str) -> Script:
        return Script(self.client, self.leases.seconds, *names)

    def table(self, name: str, record: type[R]) -> Table[R]:
        return Table(self.client, name, record)

    async def attempt(self, *changes: Change) -> list[str]:
        """Apply the changes in order. Return, for each, the reason it was refused, or ""."""
        if not changes:
            return []
        stated = [{"guards": change.guards, "steps": change.steps} for change in changes]
        (refusals,) = await self._dispatching(self._commit, changes=stated)
        return list(refusals)

    async def promise(self, *changes: Change, is_urgent: bool = False) -> list[str]:
        """As `attempt`, for what a failover must not undo. It may raise `NotReplicated`.

        While replicas are short, only what is urgent is written. This primary may be cut off, and
        would answer a message that the next one is given again.
        """
        if not (self.replicas and changes):
            return await self.attempt(*changes)
        if self.replicas.are_short and not is_urgent:
            await self.confirm_writes()
        receipt, leaving_it = self.replicas.receipt()
        *refusals, _ = await self.attempt(*changes, leaving_it)
        await self.replicas.confirm(receipt)
        return refusals

    async def await_replicas(self, held: Change, *, insists: bool = False) -> None:
        """Return once replicas have all that led to a lease, and all that was written under it.

        Unless it `insists`, it stops waiting once they are lost. It may raise `LeaseLost`.
        """
        while self.replicas and (insists or not self.replicas.are_lost):
            with suppress(StoreError):
                (refusal,) = await self.promise(held)
                if refusal:
                    raise LeaseLost(refusal)
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    async def primary(self) -> str:
        """A name that changes with each failover. It is "" where no replicas are waited for."""
        return (
            str((await self.client.info("replication"))["master_replid"]) if self.replicas else ""
        )

    async def confirm_writes(self, made_on: str = "") -> None:
        """Raise `NotReplicated` unless enough replicas have all that the primary has.

        `made_on` is the `primary` from before the writes, since a later one may lack them.
        """
        if self.replicas:
            await self.promise(Change(), is_urgent=True)
            if made_on and made_on != await self.primary():
                raise NotReplicated(NEW_PRIMARY)

    @asynccontextmanager
    async def promising(self) -> AsyncIterator[None]:
        """As `promise`, for all that a block writes or reads. It begins only if replicas answer."""
        await self.confirm_writes()
        primary = await self.primary()
        yield
        with suppress(TimeoutError):  # They may have much to copy.
            async with asyncio.timeout(self.leases.seconds):
                await self.await_replicas(Change())
        await self.confirm_writes(primary)

    async def commit(self, change: Change) -> bool:
        """Return whether the change's guards held."""
        return await self.attempt(change) == [""]

    async def commit_held(self, change: Change) -> None:
        """Commit under a lease, waiting out a short absence of Redis rather than redo the work."""
        deadline = time.monotonic() + self.leases.seconds
        while True:
            try:
                (refusal,) = await self.attempt(change)
                break
            except StoreError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_PAUSE_SECONDS)
        if refusal:
            raise LeaseLost(refusal)

    async def tick(self) -> tuple[list[Timer], float | None]:
        """Sweep what is due. Return the timers taken, and when the next thing is due."""
        timers, next_due = await self._dispatching(self._tick, limit=_TIMERS_A_TICK)
        return [Timer(*timer) for timer in timers], next_due and float(next_due) / 1000

    async def _dispatching(self, script: Script, **arguments: Any) -> list[Any]:
        token, courier = script.new_token(), self.courier
        arguments |= self.clock.for_scripts()
        parcels, *rest = await script(token, delivers=courier is not None, **arguments)
        for row in parcels:
            assert courier
            courier(LeasedLetter.parse(token, row))
        return list(rest)
