"""Whom a job acts as at this moment, and where its words go."""

from dataclasses import replace
from typing import TYPE_CHECKING

from channels.local import CONNECTED
from channels.messages import Reply
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.people.recipients import Recipient, find_person, find_room
from gateway.core.run_kinds import SCHEDULE
from gateway.records import Entry
from gateway.store.change import Change
from gateway.store.schedules import Job

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def recipient_of(gateway: "Gateway", tenant: Tenant, job: Job) -> Recipient | None:
    """None once its creator is no longer let in, its room not served, or they have no chat."""
    people, asked = gateway.people, job.asked_in
    if (creator := await find_person(people, tenant, job.person)) is None:
        return None
    if job.kind == "watch" and creator.actor.role == "guest":
        return None
    if asked and job.in_room:
        if not await people.rooms.is_served(tenant, asked.address):
            return None
        return replace(await find_room(people, tenant, asked.address), actor=creator.actor)
    chats = creator.targets
    # The id that asked for it may have passed to someone else since.
    others = [chat for chat in chats if not asked or chat.recipient != asked.recipient]
    if asked and asked.address.channel in CONNECTED:
        chats = chats or [asked]
    elif asked and len(others) < len(chats):
        chats = [asked, *others]
    return replace(creator, targets=chats) if chats else None


def entry_for(job: Job, to: Recipient) -> Entry:
    """Of one due time. A reminder's is only traced."""
    return Entry(
        kind=SCHEDULE.name if job.kind == "run" else "reminder",
        tenant=job.tenant,
        session=to.session,
        actor=to.actor,
        address=to.targets[0].address,
        subject=job.id,
    )


async def tell_creator(
    gateway: "Gateway", change: Change, tenant: Tenant, job: Job, text: str, avoid: str = ""
) -> None:
    """In private where that can be done, and by the address `avoid` only as a last resort."""
    if (to := await find_person(gateway.people, tenant, job.person)) is None:
        return
    targets = to.targets
    if job.asked_in and job.in_room:
        targets.append(job.asked_in)
    targets.sort(key=lambda target: target.address.key == avoid)
    if targets:
        change.send(unasked(tenant.name, targets, Reply(text=text, verbatim=True), to.session))
    if all(target.address.key == avoid for target in targets):
        # Without the job's words, which may be private.
        name, creator = gateway.config.name_of(job.name), tenant.name_of(job.person)
        news = (
            f"There is news of the schedule {name}, and no other chat to tell {creator} in. "
            "`pulsegate schedules` shows its last result."
        )
        await gateway.operator.tell(f"schedule/{job.name}", news)
