"""Fires the timers that fall due together in a few round trips, however many they are."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from gateway.ids import parts_of
from gateway.store.change import Change, Timer
from gateway.store.clients import StoreError
from gateway.store.schedules import Jobs, Stored
from gateway.store.store import Store

log = logging.getLogger(__name__)

Write = Callable[[Change, Stored, Timer], Awaitable[None]]


class Reviser:
    """A handler of timers whose ids begin with a job's name. `write` adds to each one's firing."""

    def __init__(self, store: Store, write: Write) -> None:
        self._jobs, self._write = Jobs(store), write
        self._taken: list[Timer] = []

    async def __call__(self, timer: Timer) -> None:
        self._taken.append(timer)
        if len(self._taken) > 1:
            return
        # The scheduler starts all that are due before any goes on, so the first does for them all.
        await asyncio.sleep(0)
        timers, self._taken = self._taken, []
        while timers:
            timers = await self._fire(timers)

    async def _fire(self, timers: list[Timer]) -> list[Timer]:
        """Return those whose jobs changed meanwhile."""
        stored = await self._jobs.many([_job_name(timer) for timer in timers])
        made = await asyncio.gather(*(self._firing(t, stored.get(_job_name(t))) for t in timers))
        refusals = await self._jobs.attempt(made)
        return [timer for timer, why in zip(timers, refusals, strict=True) if why == "changed"]

    async def _firing(self, timer: Timer, stored: Stored | None) -> Change:
        change = Change().firing(timer)
        try:
            if stored:
                await self._write(change, stored, timer)
        except StoreError:
            raise
        except Exception:
            # It comes round again, and holds up none of the others.
            log.exception("a schedule could not be fired", extra={"job": timer.id})
            return Change()
        return change


def _job_name(timer: Timer) -> str:
    return "/".join(parts_of(timer.id)[:2])
