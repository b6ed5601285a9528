"""One person's schedules, to export or to erase."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.dispatch import parse_arguments
from agent.messages import Message
from agent.tools.base import ToolError
from gateway.config.tenant import Tenant
from gateway.core.personal_data import Erasure, Subject
from gateway.features.schedules.rezoning import on_trips
from gateway.features.schedules.service import remove, soonest_first, stored_for
from gateway.features.schedules.snoozing import sent_reminders
from gateway.store.change import Change
from gateway.store.personal_data import copies, drop_copies
from gateway.store.schedules import Job, Jobs, Stored

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_SETTERS = ("schedule", "schedules", "tell")


async def schedules_of(gateway: "Gateway", tenant: Tenant, person: str) -> list[Job]:
    return soonest_first(each.job for each in await stored_for(gateway, tenant, person))


async def reminders_sent_for(gateway: "Gateway", subject: Subject) -> list[Job]:
    """Those of theirs that can still be snoozed."""
    kept = await copies(gateway.store, sent_reminders(subject.tenant.name), Job)
    return [job for job in kept.values() if job.person in subject.names]


async def erase_jobs(gateway: "Gateway", erasure: Erasure) -> None:
    """What the config declares stays."""
    store, place = gateway.store, sent_reminders(erasure.tenant.name)
    while taken := await schedules_taken(gateway, erasure):
        await store.attempt(*(remove(store, Change(), s, erasure.order.request) for s in taken))
    while changes := await _without_trips(gateway, erasure):
        await store.attempt(*changes)
    kept = (await copies(store, place, Job)).values()
    doomed = {job.id for job in kept if await _is_taken(gateway, erasure, job)}
    await drop_copies(store, place, Job, lambda job: job.id in doomed)


async def schedules_taken(gateway: "Gateway", erasure: Erasure) -> list[Stored]:
    jobs, tenant = Jobs(gateway.store), erasure.tenant
    if erasure.who.group:
        found = await jobs.of_tenant(tenant.name) if erasure.order.words else []
    else:
        found = [each.job for each in await stored_for(gateway, tenant, erasure.order.person)]
    names = [job.name for job in found if await _is_taken(gateway, erasure, job)]
    return list((await jobs.many(names)).values())


async def _without_trips(gateway: "Gateway", erasure: Erasure) -> list[Change]:
    """For the jobs that would still name a place which goes from the profile."""
    tenant, changes = erasure.tenant, []
    for stored in await stored_for(gateway, tenant, erasure.owner) if erasure.owner else ():
        job, timing = stored.job, stored.job.timing
        if len(left := [t for t in timing.trips if not erasure.takes(t.zone)]) < len(timing.trips):
            job = on_trips(job, left)
        elif not (timing.repeats or job.declared) and erasure.takes(timing.zone):
            timing = timing.model_copy(update={"zone": tenant.zone_of(job.person).key})
            job = job.model_copy(update={"timing": timing})
        if job != stored.job:
            changes.append(stored.replace(Change(), job))
    return changes


async def _is_taken(gateway: "Gateway", erasure: Erasure, job: Job) -> bool:
    """A room's are their creators', and go only if they have the words."""
    if job.declared or not erasure.takes(f"{job.text} {job.url}"):
        return False
    if not erasure.who.group:
        return job.person in erasure.tenant.keys_of(erasure.order.person)
    if not (erasure.order.words and job.asked_in):
        return False
    return (
        await gateway.people.rooms.session(erasure.tenant, job.asked_in.address) == erasure.session
    )


def occurrences_of(messages: Iterable[Message]) -> Callable[[Message], bool]:
    """Tells the messages in which what these scheduled came back, when it was due."""
    texts = _texts_scheduled(messages)

    def is_one(message: Message) -> bool:
        if message.origin == "note":
            return message.content.endswith(tuple(texts))
        return message.origin == "schedule" and message.content.partition("\n")[2] in texts

    return is_one


def _texts_scheduled(messages: Iterable[Message]) -> set[str]:
    texts = set()
    for call in (c for each in messages for c in each.tool_calls if c.name in _SETTERS):
        with suppress(ToolError):
            given = parse_arguments(call)
            if call.name != "tell" or given.get("until"):
                texts.add(str(given.get("text", "")))
    return texts - {""}
