"""A session's history: its window in Redis, and what came before in files, as all is once idle.

`archived` only grows, so a backup's Redis, or a replica's, never counts on a file that has gone.
What a message brings back is therefore a copy, and an erasure reaches both.

session:<id>      also `archived`, the number of rows that have moved to files
ledgers:<tenant>  the names of rooms, threads and children that have a history, in order
oldest:<tenant>   those and private chats, by the time of the oldest message that is not erased
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

from agent.sessions.ledger import Batch, Conflict, Window
from agent.sessions.rows import owner_mark, seal_row
from agent.sessions.session import Session
from gateway.ids import SessionId, in_tenant
from gateway.store import background_jobs
from gateway.store.archive import Archive
from gateway.store.change import Change
from gateway.store.clients import Script
from gateway.store.history_folders import writing_history
from gateway.store.keys import key
from gateway.store.leases import LeaseLost
from gateway.store.mailboxes import Claim
from gateway.store.store import Store

ARCHIVE = "archive"
"""The kind of the chore that calls `RedisLedger.archive`."""

_ROWS_A_STEP = 2000
_SESSIONS_A_STEP = 1000


class RedisLedger:
    """With a claim, every append needs its lease, and the first window costs no round trip."""

    def __init__(self, store: Store, tenant: str, session: str, claim: Claim | None = None) -> None:
        self._store, self._tenant, self._session = store, tenant, SessionId(session)
        self._id = in_tenant(tenant, session)
        self._state, self._rows = key("session", self._id), key("ledger", self._id)
        # A child session is soon dropped whole, so it has no files.
        self._is_child = self._session.is_child
        self._lease = claim and claim.lease
        self._unread_claim = claim

    async def window(self) -> Window:
        claim, self._unread_claim = self._unread_claim, None
        if claim:
            return await self._woken(claim) if claim.filed else claim.window
        start, held, rows = await self._read(session=self._id)
        older = await asyncio.to_thread(self._files.read, start, held) if start < held else []
        return Window(start, [*older, *rows])

    async def read(self, start: int, stop: int | None = None) -> Sequence[str]:
        if stop is not None and stop <= start:
            return []
        bounds: dict[str, Any] = (
            {"start": start} if stop is None else {"start": start, "stop": stop}
        )
        _, archived, rows = await self._read(session=self._id, **bounds)
        if start >= archived:
            return list(rows)
        older = await asyncio.to_thread(self._files.read, start, min(stop or archived, archived))
        return [*older, *rows]

    async def append(self, batch: Batch) -> None:
        change = Change().holding(self._lease) if self._lease else Change()
        try:
            await self._store.commit_held(self.record(change, batch))
        except LeaseLost as refused:
            if refused.args != ("position",):
                raise
            raise Conflict(f"The ledger does not hold {batch.position} rows.") from None

    def require_rows(self, change: Change, count: int) -> Change:
        stored = ("HGET", self._state, "position")
        return change.require("position", stored, equals=str(count or ""))

    def record(self, change: Change, batch: Batch) -> Change:
        """Append as part of a larger change."""
        self.require_rows(change, batch.position)
        if self._session.is_with_people:
            change.command("ZADD", key("oldest", self._tenant), "NX", time.time(), self._session)
            if not batch.position and (self._session.in_room or self._is_child):
                change.command("ZADD", key("ledgers", self._tenant), 0, self._session)
        if batch.window_start and not self._is_child:
            background_jobs.ask(change, ARCHIVE, self._id)
        window_start = -1 if batch.window_start is None else batch.window_start
        return change.step("record", self._id, batch.rows, window_start)

    async def rewrite(self, rows: Mapping[int, str]) -> None:
        """Latest first: after a crash, the originals are still there to lead to their copies."""
        unfiled = nullcontext((self._files, 0, 0))
        async with unfiled if self._is_child else self._locked() as (files, archived, _):
            old = {position: row for position, row in rows.items() if position < archived}
            change = self._while(archived)
            for position, row in rows.items():
                change.step("replace_row", self._id, position, row)
            await asyncio.to_thread(files.drop_from, archived)
            await self._store.commit_held(change)
            if old:
                await asyncio.to_thread(files.rewrite, old)

    async def archive(self, *, whole: bool = False) -> None:
        """Move the rows before the window to files, or all. A turn may be running meanwhile."""
        if not await self._store.client.exists(self._rows):
            return
        async with self._locked() as (files, archived, window):
            stop = int(await self._store.client.hget(self._state, "position")) if whole else window
            for first in range(archived, stop, _ROWS_A_STEP):
                rows = await self.read(first, min(first + _ROWS_A_STEP, stop))
                # The file is on disk before Redis lets go, so a crash here loses nothing.
                await asyncio.to_thread(files.add, first, rows)
                change = self._while(first).step("shed", self._id, first + len(rows))
                change.command("HSET", self._state, "archived", first + len(rows))
                await self._store.commit_held(change)
            if stop <= archived:
                await self._store.commit(self._while(archived).step("shed", self._id, stop))

    async def write_off(self) -> int:
        """Fill in for the rows whose files are lost. Return how many those are."""
        owner = owner_mark(self._tenant, self._session)
        filler = seal_row(owner, (), "lost", time.time(), owner)
        async with self._locked() as (files, archived, _):
            # A woken chat goes on from Redis's copies, but an erasure looks for them in the files.
            both = self._store.client.pipeline().hget(self._state, "position")
            position, held = await both.lrange(self._rows, 0, -1).execute()
            copies = dict(enumerate(held, int(position or 0) - len(held)))
            count = await asyncio.to_thread(files.fill_gaps, archived, copies, filler)
        while count:
            # This snapshot tells each search index to drop their text.
            await (history := Session(self, tenant=self._tenant, name=self._session)).load()
            with suppress(Conflict):
                await history.commit(history.seal((), "erase"))
                break
        return count

    def set_oldest(self, change: Change, at: float | None) -> Change:
        """After an erasure: when the oldest message that is left was made."""
        oldest = key("oldest", self._tenant)
        if at is None:
            return change.command("ZREM", oldest, self._session)
        return change.command("ZADD", oldest, at, self._session)

    async def _woken(self, claim: Claim) -> Window:
        """The window of a chat that was idle. Only a message brings it back to Redis."""
        held = claim.window
        start = held.start - claim.filed
        async with self._locked() as (files, _, _):
            older = await asyncio.to_thread(files.read, start, held.start)
            if any(entry.message for entry in claim.entries):
                change = Change().holding(claim.lease)
                await self._store.commit(change.step("bring_back", self._id, held.start, older))
        return Window(start, [*older, *held.rows])

    @cached_property
    def _read(self) -> Script:
        return self._store.script("rows")

    @property
    def _files(self) -> Archive:
        return Archive(self._store.history_dir(self._tenant, self._session))

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[tuple[Archive, int, int]]:
        """With `archived` and the window's start. Unlocked, a move could undo an erasure."""
        async with writing_history(self._store, self._tenant, self._session) as folder:
            archived, window = await self._store.client.hmget(self._state, "archived", "window")
            yield Archive(folder), int(archived or 0), int(window or 0)

    def _while(self, archived: int) -> Change:
        stored = ("HGET", self._state, "archived")
        return Change().require("archived", stored, equals=str(archived or ""))


