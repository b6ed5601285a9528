"""What each heartbeat has found, and a way to tick it now."""

from aiohttp import web

from gateway.features.heartbeats.service import list_heartbeats, wake_heartbeat
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, not_found
from gateway.web.console.visit import Visit


async def listed(visit: Visit) -> web.Response:
    tenants = visit.config.tenants
    sizes = {name: size for name in visit.names if (size := len(tenants[name].all_heartbeats))}
    page = await visit.gathered(sizes, lambda name: list_heartbeats(visit.gateway, tenants[name]))
    return await visit.show("heartbeats", page=page)


async def one(visit: Visit) -> web.Response:
    for view in await list_heartbeats(visit.gateway, visit.tenant):
        if view.name == visit["name"]:
            told = [each.to for run in view.runs for each in run.deliveries]
            hushers = [each.by for each in view.hushes.values()]
            await visit.meet((view.tenant, who) for who in told + hushers)
            return await visit.show("heartbeat", beat=view)
    raise not_found()


async def wake(visit: Visit) -> Done:
    if (name := visit["name"]) not in visit.tenant.all_heartbeats:
        raise not_found()
    if not await wake_heartbeat(visit.gateway, visit.tenant, name):
        raise Trouble(409, "It is awake already", "A tick is waiting or running. Look again soon.")
    note = f"{visit.tenant.label}'s heartbeat {name} is awake. Reload in a moment for its result."
    return Done(note=note, then="heartbeats")
