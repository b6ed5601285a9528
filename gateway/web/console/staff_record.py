"""What the tenant's staff have done."""

from aiohttp import web

from gateway.features.staff.record import StaffRecord
from gateway.web.console.visit import Visit


async def listed(visit: Visit) -> web.Response:
    tenant = visit.tenant
    deeds = await StaffRecord(visit.gateway).of(tenant.name)
    if visit.search:
        ids = [*await visit.gateway.names.find(tenant, visit.search), visit.search]
        people = {tenant.key_of(each) for each in ids} - {""}
        deeds = [deed for deed in deeds if deed.by in people or deed.about in people]
    page = visit.paged(deeds)
    await visit.meet((tenant.name, who) for deed in page.rows for who in (deed.by, deed.about))
    return await visit.show("staff_record", page=page)
