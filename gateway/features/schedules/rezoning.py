"""What becomes of someone's schedules when they move or travel. None follows them unasked."""

import time
from collections.abc import Iterable, Sequence

from channels.messages import Button, Reply
from gateway.config.timing import Timing, Trip, same_clock, zone_at, zone_for
from gateway.core.people import phrasing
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
    jobs, changed = [], {*before.trips} - {*now.trips}
    for stored in await stored_here(turn):
        job = stored.job
        if not changed.isdisjoint(job.timing.trips):
            trips = [trip for trip in now.trips if any(map(trip.overlaps, job.timing.trips))]
            stored.replace(change, job := on_trips(job, trips))
        jobs.append(job)
    return jobs


def rezoning_questions(turn: Turn, jobs: Iterable[Job], before: Audience) -> dict[str, Reply]:
    """For once `turn.audience` has changed. Each is under the `which` that says yes to it."""
    now, jobs, questions = turn.audience, soonest_first(jobs), {}
    left = {each.zone for each in before.trips if each not in now.trips} | {before.home}
    added = [trip for trip in now.trips if not any(_is_part(trip, of) for of in before.trips)]
    for which in [*sorted(left - {now.home}), *map(_name_of, added)]:
        if concerned := [job for job in jobs if _as_offered(turn, job, which)]:
            questions[which] = _question(turn, concerned, which)
    return questions


async def rezone(turn: Turn, change: Change, which: str, *, only_repeats: bool) -> str:
    """Give jobs the same time on the clock wherever their person is.

    `which` is a job's id, the zone that they are left in, or a trip's name. Return the words for
    it, or "" if there is none to move.
    """
    own, audience, moved = await stored_here(turn), turn.audience, []
    own = [each for each in own if each.job.in_room != turn.entry.private]
    chosen = [each for each in own if each.job.id.lower() == which.lower()]
    for stored in chosen or own:
        was = stored.job
        job = _placed(was, audience, audience.trips) if chosen else _as_offered(turn, was, which)
        if job and (job.timing.repeats or not only_repeats):
            stored.replace(change, job)
            moved.append(job)
    listed = _listed(turn, [describe(audience, job) for job in soonest_first(moved)])
    return turn.sentence("rezone_done", jobs=listed) if moved else ""


def following(timing: Timing, home: str, trips: Iterable[Trip]) -> Timing:
    """The same times on the clock, wherever one is when they come."""
    if not timing.repeats:
        return timing.in_zone(zone_for(timing.start, timing.zone, home, trips))
    if timing.cron and timing.start <= time.time():
        timing = timing.model_copy(update={"start": 0})
    timing = timing.in_zone(home)

    def shifts(trip: Trip) -> bool:
        due = timing.during(trip, time.time())
        return due is not None and due != same_clock(due, trip.zone, home)

    return timing.model_copy(update={"trips": tuple(filter(shifts, trips))})


def on_trips(job: Job, trips: Sequence[Trip]) -> Job:
    """A repeat, following these in place of its own. Nobody is told, so no run may be lost."""
    timing = following(job.timing, job.timing.zone, trips)
    due = job.next_run and _next_by(job, job.next_run, timing)
    due = due if due and due > time.time() else job.next_run
    return job.model_copy(update={"timing": timing, "next_run": due})


def _as_offered(turn: Turn, job: Job, which: str) -> Job | None:
    """A room's reminders are for the room, so they do not follow someone's private move."""
    audience, timing = turn.audience, job.timing
    if job.in_room == turn.entry.private or not timing.goes_by_the_clock:
        return None
    trip = _trip_named(audience, which)
    if timing.zone.lower() != (audience.home if trip else which).lower():
        return None
    if not (trip or timing.repeats):
        return _placed(job, audience, audience.trips)
    return _placed(job, audience, [t for t in audience.trips if t == trip or t in timing.trips])


def _placed(job: Job, audience: Audience, trips: Sequence[Trip]) -> Job | None:
    """None if it is the config's, is on that clock already, or would then lie in the past."""
    if job.declared or not (job.next_run or job.paused):
        return None
    was, now = job.timing, time.time()
    timing = following(was, audience.home, trips if job.travels else ())
    if was.zone == timing.zone and {*timing.trips} <= {*was.trips}:
        return None
    due = job.next_run and was.goes_by_the_clock and _next_by(job, job.next_run, timing)
    if not (due := due if due and due > now else timing.after(now)):
        return None
    return job.model_copy(update={"timing": timing, "next_run": None if job.paused else due})


def _next_by(job: Job, due: float, timing: Timing) -> float | None:
    """That run's time on the clock, by the new timing. So none comes twice, and a skip holds."""
    clock = zone_at(due, job.timing.zone, job.timing.trips)
    there = zone_for(due, clock, timing.zone, timing.trips)
    return timing.after(same_clock(due, clock, there) - 1)


def _name_of(trip: Trip) -> str:
    return f"trip-{int(trip.start)}"


def _trip_named(audience: Audience, name: str) -> Trip | None:
    return next((trip for trip in audience.trips if _name_of(trip) == name), None)


def _is_part(trip: Trip, of: Trip) -> bool:
    return trip.zone == of.zone and of.covers(trip.start) and of.covers(trip.end)


def _question(turn: Turn, jobs: Sequence[Job], which: str) -> Reply:
    audience = turn.audience
    if trip := _trip_named(audience, which):
        listed = _listed(turn, [_if_left(audience, job, trip) for job in jobs])
        question = turn.sentence("rezone_trip_question", old=audience.home, jobs=listed)
        text = f"{away(audience, trip)} {question}"
    else:
        listed = _listed(turn, [describe(audience, job) for job in jobs])
        text = turn.sentence("rezone_question", old=which, jobs=listed)
    commands = {"rezone_button": f"/schedules {REZONE} {which}"}
    # A morning routine goes with its person, while an appointment may stay where it was made.
    if len({job.timing.repeats for job in jobs}) > 1:
        commands["rezone_repeats_button"] = f"{commands['rezone_button']} {REPEATS}"
    buttons = tuple(Button(label=turn.sentence(name), command=c) for name, c in commands.items())
    return Reply(text=text, verbatim=True, buttons=buttons)


def _if_left(audience: Audience, job: Job, trip: Trip) -> str:
    """When it would first come, by the trip's clock."""
    there = job.next_run and job.timing.during(
        trip, same_clock(job.next_run, audience.home, trip.zone) - 1
    )
    if not there:  # It is paused, or skips those days.
        return describe(audience, job)
    due = same_clock(there, trip.zone, audience.home)
    when = phrasing.moment_at(due, trip.zone, audience.language)
    return audience.say("rezone_trip_job", text=job.gist, time=when, id=job.id)


def _listed(turn: Turn, lines: list[str]) -> str:
    if more := len(lines[_MOST_SHOWN:]):
        lines[_MOST_SHOWN:] = [turn.sentence("rezone_more", count=more)]
    return "\n\n".join(lines)
