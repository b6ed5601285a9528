"""A stored job, in words. Nothing here comes from the model but the job's own text."""

from collections.abc import Callable

from cronsim import CronSim

from gateway.config.timing import DAY, Timing
from gateway.config.values import MONTH
from gateway.store.schedules import Job

Say = Callable[..., str]
"""`Tenant.say` or `Turn.sentence`."""

_GIST_CHARS = 120
_UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}


def describe(say: Say, job: Job) -> str:
    if job.next_run is None:
        state = say("schedule_paused" if job.paused else "schedule_over")
    else:
        state = say("schedule_next", time=local_time(job.timing, job.next_run))
    if job.failing:
        state += f" {say('schedule_is_failing')}"
    return say("schedule_job", id=job.id, text=gist(job), timing=how_often(say, job), state=state)


def how_often(say: Say, job: Job) -> str:
    timing = job.timing
    if timing.cron:
        return say("schedule_cron", words=CronSim(timing.cron, timing.local(0)).explain())
    return (
        say("schedule_every", interval=span(timing.every)) if timing.every else say("schedule_once")
    )


def local_time(timing: Timing, moment: float) -> str:
    return f"{timing.local(moment):%a %Y-%m-%d %H:%M} {timing.zone}"


def span(seconds: float) -> str:
    if seconds and not seconds % MONTH:
        return f"{seconds // MONTH:g}mo"
    left, parts = round(seconds), []
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts)


def gist(job: Job) -> str:
    text = " ".join(job.text.split())
    return text if len(text) <= _GIST_CHARS else f"{text[: _GIST_CHARS - 1]}…"
