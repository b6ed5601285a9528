"""A single run that waits for teammates' answers, and for its own time at the latest."""

import time
from typing import TYPE_CHECKING

from agent.tools.base import ToolError
from gateway.core.turns.turn import Turn
from gateway.features.schedules.results import FIRST_LOOK_SECONDS
from gateway.features.schedules.service import stored_for
from gateway.features.team.service import TOLD_TIMER, Team, mark_of, names_in
from gateway.ids import tenant_and_name
from gateway.store.change import Change, Timer
from gateway.store.schedules import Job

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def awaiting_answers(turn: Turn, job: Job, written: str) -> Job:
    # Answers join the private history, which a run in a room does not see.
    if job.kind != "run" or job.timing.repeats or job.in_room:
        raise ToolError("`awaiting` is for a single `run` in private. Its time is the deadline.")
    team, tenant = Team(turn.gateway), turn.tenant
    asked = [await team.addressee(turn, name) for name in names_in(tenant, written)]
    return job.model_copy(update={"awaits": (*{mark_of(tenant, to.actor.person) for to in asked},)})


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
