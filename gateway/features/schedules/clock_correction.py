"""Brings jobs' due times back after the clock was wrong."""

import time

from gateway.config.schema import Config
from gateway.store.change import Change
from gateway.store.clock import Correction
from gateway.store.schedules import DUE_TIMER, Job, Jobs, Stored


async def correct_jobs(jobs: Jobs, config: Config, correction: Correction) -> None:
    names = [job.name for t in config.tenants for job in await jobs.of_tenant(t)]
    while names:
        stored = list((await jobs.many(names)).values())
        changes = {each.job.name: c for each in stored if (c := _change(each, correction))}
        refusals = await jobs.attempt(list(changes.values()))
        names = [name for name, refusal in zip(changes, refusals, strict=True) if refusal]


def _change(stored: Stored, correction: Correction) -> Change | None:
    job = _corrected(stored.job, correction)
    return None if job == stored.job else stored.replace(Change(), job)


def _corrected(job: Job, correction: Correction) -> Job:
    if job.next_run is None:
        return job
    timing, now = job.timing, time.time()
    was_misled = job.name in correction.timers.get(DUE_TIMER, ())
    start, end = timing.start, timing.end
    if was_misled and not (job.declared or job.last):
        # Someone asked for it "in ten minutes", or "until tomorrow".
        start, end = (moment and moment + correction.seconds for moment in (start, end))
    elif timing.every and start > now and (job.declared or job.last):
        start -= (start - now) // timing.every * timing.every
    timing = timing.model_copy(update={"start": start, "end": end})
    due = start
    if timing.repeats:
        due = timing.after(correction.since if was_misled else now) or job.next_run
        due = due if was_misled else min(due, job.next_run)
    elif not was_misled:
        return job
    return job.model_copy(update={"timing": timing, "next_run": due})
