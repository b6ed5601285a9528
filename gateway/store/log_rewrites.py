"""Has the private Redis write its append-only file anew, for all who wait, and not too often.

unrewritten    a ticket for each erasure that the file may not have caught up with, oldest first
lease:rewrite  held during a rewrite, and for the rest after it
"""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from redis import ResponseError

from agent.messages import new_id
from gateway.problem import OperatorError
from gateway.store.change import Change, Lease
from gateway.store.keys import key, milliseconds
from gateway.store.leases import LeaseLost
from gateway.store.private_redis import log_files

if TYPE_CHECKING:
    from gateway.store.store import Store

SCRUB = "scrub"
"""The kind of the chore that calls `rewrite_if_owed`."""
REST = 10
"""After a rewrite, the next waits so many times as long as that one took."""

_TICKETS = "pg:unrewritten"
_LEASE = "rewrite"
_LOOK_SECONDS = 0.05


def owe_rewrite(change: Change) -> Change:
    return change.command("RPUSH", _TICKETS, new_id())


async def rewrite_log(store: "Store") -> None:
    """Return once a rewrite that began after this call has ended."""
    await store.commit(owe_rewrite(Change()))
    await rewrite_if_owed(store)


async def rewrite_if_owed(store: "Store") -> None:
    ticket = await store.client.lindex(_TICKETS, -1)
    # Redis finds it at once from this end, however many came before.
    while ticket and await store.client.lpos(_TICKETS, ticket, rank=-1) is not None:
        is_taken = await store.client.exists(key("lease", _LEASE))
        if not is_taken and (lease := await store.leases.acquire(_LEASE)):
            with suppress(LeaseLost):
                await _serve_tickets(store, lease)
        else:
            await asyncio.sleep(_LOOK_SECONDS)


async def _serve_tickets(store: "Store", lease: Lease) -> None:
    began, done = time.monotonic(), Change().holding(lease)
    try:
        async with store.leases.keep(lease):
            if count := await store.client.llen(_TICKETS):
                await _rewrite(store)
                done.command("LTRIM", _TICKETS, count, -1)
    finally:
        rest = max(milliseconds(REST * (time.monotonic() - began)), 1)
        await store.commit(done.command("SET", key("lease", _LEASE), f"{rest}-rest", "PX", rest))


async def _rewrite(store: "Store") -> None:
    files = log_files(store.data_dir)
    # Any that a live rewrite is writing is gone by the time that ours has run.
    drafts = await asyncio.to_thread(files.drafts)
    # One that is under way may have begun before the erasure.
    await _rewritten(store)
    try:
        await store.client.bgrewriteaof()
    except ResponseError as error:
        if "already in progress" not in str(error):  # Redis has just begun one, which will do.
            raise
    if not await _rewritten(store):
        raise OperatorError("Redis could not rewrite its append-only file. Is the disk full?")
    await asyncio.to_thread(files.remove_copies, drafts)


async def _rewritten(store: "Store") -> bool:
    while True:
        state = await store.client.info("persistence")
        if not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]):
            return bool(state["aof_last_bgrewrite_status"] == "ok")
        await asyncio.sleep(_LOOK_SECONDS)
