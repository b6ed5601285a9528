"""Timers whose work may outlast a tick, and may be asked for again while it runs.

chores    how often each has been asked for since it was last done, by "<kind> <name>"
"""

import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from gateway.store.change import Change, Lease, Timer
from gateway.store.clients import StoreError
from gateway.store.keys import key, milliseconds
from gateway.store.leases import LeaseLost

if TYPE_CHECKING:
    from gateway.store.store import Store

log = logging.getLogger(__name__)

RETRY_SECONDS = 3600

_ASKED = "pg:chores"

Work = Callable[[str, Lease], Awaitable[Change]]


def ask(change: Change, kind: str, name: str, within: float = 0) -> Change:
    """Have the chore done in so many seconds, unless it is due sooner."""
    return change.step("ask", f"{kind} {name}", milliseconds(time.time() + within))


def interrupt(change: Change, kind: str, name: str) -> Change:
    """Take the lease from whoever is doing the chore. It comes round again."""
    return change.command("DEL", key("lease", f"{kind} {name}"))


async def do(store: "Store", work: Work, timer: Timer) -> None:
    """Call `work(name, lease)` in one process at a time, and commit what it returns."""
    await attempt(store, work, timer.kind, timer.id, Change())


async def attempt(store: "Store", work: Work, kind: str, name: str, done: Change) -> None:
    """As `do`. `done` is committed too, unless the chore was asked for again meanwhile."""
    chore = f"{kind} {name}"
    if (lease := await store.leases.acquire(chore)) is None:
        return
    asked = await store.client.hget(_ASKED, chore) or ""
    try:
        async with store.leases.keep(lease):
            # Files are shared with the other side of a partition, which may be far ahead of us.
            await store.confirm_writes()
            result = await work(name, lease)
    except (LeaseLost, StoreError):
        return
    except Exception:
        log.exception("background work failed, and will be tried again", extra={"chore": chore})
        result = ask(Change(), kind, name, RETRY_SECONDS)
    done.holding(lease).require("again", ("HGET", _ASKED, chore), equals=asked)
    done.clear_timer(kind, name).command("HDEL", _ASKED, chore)
    await store.attempt(done, store.leases.release(result, lease))
