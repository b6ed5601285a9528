"""Has a reminder that was sent come again. A copy is kept, since a single one's job is gone."""

import time

from channels.messages import Button
from gateway.config.schedules import GRACE_SECONDS, check_span
from gateway.config.timing import DAY, Timing
from gateway.config.values import parse_duration
from gateway.core.people.profiles import Audience
from gateway.core.turns.turn import Turn
from gateway.features.schedules.descriptions import describe
from gateway.features.schedules.requests import allowance
from gateway.features.schedules.service import is_set_here
from gateway.features.schedules.setting import REMEMBERED_SECONDS, confirming, done_flag
from gateway.ids import in_tenant, reference
from gateway.store.change import Change
from gateway.store.personal_data import keep_copy
from gateway.store.schedules import Job, Jobs

SNOOZE = "snooze"

_USUAL = "10m"


def offer_snooze(change: Change, job: Job, reader: Audience) -> Button:
    # A snooze needs no timing, and an erasure of a trip would not look for one here.
    copy = job.model_copy(update={"timing": Timing(zone="UTC")})
    keep_copy(change, sent_reminders(job.tenant), _flag(job.tenant, job.id), DAY, copy)
    return Button(
        label=reader.say("schedule_snooze_button"), command=f"/schedules {SNOOZE} {job.id}"
    )


def sent_reminders(tenant: str) -> str:
    """The place of the copies."""
    return in_tenant(tenant, "reminders")


async def snooze(turn: Turn, job_id: str, span: str) -> str:
    """Return why not, or "" once it is confirmed. The new reminder is of whoever snoozes."""
    store, made = turn.gateway.store, done_flag(turn.entry.id)
    try:
        due = time.time() + check_span(parse_duration(span.removeprefix("for ") or _USUAL))
    except ValueError:
        return turn.sentence("schedules_usage")
    copy = await store.flags.get(_flag(turn.tenant.name, job_id))
    if not (copy and _was_told(turn, sent := Job.model_validate_json(copy))):
        return turn.sentence("schedule_not_snoozable")
    job, limit = _again(turn, sent, due), allowance(turn).jobs
    words = turn.sentence("schedule_snooze", job=describe(turn.audience, job))
    while not await store.flags.get(made):
        change = store.flags.set(Change(), made, REMEMBERED_SECONDS)
        if earlier := await Jobs(store).get(job.name):
            earlier.replace(change, job)
        else:
            Jobs.add(Jobs.require_fewer(change, job, limit), job)
        (refusal,) = await store.attempt(confirming(change, turn, words))
        if refusal not in ("changed", "taken"):
            return turn.sentence("schedule_full", limit=limit) if refusal else ""
    return ""


def snooze_id(turn: Turn, sent: Job) -> str:
    """The same each time, so a second press only moves it."""
    return reference(SNOOZE, sent.id, turn.actor.person)[:8]


def _was_told(turn: Turn, job: Job) -> bool:
    if turn.entry.private:
        return turn.tenant.holder_of(job.to or job.person) == turn.actor.person
    return not job.to and is_set_here(turn, job)


def _again(turn: Turn, sent: Job, due: float) -> Job:
    tenant, person = turn.tenant, turn.actor.person
    text = sent.text
    if sent.to:
        text = turn.sentence("told", sender=tenant.name_of(sent.person), text=text)
    return Job(
        tenant=tenant.name,
        id=snooze_id(turn, sent),
        person=person,
        kind="reminder",
        text=text,
        timing=Timing(zone=turn.audience.zone.key, start=due),
        grace=GRACE_SECONDS,
        asked_in=turn.entry.target,
        in_room=not turn.entry.private,
        outside=sent.outside or tenant.holder_of(sent.person) != person,
        next_run=due,
    )


def _flag(tenant: str, job_id: str) -> str:
    return f"reminded/{tenant}/{job_id}"
