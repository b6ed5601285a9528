"""Who is let in, as what, and who is blocked."""

from typing import get_args

from aiohttp import web

from gateway.config.client import Standing
from gateway.core.clients import is_locked, require_unlocked
from gateway.core.people.pairing import why_still_in
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field
from gateway.web.console.visit import PAGE_ROWS, Visit

_LATEST_MESSAGES = 200


async def listed(visit: Visit) -> web.Response:
    tenant, wanted = visit.tenant, visit.search.casefold()
    named = await visit.gateway.names.find(tenant, wanted) if wanted else set()

    def matches(who: str) -> bool:
        return wanted in who.casefold() or who in named

    paired = await visit.gateway.people.paired.all(tenant.name)
    roles: dict[str, Standing] = {who: each.role for who, each in paired.items()}
    for who, person in tenant.person_by_id.items():
        if not tenant.has_a_name(who):
            roles[who] = "staff" if person in tenant.staff else tenant.people[person].role
    blocked = sorted(who for who in tenant.overlay.blocked if ":" in who and matches(who))
    page = visit.paged([(w, roles[w]) for w in sorted(roles.keys() - blocked) if matches(w)])
    people = {
        key: each
        for key, each in tenant.people.items()
        if ":" not in (name := tenant.name_of(key)) and any(map(matches, [name, *each.ids]))
    }
    ids = (f"{name}:{own}" for name, its in tenant.channels.items() for own in its.allow)
    shown = {*tenant.person_by_id, *blocked}
    allowed = [who for who in ids if matches(who) and who not in shown and who[-1] != "*"]
    writers = sorted(named) if wanted else await _latest_writers(visit)
    shown |= {*roles, *allowed}
    others = [who for who in writers if who not in shown][:PAGE_ROWS]
    await visit.meet((tenant.name, who) for who in [*dict(page.rows), *allowed, *others, *blocked])
    return await visit.show(
        "people",
        page=page,
        paired=paired,
        staying={who for who, _ in page.rows if why_still_in(tenant, who)},
        people=people,
        allowed=allowed,
        others=others,
        blocked=blocked,
        standings=get_args(Standing),
        locked=is_locked(tenant, "people", visit.principal.person),
    )


async def unpair(visit: Visit) -> Done:
    pairing, who = visit.gateway.pairing, await _chosen(visit)
    note = f"{await visit.title(who)} is no longer paired."
    if not await pairing.revoke(visit.tenant, who):
        raise Trouble(409, "They are not paired", "Reload the list to see who is.")
    warning = why_still_in(visit.tenant, who)
    return Done(note=f"{note} {warning}".strip(), then="people", is_warning=bool(warning))


async def give_role(visit: Visit) -> Done:
    who, role = await _chosen(visit), await field(visit.request, "role")
    for standing in (each for each in get_args(Standing) if each == role):
        await visit.gateway.clients.give_role(visit.tenant, who, standing)
        return Done(note=f"{await visit.title(who)} now has the role {role}.", then="people")
    raise Trouble(400, "There is no such role", "Go back, and choose one from the list.")


async def block(visit: Visit) -> Done:
    await visit.gateway.clients.block(visit.tenant, who := await _chosen(visit))
    return Done(note=f"{await visit.title(who)} is blocked, and gets no replies.", then="people")


async def unblock(visit: Visit) -> Done:
    await visit.gateway.clients.unblock(visit.tenant, who := await _chosen(visit))
    return Done(note=f"{await visit.title(who)} is no longer blocked.", then="people")


async def _chosen(visit: Visit) -> str:
    require_unlocked(visit.tenant, "people", visit.principal.person)
    return (await field(visit.request, "id")).strip()


async def _latest_writers(visit: Visit) -> list[str]:
    traces = await visit.store.reports.recent(visit.tenant.name, _LATEST_MESSAGES)
    senders = dict.fromkeys(trace.sender for trace in traces)
    return [who for who in senders if visit.tenant.knows(who) and ":" in who]
