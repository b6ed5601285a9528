"""Every tenant at a glance, and one tenant's front page."""

from itertools import islice

from aiohttp import web

from gateway.core.budget.accounts import today
from gateway.features.usage import reports
from gateway.ops.status import overview
from gateway.web.console.references import path_to_reference
from gateway.web.console.responses import redirect
from gateway.web.console.visit import PAGE_ROWS, Visit

_LATEST = 8
_TENANTS_A_READ = 100


async def everyone(visit: Visit) -> web.Response:
    """Those that need someone come first. A message's reference leads straight to the message."""
    if visit.scope:
        return redirect(visit.base)
    whole = await overview(visit.gateway, visit.names)
    caps = await reports.standings(visit.gateway, visit.names)
    capped = {cap.tenant for cap in caps if cap.scope == "tenant" and cap.used >= cap.cap}
    wanted = visit.search.casefold()
    found = [
        (name, tenant)
        for name, tenant in whole.tenants.items()
        if wanted in visit.config.name_of(name).casefold() or wanted in tenant.bots
    ]
    if not found and (path := await path_to_reference(visit)):
        return redirect(path)
    found.sort(key=lambda row: (not (row[1].faults or row[0] in capped), not row[1].needs, row[0]))
    page = visit.paged(found)
    spent = await reports.usage(visit.gateway, [name for name, _ in page.rows])
    return await visit.show(
        "tenants",
        workers=whole.workers,
        tenants=whole.tenants.values(),
        page=page,
        people=[] if found or not wanted else await _people_called(visit),
        months={name: _this_month(visit, name) for name, _ in page.rows},
        capped=capped,
        spent={row.tenant: row for row in spent},
    )


async def one(visit: Visit) -> web.Response:
    whole = await overview(visit.gateway, visit.names)
    traces = await visit.store.reports.recent(visit.tenant.name, _LATEST)
    await visit.meet((trace.tenant, trace.sender) for trace in traces)
    return await visit.show(
        "tenant",
        workers=whole.workers,
        bots=whole.tenants[visit.tenant.name].bots,
        servers=whole.tenants[visit.tenant.name].servers,
        servers_down=whole.tenants[visit.tenant.name].servers_down,
        load=(await visit.loads())[visit.tenant.name],
        spent=await reports.usage(visit.gateway, visit.names, for_client=visit.is_client),
        caps=await reports.standings(visit.gateway, visit.names, for_client=visit.is_client),
        month=_this_month(visit, visit.tenant.name),
        traces=traces,
    )


async def _people_called(visit: Visit) -> list[tuple[str, str]]:
    """Each is a tenant's name and an id."""
    found: list[tuple[str, str]] = []
    left = (visit.config.tenants[name] for name in visit.names)
    while len(found) < PAGE_ROWS and (some := list(islice(left, _TENANTS_A_READ))):
        matches = zip(some, await visit.gateway.names.find_in(some, visit.search), strict=True)
        found += [(tenant.name, who) for tenant, ids in matches for who in sorted(ids)]
    del found[PAGE_ROWS:]
    await visit.meet(found)
    return found


def _this_month(visit: Visit, tenant: str) -> str:
    return f"{today(visit.config.tenants[tenant]):%Y-%m}"
