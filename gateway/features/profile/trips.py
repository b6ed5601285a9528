"""A time zone that holds only from one date to another."""

import time
from collections.abc import Mapping
from zoneinfo import ZoneInfo

from agent.tools.base import ToolError
from gateway.config.timing import Trip
from gateway.core.people.profiles import Audience
from gateway.features.schedules.requests import moment_in

MOST_TRIPS = 10

_ARRIVAL = "12:00"
"""For a first day with no time. That day's morning is most often spent at home."""


def trip_to(audience: Audience, zone: str, start: str, until: str) -> Trip:
    if audience.room:
        raise ToolError("A group has no trips. A person's own is told in private.")
    if not (zone and until):
        raise ToolError("A trip needs `timezone` and `until`. For a move, give only `timezone`.")
    now = time.time()
    begins = moment_in("start", start, ZoneInfo(zone), now, _ARRIVAL) if start else now
    ends = moment_in("until", until, ZoneInfo(zone), max(begins, now))
    if ends <= max(begins, now):
        raise ToolError("`until` must be still to come, and after `start`.")
    trip = Trip(zone=zone, start=begins, end=ends)
    if sum(not each.overlaps(trip) for each in audience.trips) >= MOST_TRIPS:
        raise ToolError(f"A profile holds {MOST_TRIPS} trips at most.")
    return trip


def trips_after(was: Audience, changes: Mapping[str, str], trip: Trip | None) -> tuple[Trip, ...]:
    """A trip replaces those on its days, so one to the home zone cancels them."""
    if trip:
        kept = [each for each in was.trips if not each.overlaps(trip)]
        every = kept if trip.zone == was.home else [*kept, trip]
        return tuple(sorted(every, key=lambda each: each.start))
    if "timezone" not in changes:
        return was.trips
    return tuple(each for each in was.trips if changes["timezone"] and each.start > time.time())
