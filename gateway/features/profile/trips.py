"""A time zone that holds only from one date to another."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from zoneinfo import ZoneInfo

from agent.hooks import Hook
from agent.models.base import Request
from agent.notes import Note, told_in
from agent.run import Run
from agent.tools.base import ToolError
from gateway.config.timing import DAY, Trip, same_clock
from gateway.core.people.profiles import Audience
from gateway.features.schedules.descriptions import away
from gateway.features.schedules.requests import moment_in

MOST_TRIPS = 10

_ARRIVAL = "12:00"
"""For a first day with no time. That day's morning is most often spent at home."""
_SOURCE = "trips"
_TRAVELS = (
    "The user's home zone is {home}. {trips} Give each single reminder its `timezone`. To cancel a "
    "trip, set the home zone for its dates. Fit routines to where they are."
)


class TripsNote(Hook):
    """A note, since the system prompt must not change when a trip is over."""

    def __init__(self, audience: Audience) -> None:
        self._audience = audience

    async def before_model(self, request: Request, run: Run) -> Request:
        audience = self._audience
        trips = " ".join(away(audience, trip) for trip in audience.trips)
        if not (trips or _SOURCE in told_in(request.messages)):
            return request
        text = _TRAVELS.format(home=audience.home, trips=trips) if trips else "No trip is planned."
        return replace(request, notes=(*request.notes, Note({_SOURCE: text})))

    def for_child(self) -> None:
        return None


def trip_to(audience: Audience, zone: str, start: str, until: str) -> Trip:
    if audience.room:
        raise ToolError("A group has no trips. A person's own is told in private.")
    if not (zone and until):
        raise ToolError("A trip needs `timezone` and `until`. For a move, give only `timezone`.")
    now = time.time()
    begins = moment_in("start", start, ZoneInfo(zone), now, _ARRIVAL) if start else now
    ends = moment_in("until", until, ZoneInfo(zone), max(begins, now))
    if not start:  # Only the end of a known trip may be meant.
        known = (each.start for each in audience.trips if each.zone == zone and each.start < ends)
        begins = max(known, default=now)
    if ends <= max(begins, now):
        raise ToolError("`until` must be still to come, and after `start`.")
    trip = Trip(zone=zone, start=begins, end=ends)
    if len(trips_after(audience, {}, trip)) > MOST_TRIPS:
        raise ToolError(f"A profile holds {MOST_TRIPS} trips at most.")
    return trip


def trips_after(was: Audience, changes: Mapping[str, str], trip: Trip | None) -> tuple[Trip, ...]:
    """A trip takes its days from the others, so one to the home zone cancels those."""
    if trip:
        kept = [part for each in was.trips for part in _left_of(each, trip)]
        if trip.zone == was.home:
            return tuple(each for each in kept if each in was.trips or not _is_a_sliver(each))
        legs = sorted([*kept, trip], key=lambda each: each.start)
        joined = (_leading_to(a, b) if trip in (a, b) else a for a, b in pairwise(legs))
        return (*joined, legs[-1])
    if "timezone" not in changes:
        return was.trips
    return tuple(each for each in was.trips if changes["timezone"] and each.start > time.time())


def _left_of(old: Trip, new: Trip) -> Iterator[Trip]:
    """By the dates as they were given, so the same dates in another zone leave nothing."""
    if old.zone == new.zone and old.overlaps(new):
        return
    start, end = (same_clock(moment, new.zone, old.zone) for moment in (new.start, new.end))
    if old.start < start and min(start, new.start) > time.time():
        yield old.model_copy(update={"end": min(old.end, start - 1)})
    if end < old.end:
        yield old.model_copy(update={"start": max(old.start, end + 1)})


def _is_a_sliver(part: Trip) -> bool:
    """Such as the morning of a trip that is cancelled by its dates alone."""
    return part.start > time.time() and part.end - part.start < DAY / 2


def _leading_to(leg: Trip, following: Trip) -> Trip:
    """Nobody goes home for the night between two legs."""
    end = same_clock(following.start, following.zone, leg.zone) - 1
    return leg.model_copy(update={"end": end}) if 0 < end - leg.end < DAY else leg
