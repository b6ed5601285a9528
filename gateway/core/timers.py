"""Watches the one set of due times: lapsed leases, retries and every feature's timers."""

import asyncio
import logging
import math
import time

from gateway.background import to_next_beat, wait_at_most
from gateway.core.clock_leaps import follow_clock
from gateway.core.gateway import Gateway
from gateway.ids import tenant_of
from gateway.store.change import Timer
from gateway.store.clients import StoreError

log = logging.getLogger(__name__)

LONGEST_NAP = 5.0
"""A signal tells of any time that is set nearer than half a lease. This bounds a missed one."""
_SHORTEST_NAP = 0.005
_AWAY_NAP = 0.8
_MOST_AT_ONCE = 2000


async def keep_time(gateway: Gateway) -> None:
    store, sooner, away = gateway.store, asyncio.Event(), False
    with store.signals.watching("due", "sooner", sooner.set):
        while True:
            sooner.clear()
            try:
                timers, next_due = await _take(gateway)
            except StoreError as error:
                if not away:
                    log.error("Redis is away; platforms will be told to try again: %s", error)
                away, timers, next_due = True, [], time.time() + _AWAY_NAP
            else:
                if away:
                    log.info("Redis is back")
                away = False
            firings = [gateway.background.spawn(_fire(gateway, timer)) for timer in timers]
            if len(firings) >= _MOST_AT_ONCE:
                # Taken faster than they are fired, a backlog's timers would lapse and come again.
                await asyncio.wait(firings, timeout=store.leases.seconds / 2)
            longest = to_next_beat(min(store.leases.seconds / 2, LONGEST_NAP))
            nap = min((next_due or math.inf) - time.time(), longest)
            await wait_at_most(max(nap, _SHORTEST_NAP), sooner)


async def _take(gateway: Gateway) -> tuple[list[Timer], float | None]:
    """All that is due, so that the last timer does not wait behind the work of the first."""
    taken: list[Timer] = []
    await follow_clock(gateway)
    while True:
        timers, next_due = await gateway.store.tick()
        taken += timers
        if not timers or len(taken) >= _MOST_AT_ONCE or (next_due or math.inf) > time.time():
            return taken, next_due


async def _fire(gateway: Gateway, timer: Timer) -> None:
    """A timer whose handler fails, or that only a newer process knows, comes round again."""
    if gateway.config.is_suspended(timer.id):
        return
    if handler := gateway.timers.get(timer.kind):
        with gateway.shares.of(tenant_of(timer.id)):
            await handler(timer)
