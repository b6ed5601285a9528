"""Checks what the model asks to schedule. Each refusal tells it what to do instead."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from agent.tools.base import ToolError
from gateway.config.cron import cron_doubt, parse_cron
from gateway.config.schedules import GRACE_SECONDS, check_span
from gateway.config.timing import DAY, Timing, Trip, Upcoming, instant, later, parse_moment, zone_at
from gateway.config.values import parse_duration
from gateway.config.zones import parse_zone, zone_doubt
from gateway.core.people.phrasing import span
from gateway.core.turns.turn import Turn
from gateway.features.schedules.descriptions import local_time
from gateway.features.schedules.rezoning import following
from gateway.store.schedules import Job, Kind

T = TypeVar("T")

LONGEST_TEXT = 2000


class Allowance(NamedTuple):
    jobs: int
    shortest: float


class Wording(NamedTuple):
    text: str
    outside: bool


def allowance(turn: Turn) -> Allowance:
    limits = turn.tenant.schedule_limits
    if turn.actor.role == "guest":
        return Allowance(limits.per_guest, limits.shortest_for_guests)
    return Allowance(limits.per_person, limits.shortest)


def is_asked(turn: Turn) -> bool:
    """Only a person's own message can set a job, so none can ever multiply."""
    return turn.entry.message is not None and turn.session.is_chat


def timing_for(
    turn: Turn,
    *,
    at: str = "",
    delay: str = "",
    every: str = "",
    cron: str = "",
    timezone: str = "",
) -> Timing:
    if not (cron or at or delay or every) or (at and delay) or (cron and every):
        raise ToolError("Give one of `at` and `delay`, one of `every` and `cron`, or one of each.")
    zone = turn.audience.zone
    if timezone:
        zone = _parsed("timezone", parse_zone, timezone, zone_doubt)
    interval = _parsed("every", _parse_span, every) if every else 0
    if at:
        start = _instant(_parsed("at", parse_moment, at), zone, time.time())
        if not (timezone or every or cron):
            _check_whereabouts(turn, start)
    else:
        wait = _parsed("delay", _parse_span, delay) if delay else interval
        start = later(time.time(), wait, zone) if wait else 0
    expression = _parsed("cron", parse_cron, cron, cron_doubt) if cron else ""
    return Timing(zone=zone.key, start=start, every=interval, cron=expression)


def deadline(turn: Turn, until: str) -> Timing:
    """From a time or a delay."""
    zone, now = turn.audience.zone, time.time()
    with suppress(ValueError):
        return Timing(zone=zone.key, start=later(now, _parse_span(until), zone))
    return Timing(zone=zone.key, start=moment_in("until", until, zone, now))


def ending(timing: Timing, until: str, begins: float) -> Timing:
    if not timing.repeats:
        raise ToolError("`until` ends a repeat, so it needs `every` or `cron`.")
    end = moment_in("until", until, ZoneInfo(timing.zone), max(begins - 1, time.time()))
    return timing.model_copy(update={"end": end})


def moment_in(name: str, written: str, zone: ZoneInfo, since: float, hour: str = "23:59") -> float:
    """A date alone is at that `hour`. A time alone is the first after `since`."""
    is_a_date = re.fullmatch(r"[\d/-]{10}", written)
    when = _parsed(name, parse_moment, f"{written} {hour}" if is_a_date else written)
    return _instant(when, zone, since)


def travelling(turn: Turn, timing: Timing, trips: Iterable[Trip]) -> Timing:
    """A repeat goes by the clock at home, even if it is set on a trip, and follows these."""
    if not (turn.audience.trips and timing.repeats and timing.goes_by_the_clock):
        return timing
    placed = following(timing, turn.audience.home, trips)
    is_from_a_delay = timing.start % 1 and not timing.cron
    if is_from_a_delay and not any(trip.covers(timing.start) for trip in placed.trips):
        return placed.model_copy(update={"start": timing.start})
    return placed


def job_for(turn: Turn, job_id: str, text: str, timing: Timing, kind: Kind) -> Job:
    if not text.strip():
        raise ToolError("`text` is empty. Say what the reminder is about.")
    if kind != "reminder" and turn.actor.role == "guest":
        raise ToolError("A guest may set only plain reminders. Leave `run` out, or tell them.")
    return Job(
        tenant=turn.tenant.name,
        id=job_id,
        person=turn.actor.person,
        kind=kind,
        text=text,
        timing=timing,
        grace=GRACE_SECONDS,
        asked_in=turn.entry.target,
        in_room=not turn.entry.private,
        next_run=_first_due(turn, timing),
    )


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
    timing = timing.model_copy(update={"start": start, "end": old.end})
    if not job.in_room:
        trips = (t for t in turn.audience.trips if t in was.trips or t.covers(time.time()))
        timing = travelling(turn, timing, () if job.to or job.kind == "watch" else trips)
    due = _first_due(turn, timing)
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


def _check_whereabouts(turn: Turn, due: float) -> None:
    """A trip's days are known, but seldom its hours: a call for an early flight is not abroad."""
    audience = turn.audience
    near = (at + hours for at in (time.time(), due) for hours in (-DAY / 2, 0, DAY / 2))
    if len(zones := {zone_at(at, audience.home, audience.profile.trips) for at in near}) > 1:
        raise ToolError(f"The user travels. Give `timezone`: {' or '.join(sorted(zones))}.")


def _instant(when: datetime | Upcoming, zone: ZoneInfo, since: float) -> float:
    return when.after(since, zone) if isinstance(when, Upcoming) else instant(when, zone)


def _new_start(job: Job, when: str, zone: ZoneInfo) -> float:
    """A time alone keeps the day: "make it 4 pm" does not bring Friday's reminder to today."""
    now = time.time()
    with suppress(ValueError):
        return later(now, _parse_span(when.removeprefix("in ")), zone)
    moment = _parsed("to", parse_moment, when)
    if not isinstance(moment, Upcoming):
        return instant(moment, zone)
    if moment.weekday is None and job.next_run:
        own = job.timing.local(job.next_run)
        day = (own if job.timing.repeats else own.astimezone(zone)).date()
        if (start := instant(datetime.combine(day, moment.clock), zone)) > now:
            return start
    return moment.after(now, zone)


def _first_due(turn: Turn, timing: Timing) -> float:
    now, shortest = time.time(), allowance(turn).shortest
    if timing.shortest_gap() < shortest:
        raise ToolError(f"It may repeat every {span(shortest)} at the most. Tell the user.")
    if (due := timing.after(now)) is None:
        if timing.end:
            raise ToolError(f"It ends {local_time(timing, timing.end)}, before it would be due.")
        raise ToolError(f"That time has passed: it is {local_time(timing, now)}. Pick a later one.")
    return due


def _parse_span(written: str) -> float:
    return check_span(parse_duration(written))


def _parsed(
    name: str, parse: Callable[[str], T], written: str, doubt: Callable[[T], str] | None = None
) -> T:
    """What a config is only warned of is refused here, since the model can mend it at once."""
    try:
        value = parse(written)
    except ValueError as error:
        raise ToolError(f"`{name}` {error}.") from None
    if doubt and (reason := doubt(value)):
        raise ToolError(f"`{name}` {reason}.")
    return value