def unlist_ledger(change: Change, tenant: str, session: str) -> Change:
    """For a change that deletes a child session's rows."""
    return unlist_name(change, tenant, session).command("ZREM", key("oldest", tenant), session)


def unlist_name(change: Change, tenant: str, session: str) -> Change:
    return change.command("ZREM", key("ledgers", tenant), session)


def discard_history(change: Change, tenant: str, session: str) -> Change:
    """For a session whose history matters only until its turn ends, in that turn's last write."""
    name = in_tenant(tenant, session)
    change.command("HDEL", key("session", name), "position", "window")
    change.command("DEL", key("ledger", name))
    return unlist_ledger(change, tenant, session)


async def history_lengths(store: Store, sessions: Sequence[tuple[str, str]]) -> list[int]:
    """Of sessions given by their tenant and name, in one round trip."""
    pipeline = store.client.pipeline(transaction=False)
    for session in sessions:
        pipeline.hget(key("session", in_tenant(*session)), "position")
    return [int(position or 0) for position in await pipeline.execute()]


async def sessions_named(store: Store, tenant: str, prefix: str) -> list[SessionId]:
    """The rooms, threads and children that have a history, and whose names begin so."""
    bounds = f"[{prefix}", f"[{prefix}\U0010ffff"
    return list(map(SessionId, await store.client.zrangebylex(key("ledgers", tenant), *bounds)))


async def is_known(store: Store, tenant: str, session: str) -> bool:
    """Whether it has a history or a transcript, even one that is erased."""
    pipeline = store.client.pipeline(transaction=False)
    pipeline.hget(key("session", in_tenant(tenant, session)), "position")
    pipeline.zscore(key("oldest", tenant), session).zscore(key("ledgers", tenant), session)
    found = any(each is not None for each in await pipeline.execute())
    return found and SessionId(session).is_with_people


async def every_session(store: Store, tenant: str) -> AsyncIterator[list[SessionId]]:
    """Those that have been used or have a history, a few at a time. One may come twice."""
    for listing, start in (("sessions", in_tenant(tenant, "")), ("ledgers", "")):
        name, cursor = key(listing, tenant), None
        while cursor != 0:
            cursor, found = await store.client.zscan(name, cursor or 0, count=_SESSIONS_A_STEP)
            yield [SessionId(each.removeprefix(start)) for each, _ in found]


async def sessions_older(store: Store, tenant: str, than: float, limit: int) -> list[str]:
    """Sessions that hold a message from before that time."""
    return list(await store.client.zrangebyscore(key("oldest", tenant), "-inf", than, 0, limit))
