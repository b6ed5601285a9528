"""Who is let in, and how."""

from aiohttp import web

from gateway.core.people.pairing import why_still_in
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field
from gateway.web.console.visit import PAGE_ROWS, Visit


async def listed(visit: Visit) -> web.Response:
    tenant, wanted = visit.tenant, visit.search.casefold()
    named = await visit.gateway.names.find(tenant, wanted) if wanted else set()

    def matches(who: str) -> bool:
        return wanted in who.casefold() or who in named

    paired = await visit.gateway.people.paired.all(tenant.name)
    page = visit.paged([(who, paired[who]) for who in sorted(filter(matches, paired))])
    people = {
        n: p for n, p in tenant.people.items() if any(map(matches, [tenant.name_of(n), *p.ids]))
    }
    ids = (f"{name}:{own}" for name, its in tenant.channels.items() for own in its.allow)
    allowed = [w for w in ids if matches(w) and w not in tenant.person_by_id and w[-1] != "*"]
    others = sorted(named - {*paired, *allowed, *tenant.person_by_id})[:PAGE_ROWS]
    await visit.meet((tenant.name, who) for who in [*dict(page.rows), *allowed, *others])
    staying = {who for who, _ in page.rows if why_still_in(tenant, who)}
    return await visit.show(
        "people", page=page, staying=staying, people=people, allowed=allowed, others=others
    )


async def unpair(visit: Visit) -> Done:
    pairing, who = visit.gateway.pairing, await field(visit.request, "id")
    note = f"{await visit.title(who)} is no longer paired."
    if not await pairing.revoke(visit.tenant, who):
        raise Trouble(409, "They are not paired", "Reload the list to see who is.")
    warning = why_still_in(visit.tenant, who)
    return Done(note=f"{note} {warning}".strip(), then="people", is_warning=bool(warning))
