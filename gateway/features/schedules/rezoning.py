"""What becomes of someone's schedules when they move or travel. None follows them unasked."""

import time
from collections.abc import Iterable, Sequence

from channels.messages import Button, Reply
from gateway.config.timing import Timing, Trip, same_clock, zone_at, zone_for
from gateway.core.people.profiles import Audience
from gateway.core.turns.turn import Turn
from gateway.features.schedules.descriptions import away, describe
from gateway.features.schedules.service import soonest_first, stored_here
from gateway.store.change import Change
from gateway.store.schedules import Job

REZONE, REPEATS = "rezone", "repeats"

_MOST_SHOWN = 10


async def keep_up(turn: Turn, change: Change, before: Audience) -> list[Job]:
    """A job that follows a trip follows its change too. Return their jobs as they will be."""
    now = turn.audience
    if (before.home, before.trips) == (now.home, now.trips):
        return []
    jobs = []
    for stored in await stored_here(turn):
        job = stored.job
        trips = [trip for trip in now.trips if any(map(trip.overlaps, job.timing.trips))]
        if job.timing.trips and (changed := on_trips(job, trips)) != job:
            stored.replace(change, job := changed)
        jobs.append(job)
    return jobs


def rezoning_question(turn: Turn, jobs: Iterable[Job], before: Audience) -> Reply | None:
    """For once `turn.audience` has changed. None if no job is left on a clock that was theirs."""
    now, jobs = turn.audience, soonest_first(jobs)
    trip = next((each for each in now.trips if each not in before.trips), None)
    home = [before.home] if trip or before.home != now.home else []
    for old in [*home, *(each.zone for each in before.trips if each not in now.trips)]:
        if left := [job for job in jobs if _is_left_in(turn, job, old)]:
            return _question(turn, left, old, trip)
    return None


async def rezone(turn: Turn, change: Change, which: str, *, only_repeats: bool) -> str:
    """Give a job, or all those in a zone, the same time on the clock wherever its person is.

    Return the words for that, or "" if there is none to move.
    """
    own = await stored_here(turn)
    chosen = [each for each in own if each.job.id.lower() == which.lower()]
    moved = []
    for stored in chosen or [each for each in own if _is_left_in(turn, each.job, which)]:
        job = _with_its_person(stored.job, turn.audience)
        if job and (job.timing.repeats or not only_repeats):
            stored.replace(change, job)
            moved.append(job)
    listed = _listed(turn, soonest_first(moved))
    return turn.sentence("rezone_done", jobs=listed) if moved else ""


def following(timing: Timing, home: str, trips: Iterable[Trip]) -> Timing:
    """The same times on the clock, wherever one is when they come."""
    if not timing.repeats:
        return timing.in_zone(zone_for(timing.start, timing.zone, home, trips))
    if timing.cron and timing.start <= time.time():
        timing = timing.model_copy(update={"start": 0})
    timing = timing.in_zone(home)
    if timing.cron and timing.cron.split()[1].startswith("*"):
        return timing  # It comes all day long, so a change of clock would only leave a gap.

    def shifts(trip: Trip) -> bool:
        due = timing.during(trip, time.time())
        return due is not None and due != same_clock(due, trip.zone, home)

    return timing.model_copy(update={"trips": tuple(filter(shifts, trips))})


def on_trips(job: Job, trips: Sequence[Trip]) -> Job:
    """A repeating one, which follows these in place of its own."""
    return _retimed(job, following(job.timing, job.timing.zone, trips))


def _question(turn: Turn, jobs: Sequence[Job], old: str, trip: Trip | None) -> Reply:
    values = {"old": old, "new": turn.audience.home, "jobs": _listed(turn, jobs)}
    text = turn.sentence("rezone_question", **values)
    if trip:
        text = f"{away(turn.audience, trip)} {turn.sentence('rezone_trip_question', **values)}"
    commands = {"rezone_button": f"/schedules {REZONE} {old}"}
    # A morning routine goes with its person, while an appointment may stay where it was made.
    if len({job.timing.repeats for job in jobs}) > 1:
        commands["rezone_repeats_button"] = f"{commands['rezone_button']} {REPEATS}"
    buttons = tuple(Button(label=turn.sentence(name), command=c) for name, c in commands.items())
    return Reply(text=text, verbatim=True, buttons=buttons)


def _is_left_in(turn: Turn, job: Job, zone: str) -> bool:
    """A room's reminders are for the room, so they do not follow someone's private move."""
    if job.timing.zone.lower() != zone.lower() or job.in_room == turn.entry.private:
        return False
    return job.timing.goes_by_the_clock and _with_its_person(job, turn.audience) is not None


def _with_its_person(job: Job, audience: Audience) -> Job | None:
    """None if it is the config's, is with them already, or would then lie in the past."""
    if job.declared or not (job.next_run or job.paused):
        return None
    was = job.timing
    timing = following(job.timing, audience.home, audience.trips if job.travels else ())
    if was.zone == timing.zone and {*timing.trips} <= {*was.trips}:
        return None
    return _retimed(job, timing) if timing.after(time.time()) else None


def _retimed(job: Job, timing: Timing) -> Job:
    due, since = job.next_run, time.time()
    if due and due > since:
        if due != job.timing.after(since):  # The runs before it were skipped, and stay so.
            clock = zone_at(due, job.timing.zone, job.timing.trips)
            resumes = same_clock(due, clock, zone_for(due, clock, timing.zone, timing.trips))
            since = max(since, resumes - 1)
        due = timing.after(since)
    return job.model_copy(update={"timing": timing, "next_run": due})


def _listed(turn: Turn, jobs: Iterable[Job]) -> str:
    lines = [describe(turn.audience, job) for job in jobs]
    if more := len(lines[_MOST_SHOWN:]):
        lines[_MOST_SHOWN:] = [turn.sentence("rezone_more", count=more)]
    return "\n\n".join(lines)
