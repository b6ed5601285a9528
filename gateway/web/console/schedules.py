"""Everyone's schedules and reminders."""

from typing import cast

from aiohttp import web

from agent.sessions.trimming import gist
from gateway.config.sentences import ENGLISH
from gateway.core.people.profiles import Audience
from gateway.features.schedules.descriptions import how_often
from gateway.features.schedules.service import Action, change_schedule, list_schedules
from gateway.problem import OperatorError
from gateway.store.schedules import Job
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble
from gateway.web.console.visit import Visit

_DONE = {"pause": "Paused", "resume": "Resumed", "cancel": "Cancelled"}


async def listed(visit: Visit) -> web.Response:
    sizes = await visit.having(lambda load: load.schedules)
    page = await visit.gathered(sizes, lambda name: list_schedules(visit.gateway, name))
    await visit.meet((job.tenant, job.person) for job in page.rows)

    def in_english(job: Job) -> str:
        return how_often(Audience(visit.config.tenants[job.tenant], hint=ENGLISH), job)

    return await visit.show("schedules", page=page, how_often=in_english)


async def change(visit: Visit) -> Done:
    action = cast("Action", visit["action"])
    try:
        job = await change_schedule(visit.gateway, visit.tenant.name, visit["id"], action)
    except OperatorError as problem:
        raise Trouble(409, "That schedule was not changed", str(problem)) from None
    note = f"{_DONE[action]} for {await visit.title(job.person)}: “{gist(job.text, 80)}”"
    return Done(note=note, then="schedules")
