"""A stored job as it is once moved, reworded or skipped. Each refusal says what to do instead."""

import time
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from agent.tools.base import ToolError
from gateway.config.timing import Timing, Upcoming, instant, later, parse_moment
from gateway.core.turns.turn import Turn
from gateway.features.schedules.requests import (
    first_due,
    parse_span,
    parsed,
    timing_for,
    travelling,
)
from gateway.store.schedules import Job


class Wording(NamedTuple):
    text: str
    outside: bool


def moved(turn: Turn, job: Job, when: str) -> Job:
    """`when` is a time, a delay or a cron expression. An interval stays as it is."""
    was, when, zone = job.timing, when.strip(), _zone_meant(turn, job)
    if when.startswith("@") or (len(when.split()) == 5 and ":" not in when):
        if job.kind == "watch":
            raise ToolError("A watch goes by an interval. Cancel it, and set another.")
        timing = timing_for(turn, cron=when).in_zone(zone.key)
    elif was.cron:
        raise ToolError(f'It goes by the cron "{was.cron}". Give the new one, or use "skip".')
    else:
        timing = Timing(zone=zone.key, start=_new_start(job, when, zone), every=was.every)
    old = was.in_zone(timing.zone)
    start = old.start if was.cron and was.start > time.time() else timing.start
    end = old.end if was.goes_by_the_clock else was.end
    timing = timing.model_copy(update={"start": start, "end": end})
    if not job.in_room:
        trips = (t for t in turn.audience.trips if t in was.trips or t.covers(time.time()))
        timing = travelling(turn, timing, () if job.to or job.kind == "watch" else trips)
    due = first_due(turn, timing)
    return job.model_copy(update={"timing": timing, "next_run": due, "paused": False, "last": None})


def reworded(turn: Turn, job: Job, new: Wording) -> Job:
    """Not another's, nor one whose words would leave this chat, which may take an approval."""
    is_own = job.person in turn.tenant.keys_of(turn.actor.person)
    leaves = job.to or job.awaits or job.kind == "watch" or (job.in_room and turn.entry.private)
    if leaves or not is_own:
        raise ToolError(
            "Its words cannot be changed. Leave `text` out, or cancel it and set another."
        )
    return job.model_copy(update={"text": new.text, "outside": new.outside})


def skipping(turn: Turn, job: Job, until: str) -> Job:
    """Without its next run or, with `until`, without any before then."""
    if not (job.timing.repeats and job.next_run):
        raise ToolError("It is paused, or does not repeat. Resume, move or cancel it instead.")
    last_skipped = job.next_run
    if until := until.strip():
        last_skipped = _new_start(job, until, turn.audience.zone) - 1
    if last_skipped < time.time():
        raise ToolError("That time has passed. Pick a later one.")
    if (due := job.timing.after(last_skipped)) is None:
        raise ToolError("It ends before it would run again. Cancel it instead.")
    return job.model_copy(update={"next_run": due})


def _zone_meant(turn: Turn, job: Job) -> ZoneInfo:
    """A single job that is on one of their clocks stays on it. No room learns a private zone."""
    audience, timing = turn.audience, job.timing
    if job.in_room:
        return ZoneInfo(timing.zone) if turn.entry.private else audience.zone
    is_theirs = timing.zone in (audience.home, *(trip.zone for trip in audience.trips))
    return ZoneInfo(timing.zone) if is_theirs and not timing.repeats else audience.zone


def _new_start(job: Job, when: str, zone: ZoneInfo) -> float:
    """A time alone keeps the day: "make it 4 pm" does not bring Friday's reminder to today."""
    now = time.time()
    with suppress(ValueError):
        return later(now, parse_span(when.removeprefix("in ")), zone)
    moment = parsed("to", parse_moment, when)
    if not isinstance(moment, Upcoming):
        return instant(moment, zone)
    if moment.weekday is None and job.next_run:
        own = job.timing.local(job.next_run)
        day = (own if job.timing.repeats else own.astimezone(zone)).date()
        if (start := instant(datetime.combine(day, moment.clock), zone)) > now:
            return start
    return moment.after(now, zone)
