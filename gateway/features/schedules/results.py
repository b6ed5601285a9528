"""Follows each run and its delivery by their trace, and tells of the first failure and its end.

A turn's last write may not be refused, so it cannot be the one to change a job.
"""

import json
import time
from functools import partial

from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.features.schedules.recipients import tell_creator
from gateway.ids import parts_of
from gateway.records import Letter
from gateway.store.change import Change, Timer
from gateway.store.reports import Trace
from gateway.store.schedules import Delivery, Job, RunResult, Stored

NOTHING_TO_SAY = "it had nothing to say"
"""The detail of the trace of a run that rightly sent nothing."""
STILL_WAITING = "an answer is still to come"
RESULT_TIMER = "schedule-result"
FIRST_LOOK_SECONDS = 3
LATE_SECONDS = 15 * 60
"""A letter that has not gone by then counts as a failure, though the outbox keeps trying."""

_LONGEST_WAIT = 60
_DELIVERIES: dict[str, Delivery] = {"delivered": "delivered", "held": "held", "dead": "failed"}


class RunResults(Service):
    async def look(self, change: Change, stored: Stored, timer: Timer) -> None:
        job, reference = stored.job, parts_of(timer.id)[-1]
        trace = next(iter(await self.store.reports.traces([reference])), None)
        result = _result(reference, trace)
        if job.last and job.last.reference == reference:
            if trace is None and not job.last.is_open:
                # Only its letter's delivery brings a settled result up again.
                result = job.last.model_copy(update={"delivery": "delivered", "detail": ""})
            # An early try that came to nothing leaves it waiting.
            in_vain = result.detail == STILL_WAITING or result.run in ("failed", "cancelled")
            last = None if job.awaits and job.next_run and in_vain else result
            job = job.model_copy(update={"last": last})
        if result.is_open:
            look_again(change, job, reference, min(max(time.time() - result.at, 1), _LONGEST_WAIT))
        elif trace and (tenant := self.gateway.config.tenants.get(job.tenant)):
            job = await self._tell(change, tenant, job, result, trace.address)
        settle(change, stored, job)

    async def _tell(
        self, change: Change, tenant: Tenant, job: Job, result: RunResult, address: str
    ) -> Job:
        undelivered = result.delivery in ("failed", "late")
        failed = undelivered or result.run == "failed"
        works = result.delivery == "delivered" or result.detail == NOTHING_TO_SAY
        if failed == job.failing or not (failed or works):
            return job
        values = {"id": job.id, "text": job.gist, "reference": result.reference}
        creator = await self.gateway.profiles.audience(tenant, person=job.person)
        if undelivered:
            text = creator.say("schedule_not_delivered", place=address, **values)
        else:
            text = creator.say("schedule_run_failed" if failed else "schedule_recovered", **values)
        if failed and job.timing.repeats and not job.is_over:
            text += f"\n{creator.say('schedule_keeps_trying')}"
        await tell_creator(self.gateway, change, tenant, job, text, address if undelivered else "")
        return job.model_copy(update={"failing": failed})


def look_again(change: Change, job: Job, reference: str, seconds: float) -> None:
    change.set_timer(RESULT_TIMER, f"{job.name}/{reference}", time.time() + seconds)


def followed(letter: Letter, job: Job, reference: str) -> Letter:
    """Its result is looked at again when it is delivered, as after being held or given up."""
    timer = RESULT_TIMER, f"{job.name}/{reference}"
    return letter.model_copy(update={"answers": (reference,), "timer": timer})


def settle(change: Change, stored: Stored, job: Job) -> None:
    """Store the job, unless all that it had to do is done."""
    if job.is_over and not job.declared:
        stored.remove(change)
    else:
        stored.replace(change, job)


def _result(reference: str, trace: Trace | None) -> RunResult:
    if trace is None:
        # A trace lasts two days, so only a longer outage leaves none.
        return RunResult(reference=reference, at=time.time(), run="unknown", delivery="unknown")
    result = partial(RunResult, reference=reference, at=trace.arrived, detail=trace.detail)
    if trace.is_open:
        return result(run="pending")
    if "answered" not in trace.times:
        return result(run="failed" if trace.state == "failed" else "cancelled")
    if any(step.get("status") == "waiting" for step in json.loads(trace.steps)):
        return result(run="asked")
    if trace.detail in (NOTHING_TO_SAY, STILL_WAITING):
        return result(run="ok")
    late = time.time() - trace.times["answered"] > LATE_SECONDS
    return result(run="ok", delivery=_DELIVERIES.get(trace.state, "late" if late else "sending"))
