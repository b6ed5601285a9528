"""Brings Redis and the data folder from the format that an earlier release wrote to this one's."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from gateway.ids import tenant_and_session
from gateway.problem import OperatorError
from gateway.store import keys, lines, log_rewrites
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.store.store import Store

log = logging.getLogger(__name__)

Step = Callable[["Store"], Awaitable[None]]


async def _line_up_chats(store: "Store") -> None:
    """A turn asks for its chat to be put away once idle, and these may never have another."""
    ledgers, cursor = keys.key("ledger", ""), None
    while cursor != 0:
        cursor, found = await store.client.scan(cursor or 0, f"{ledgers}*", 1000)
        change = Change()
        for name in (each.removeprefix(ledgers) for each in found):
            if tenant_and_session(name)[1].is_chat:
                lines.join(change, keys.IDLE, name)
        await store.commit(change)


async def _keep_rewrite_owed(store: "Store") -> None:
    """One that was asked for had only its timer."""
    if await store.client.zscore(keys.DUE, f"{log_rewrites.SCRUB} redis"):
        await store.commit(log_rewrites.owe_rewrite(Change()))


STEPS: dict[int, tuple[Step, ...]] = {
    # Histories gain notes, which format 1 would take for a person's words. No stored row changes.
    2: (_line_up_chats, _keep_rewrite_owed),
}
"""What leads to each format from the one before. A step that a crash cuts short is run again."""

_POLL_SECONDS = 0.1


def current_format() -> int:
    return max(STEPS)


async def migrate(store: "Store") -> None:
    """One process does the work, and any other that starts meanwhile waits for it."""
    await store.client.set(keys.FORMAT, current_format(), nx=True)
    while await _stored_format(store) < current_format():
        if (lease := await store.leases.acquire("migration")) is None:
            await asyncio.sleep(_POLL_SECONDS)
            continue
        async with store.leases.keep(lease):
            for version in range(await _stored_format(store) + 1, current_format() + 1):
                for step in STEPS[version]:
                    await step(store)
                done = Change().holding(lease).command("SET", keys.FORMAT, version)
                await store.commit_held(done)
                log.info("stored data is now in format %d", version)
        await store.commit(store.leases.release(Change(), lease))


async def _stored_format(store: "Store") -> int:
    if (found := int(await store.client.get(keys.FORMAT))) > current_format():
        raise OperatorError(
            f"Redis holds data in format {found}, and this Pulsegate reads format "
            f"{current_format()}. Upgrade Pulsegate; the data was not touched."
        )
    return found
