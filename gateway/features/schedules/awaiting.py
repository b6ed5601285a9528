"""A single run that waits for teammates' answers, and for its own time at the latest."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent.tools.base import ToolContext, ToolError
from gateway.core.people.team import TOLD_TIMER, mark_of
from gateway.core.turns.turn import Turn
from gateway.features.schedules.requests import allowance, deadline, is_asked, job_for
from gateway.features.schedules.results import FIRST_LOOK_SECONDS
from gateway.features.schedules.service import stored_for
from gateway.features.schedules.setting import call_id
from gateway.ids import tenant_and_name
from gateway.store.change import Change, Timer
from gateway.store.schedules import Job

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


def awaiting_answers(context: ToolContext, question: str, asked: Iterable[str], until: str) -> Job:
    turn: Turn = context.run.deps
    # Answers join the private history, which a run in a room does not see.
    if not (turn.entry.private and is_asked(turn) and allowance(turn).jobs):
        raise ToolError("Nothing can wait for answers here. Leave `until` out.")
    job = job_for(turn, call_id(context)[:8], question, deadline(turn, until), "run")
    return job.model_copy(update={"awaits": (*{mark_of(turn.tenant, each) for each in asked},)})


async def note_answer(gateway: "Gateway", timer: Timer) -> None:
    name, rest = tenant_and_name(timer.id)
    sender, _, person = rest.partition("/")
    tenant = gateway.config.tenants.get(name)
    while True:
        change = Change().firing(timer)
        for stored in await stored_for(gateway, tenant, person) if tenant else ():
            if sender not in (job := stored.job).awaits:
                continue
            if job.last:  # A try is under way, and may have begun too soon to see this.
                change.set_timer(TOLD_TIMER, timer.id, time.time() + FIRST_LOOK_SECONDS)
                continue
            heard = (*{*job.heard, sender},)
            due = time.time() if job.next_run and len(heard) == len(job.awaits) else job.next_run
            stored.replace(change, job.model_copy(update={"heard": heard, "next_run": due}))
        if await gateway.store.attempt(change) != ["changed"]:
            return
