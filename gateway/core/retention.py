"""When a tenant's old data is looked for."""

from collections.abc import Mapping

from gateway.store import background_jobs
from gateway.store.change import Change
from gateway.store.store import Store

_DAY = 24 * 3600
_FIRST_SECONDS = 60
_SCRUB_SECONDS = 600


def retention_period(kept: float) -> float:
    """How long past its time something may last."""
    return min(max(kept / 10, 1), _DAY)


def scrub_delay(kept: float) -> float:
    """Retention takes a turn in each chat, and one rewrite of Redis's file is to serve many."""
    return min(retention_period(kept), _SCRUB_SECONDS)


def next_look(job: str, tenant: str, kept: float) -> Change:
    """Make it before a look reads the clock, so that a slow one does not put off the next."""
    return background_jobs.ask(Change(), job, tenant, retention_period(kept))


async def begin_retention(store: Store, job: str, durations: Mapping[str, float | None]) -> None:
    """Ask for the job soon, for each tenant that has a duration."""
    change = Change()
    for tenant, kept in durations.items():
        if kept:
            background_jobs.ask(change, job, tenant, min(retention_period(kept), _FIRST_SECONDS))
    if change.steps:
        await store.commit(change)
