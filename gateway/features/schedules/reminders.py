"""A reminder that is due becomes a letter, to its creator or to the teammate that they named."""

import time
from typing import TYPE_CHECKING

from channels.local import CONNECTED
from channels.messages import Button, Reply
from gateway.config.tenant import Tenant
from gateway.config.timing import DAY
from gateway.core.delivery.letters import delivered, unasked
from gateway.core.feature import Service
from gateway.core.people.recipients import Recipient
from gateway.core.people.team import Team
from gateway.features.schedules.recipients import entry_for, tell_creator
from gateway.features.schedules.results import FIRST_LOOK_SECONDS, followed, look_again
from gateway.features.schedules.snoozing import offer_snooze
from gateway.records import Letter
from gateway.store.change import Change
from gateway.store.schedules import Job, RunResult

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Reminders(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._team = Team(gateway)

    async def send(self, change: Change, tenant: Tenant, job: Job, own: Recipient) -> Job:
        """`own` is where its creator gets theirs. Return the job with its result."""
        if job.to:
            return await self._pass_on(change, tenant, job, own)
        reply = Reply(text=job.text, verbatim=True, outside=job.outside)
        if not job.declared:  # The operator words the whole of theirs.
            reader = await self.gateway.profiles.audience(tenant, own.session)
            text, button = reader.say("reminder", text=job.text), offer_snooze(change, job, reader)
            done = Button(
                label=reader.say("reminder_done_button"), command=f"/schedules cancel {job.id}"
            )
            buttons = (button, done) if is_nagging(job) else (button,)
            reply = reply.model_copy(update={"text": text, "buttons": buttons})
        return _sent(
            change, job, own, unasked(job.tenant, own.targets, reply, own.session, noted=True)
        )

    async def _pass_on(self, change: Change, tenant: Tenant, job: Job, own: Recipient) -> Job:
        team, sender, person = self._team, own.actor.person, tenant.holder_of(job.to)
        to = None if own.actor.role == "guest" else await team.listener(tenant, sender, person)
        if to is None or not await team.is_within_rate(tenant, sender, person):
            return await self._refused(change, tenant, job, own, "rate" if to else "unwanted")
        team.count(change, tenant, sender, person)
        button = offer_snooze(change, job, await self.gateway.profiles.audience(tenant, to.session))
        words = Reply(text=job.text, buttons=(button,))
        letter = await team.letter(tenant, sender, to, "reminder_from", words)
        return _sent(change, job, Recipient(to.session, to.targets, own.actor), letter)

    async def _refused(
        self, change: Change, tenant: Tenant, job: Job, own: Recipient, why: str
    ) -> Job:
        entry, detail = entry_for(job, own), f"it was not passed on ({why})"
        change.first_arrival(entry, "failed", detail)
        if not job.failing:
            creator = await self.gateway.profiles.audience(tenant, person=job.person)
            values = {"id": job.id, "text": job.gist, "person": tenant.name_of(job.to)}
            text = creator.say(f"reminder_{why}", limit=tenant.tells_per_hour, **values)
            await tell_creator(self.gateway, change, tenant, job, text)
        last = RunResult(reference=entry.id, at=time.time(), run="failed", detail=detail)
        return job.model_copy(update={"last": last, "failing": True})


def is_nagging(job: Job) -> bool:
    """It was set to, or it comes several times a day until an end that is still to come."""
    is_to_come = job.timing.after(time.time()) is not None
    return job.nags or (bool(job.timing.end) and job.timing.shortest_gap() < DAY and is_to_come)


def _sent(change: Change, job: Job, to: Recipient, letter: Letter) -> Job:
    entry = entry_for(job, to)
    if letter.to.address.channel in CONNECTED:
        # Nobody may be there to collect it, and then the history is all that keeps it.
        delivered(change, letter)
        letter = letter.model_copy(update={"note_in": ""})
    change.first_arrival(entry, "answered").send(followed(letter, job, entry.id))
    look_again(change, job, entry.id, FIRST_LOOK_SECONDS)
    last = RunResult(reference=entry.id, at=time.time(), run="ok", delivery="sending")
    return job.model_copy(update={"last": last})
