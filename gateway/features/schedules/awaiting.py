"""A single run that waits for teammates' answers, and for its own time at the latest."""

import time
from typing import TYPE_CHECKING

from agent.tools.base import ToolError
from gateway.core.turns.turn import Turn
from gateway.features.schedules.service import stored_for
from gateway.features.team.service import Team, mark_of, names_in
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
            if sender in (job := stored.job).awaits and job.next_run:
                left = tuple(each for each in job.awaits if each != sender)
                now = job.timing.model_copy(update={"start": time.time()})
                due = {} if left else {"timing": now, "next_run": now.start}
                stored.replace(change, job.model_copy(update={"awaits": left} | due))
        if await gateway.store.attempt(change) != ["changed"]:
            return
