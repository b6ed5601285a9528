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
        zone = parsed("timezone", parse_zone, timezone, zone_doubt)
    interval = parsed("every", parse_span, every) if every else 0
    if at:
        start = _instant(parsed("at", parse_moment, at), zone, time.time())
        if not (timezone or every or cron):
            _check_whereabouts(turn, start)
    else:
        wait = parsed("delay", parse_span, delay) if delay else interval
        start = later(time.time(), wait, zone) if wait else 0
    expression = parsed("cron", parse_cron, cron, cron_doubt) if cron else ""
    return Timing(zone=zone.key, start=start, every=interval, cron=expression)


def deadline(turn: Turn, until: str) -> Timing:
    """From a time or a delay."""
    zone, now = turn.audience.zone, time.time()
    with suppress(ValueError):
        return Timing(zone=zone.key, start=later(now, parse_span(until), zone))
    return Timing(zone=zone.key, start=moment_in("until", until, zone, now))


def ending(timing: Timing, until: str, begins: float) -> Timing:
    if not timing.repeats:
        raise ToolError("`until` ends a repeat, so it needs `every` or `cron`.")
    end = moment_in("until", until, ZoneInfo(timing.zone), max(begins - 1, time.time()))
    return timing.model_copy(update={"end": end})


def moment_in(name: str, written: str, zone: ZoneInfo, since: float, hour: str = "23:59") -> float:
    """A date alone is at that `hour`. A time alone is the first after `since`."""
    is_a_date = re.fullmatch(r"[\d/-]{10}", written)
    when = parsed(name, parse_moment, f"{written} {hour}" if is_a_date else written)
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
        next_run=first_due(turn, timing),
    )


def _check_whereabouts(turn: Turn, due: float) -> None:
    """A trip's days are known, but seldom its hours: a call for an early flight is not abroad."""
    audience = turn.audience
    near = (at + hours for at in (time.time(), due) for hours in (-DAY / 2, 0, DAY / 2))
    if len(zones := {zone_at(at, audience.home, audience.profile.trips) for at in near}) > 1:
        raise ToolError(f"The user travels. Give `timezone`: {' or '.join(sorted(zones))}.")


def _instant(when: datetime | Upcoming, zone: ZoneInfo, since: float) -> float:
    return when.after(since, zone) if isinstance(when, Upcoming) else instant(when, zone)


def first_due(turn: Turn, timing: Timing) -> float:
    now, shortest = time.time(), allowance(turn).shortest
    if timing.shortest_gap() < shortest:
        raise ToolError(f"It may repeat every {span(shortest)} at the most. Tell the user.")
    if (due := timing.after(now)) is None:
        if timing.end:
            raise ToolError(f"It ends {local_time(timing, timing.end)}, before it would be due.")
        raise ToolError(f"That time has passed: it is {local_time(timing, now)}. Pick a later one.")
    return due


def parse_span(written: str) -> float:
    return check_span(parse_duration(written))


def parsed(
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
