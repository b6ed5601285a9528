"""What becomes of someone's schedules when their time zone changes. None moves unasked."""

import time
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from channels.messages import Button, Reply
from gateway.config.timing import DAY, instant
from gateway.core.turns.turn import Turn
from gateway.features.schedules.descriptions import describe
from gateway.features.schedules.service import soonest_first, stored_here
from gateway.store.change import Change
from gateway.store.schedules import Job, Stored

REZONE, REPEATS = "rezone", "repeats"

_MOST_SHOWN = 10


async def rezoning_question(turn: Turn, old: ZoneInfo) -> Reply | None:
    """For once `turn.audience` has its new zone. None if no job goes by the old one's clock."""
    jobs = soonest_first(each.job for each in await _left_in(turn, old.key))
    if not jobs:
        return None
    values = {"old": old.key, "new": turn.audience.zone.key, "jobs": _listed(turn, jobs)}
    commands = {"rezone_button": f"/schedules {REZONE} {old.key}"}
    # A morning routine goes with its person, while an appointment may stay where it was made.
    if len({job.timing.repeats for job in jobs}) > 1:
        commands["rezone_repeats_button"] = f"{commands['rezone_button']} {REPEATS}"
    buttons = tuple(Button(label=turn.sentence(name), command=c) for name, c in commands.items())
    return Reply(text=turn.sentence("rezone_question", **values), verbatim=True, buttons=buttons)


async def rezone(turn: Turn, change: Change, which: str, *, only_repeats: bool) -> str:
    """Give a job, or all those in a zone, the same time on the present zone's clock.

    Return the words for that, or "" if there is none to move.
    """
    zone, own = turn.audience.zone, await stored_here(turn)
    chosen = [each for each in own if each.job.id.lower() == which.lower()]
    moved = []
    for stored in chosen or await _left_in(turn, which):
        if (job := _in_zone(stored.job, zone)) and (job.timing.repeats or not only_repeats):
            stored.replace(change, job)
            moved.append(job)
    listed = _listed(turn, soonest_first(moved))
    return turn.sentence("rezone_done", new=zone.key, jobs=listed) if moved else ""


async def _left_in(turn: Turn, zone: str) -> list[Stored]:
    """A room's reminders are for the room, so they do not follow someone's private move."""
    return [
        each
        for each in await stored_here(turn)
        if each.job.timing.zone.lower() == zone.lower() and each.job.in_room != turn.entry.private
        if _goes_by_the_clock(each.job) and _in_zone(each.job, turn.audience.zone)
    ]


def _goes_by_the_clock(job: Job) -> bool:
    """Unlike "in 20 minutes", whose start falls between two seconds, or "every 2 hours"."""
    timing = job.timing
    if timing.every:
        return not timing.every % DAY
    return bool(timing.cron) or not timing.start % 1


def _in_zone(job: Job, zone: ZoneInfo) -> Job | None:
    """None if it is the config's, is there already, or would then lie in the past."""
    was = job.timing
    if job.declared or was.zone == zone.key or not (job.next_run or job.paused):
        return None
    has_begun = was.cron and was.start <= time.time()
    start, end = (
        moment and instant(was.local(moment).replace(tzinfo=None), zone)
        for moment in (0 if has_begun else was.start, was.end)
    )
    timing = was.model_copy(update={"zone": zone.key, "start": start, "end": end})
    if (due := timing.after(time.time())) is None:
        return None
    return job.model_copy(update={"timing": timing, "next_run": None if job.paused else due})


def _listed(turn: Turn, jobs: Iterable[Job]) -> str:
    lines = [describe(turn.audience, job) for job in jobs]
    if more := len(lines[_MOST_SHOWN:]):
        lines[_MOST_SHOWN:] = [turn.sentence("rezone_more", count=more)]
    return "\n\n".join(lines)
