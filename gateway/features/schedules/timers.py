"""A due time becomes one letter or one mailbox entry, in the write that sets the next."""

import logging
import time

from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.people.recipients import Recipient
from gateway.features.heartbeats.timers import tick
from gateway.features.heartbeats.watch import name_of, session_of
from gateway.features.schedules.descriptions import local_time
from gateway.features.schedules.recipients import entry_for, recipient_of, tell_creator
from gateway.features.schedules.reminders import Reminders
from gateway.features.schedules.results import (
    FIRST_LOOK_SECONDS,
    LATE_SECONDS,
    look_again,
    settle,
)
from gateway.features.schedules.service import act_on, remove
from gateway.ids import parts_of
from gateway.store.change import Change, Timer
from gateway.store.schedules import DUE_TIMER, FULFILLED_TIMER, Job, Jobs, RunResult, Stored

log = logging.getLogger(__name__)

_LOOK_SECONDS = 60


class ScheduleTimers(Service):
    async def resume_held(self, config: Config) -> None:
        """Resume the jobs whose creator or room is back, or whose data has been handed over."""
        for stored in await Jobs(self.store).held():
            tenant = config.tenants.get(stored.job.tenant)
            if tenant and await recipient_of(self.gateway, tenant, stored.job):
                act_on(self.store, change := Change(), stored, "resume")
                await self.store.commit(change)

    async def fire(self, change: Change, stored: Stored, timer: Timer) -> None:
        job = stored.job
        if job.next_run is None:
            return
        tenant = self.gateway.config.tenants.get(job.tenant)
        to = await recipient_of(self.gateway, tenant, job) if tenant else None
        if tenant is None or to is None:
            self._hold(change, stored)
            return
        now = max(time.time(), job.next_run)
        if job.awaits and job.last:  # What came of an early try is not known yet.
            stored.replace(change, job.model_copy(update={"next_run": now + FIRST_LOOK_SECONDS}))
            return
        if job.kind == "watch":
            await self._tick(change, job, to)
        elif await self._is_pending(job):
            log.warning("a run is skipped, as the last has not ended", extra={"job": job.name})
        else:
            job = await self._catch_up(change, tenant, job, to, now)
        settle(change, stored, job.model_copy(update={"next_run": job.timing.after(now)}))

    async def end_watch(self, change: Change, stored: Stored, timer: Timer) -> None:
        """It rests until its last alerts have surely arrived, and goes on if one is given up."""
        job, now = stored.job, time.time()
        traces = await self.store.reports.traces(parts_of(timer.id)[2:])
        if any(trace.state == "dead" for trace in traces):
            due = None if job.paused else job.timing.after(now)
            stored.replace(change, job.model_copy(update={"next_run": due}))
        elif any(now - trace.times.get("delivered", now) < LATE_SECONDS for trace in traces):
            stored.replace(change, job.model_copy(update={"next_run": None}))
            change.set_timer(FULFILLED_TIMER, timer.id, now + _LOOK_SECONDS)
        else:
            remove(self.store, change, stored)

    def _hold(self, change: Change, stored: Stored) -> None:
        """Paused and not removed, so that a slip in the config loses nobody's reminders."""
        if stored.job.declared:
            # Another process has a newer config than this one, or is about to remove the job.
            change.set_timer(DUE_TIMER, stored.job.name, time.time() + self.store.leases.seconds)
            return
        log.warning("paused, as its creator or room is gone", extra={"job": stored.job.name})
        stored.hold(change)

    async def _is_pending(self, job: Job) -> bool:
        if job.last is None or job.last.run != "pending":
            return False
        return any(each.is_open for each in await self.store.reports.traces([job.last.reference]))

    async def _catch_up(
        self, change: Change, tenant: Tenant, job: Job, to: Recipient, now: float
    ) -> Job:
        """However many due times have passed: one report for the stale, one run for the rest."""
        due = job.next_run
        if due is not None and now - due > job.grace:
            job = job.model_copy(update={"last": await self._miss(change, tenant, job, to, due)})
            due = job.timing.after(now - job.grace)
        if due is None or due > now:
            return job
        if job.kind == "reminder":
            return await Reminders(self.gateway).send(change, tenant, job, to)
        return _start(change, job, to)

    async def _tick(self, change: Change, job: Job, to: Recipient) -> None:
        """As with any heartbeat, ticks that were missed run once, and never two wait."""
        session = session_of(job)
        if not await self.store.mailboxes.depth(job.tenant, session):
            change.post(tick(job.tenant, name_of(job.id), session, time.time(), to.actor))

    async def _miss(
        self, change: Change, tenant: Tenant, job: Job, to: Recipient, due: float
    ) -> RunResult:
        entry = entry_for(job, to)
        detail = f"it was due {local_time(job.timing, due)}, and its grace period had passed"
        change.first_arrival(entry, "failed", detail)
        creator = await self.gateway.profiles.audience(tenant, person=job.person)
        when = local_time(job.timing, due, creator.language)
        text = creator.say("schedule_missed", id=job.id, text=job.text, time=when)
        await tell_creator(self.gateway, change, tenant, job, text)
        return RunResult(reference=entry.id, at=time.time(), run="missed", detail=detail)


def _start(change: Change, job: Job, to: Recipient) -> Job:
    entry = entry_for(job, to)
    change.first_arrival(entry).post(entry)
    look_again(change, job, entry.id, FIRST_LOOK_SECONDS)
    last = RunResult(reference=entry.id, at=time.time(), run="pending")
    return job.model_copy(update={"last": last})
