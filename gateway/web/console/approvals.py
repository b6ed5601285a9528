"""Tool calls and strangers that wait for an owner's word."""

from aiohttp import web

from agent.sessions.trimming import gist
from gateway.core.people.pairing import PairingRequest
from gateway.features.approvals.allowed_tools import AllowedTool
from gateway.features.approvals.service import Approval
from gateway.store.change import Change
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field
from gateway.web.console.visit import Visit

_REFUSALS = {
    "unknown": "Someone has decided it already, or it has expired. Reload the list.",
    "not_theirs": "Only the person whose conversation it is can approve it.",
    "second_person": "It was asked for from the console, so another owner must approve it.",
    "uses_grant": "It uses a grant, so it takes an owner whom the operator has named.",
    "not_let_in": "Whoever asked is no longer let in, so the call has been dropped.",
}

Waiting = tuple[str, str, Approval | PairingRequest]
"""A tenant's name, an id or a code, and what waits."""


async def waiting(visit: Visit) -> web.Response:
    async def of_tenant(name: str) -> list[Waiting]:
        calls = await visit.services.approvals.waiting(name)
        strangers = await visit.gateway.pairing.waiting(name)
        found: list[Waiting] = [(name, call.id, call) for call in calls]
        return found + [(name, code, request) for code, request in strangers.items()]

    sizes = await visit.having(lambda load: load.approvals + load.pairings)
    page = await visit.gathered(sizes, of_tenant)
    calls = [row for row in page.rows if isinstance(row[2], Approval)]
    strangers = [row for row in page.rows if isinstance(row[2], PairingRequest)]
    await visit.meet((t, call.asker) for t, _, call in page.rows if isinstance(call, Approval))
    allowed = await visit.services.approvals.allowed.of(visit.tenant.name) if visit.scope else []
    return await visit.show(
        "approvals", page=page, calls=calls, strangers=strangers, allowed=allowed
    )


async def decide(visit: Visit) -> Done:
    approvals = visit.services.approvals
    call = next(
        (a for a in await approvals.waiting(visit.tenant.name) if a.id == visit["id"]), None
    )
    result = await approvals.decide(
        visit.tenant,
        visit["id"],
        await visit.actor(),
        approve=visit["verdict"] != "deny",
        always=visit["verdict"] == "always",
    )
    if call is None or result in _REFUSALS:
        raise Trouble(409, "That call was not decided", _REFUSALS.get(result, _REFUSALS["unknown"]))
    what = f"{call.tool} {gist(call.arguments, 80)}"
    note = f"{result.capitalize()} for {await visit.title(call.asker)}: {what}"
    return Done(note=note, then="approvals")


async def take_back(visit: Visit) -> Done:
    allowed = AllowedTool(person=await field(visit.request, "id"), tool=visit["tool"])
    change = visit.services.approvals.allowed.take_back(Change(), visit.tenant.name, allowed)
    await visit.store.commit(change)
    who = visit.tenant.name_of(allowed.person)
    return Done(note=f"{allowed.tool} asks again for {who}.", then="approvals")


async def let_in(visit: Visit) -> Done:
    pairing, is_member = visit.gateway.pairing, visit["role"] == "member"
    request = await pairing.approve(visit.tenant, visit["code"], "member" if is_member else "guest")
    if request is None:
        advice = "It has been used, or its hour has passed. They get a new one if they write again."
        raise Trouble(409, "That code is not waiting", advice)
    note = f"{await visit.title(request.id)} is let in as a {visit['role']}."
    return Done(note=note, then="approvals")
