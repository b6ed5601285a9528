"""People who have asked for a person."""

from aiohttp import web

from gateway.config.sentences import ENGLISH
from gateway.features.handover.service import HandoverRefused, Handovers
from gateway.store.handovers import Handover
from gateway.web.console.exchanges import transcript_of
from gateway.web.console.formats import segment
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field
from gateway.web.console.visit import Visit

_ENDED = "It was handed back or ran out of time, so the bot is answering again."


async def open_ones(visit: Visit) -> web.Response:
    desk, sizes = Handovers(visit.gateway), await visit.having(lambda load: load.handovers)
    page = await visit.gathered(sizes, lambda name: desk.open_ones([name]))
    await visit.meet((each.tenant, each.holder.person) for each in page.rows if each.holder)
    return await visit.show("handovers", page=page)


async def one(visit: Visit) -> web.Response:
    """static/handover.js asks for it again every few seconds, and takes what has changed."""
    handover = await _find(visit)
    letters = {line.id: line for line in await transcript_of(visit, handover.session)}
    await visit.meet((handover.tenant, line.by) for line in handover.lines)
    await visit.meet([(handover.tenant, handover.holder.person)] if handover.holder else [])
    return await visit.show("handover", handover=handover, letters=letters)


async def act(visit: Visit) -> Done:
    desk, code, step = Handovers(visit.gateway), visit["code"], visit["step"]
    tenant, owner, page = visit.tenant, await visit.actor(), f"handovers/{segment(code)}"
    who = (await _find(visit)).who
    try:
        if step == "take":
            await desk.take(tenant, code, owner)
            return Done(note=f"It is yours: you are answering {who}.", then=page)
        if step == "answer":
            await desk.reply(tenant, code, owner, await field(visit.request, "text"))
            return Done(
                note=f"Your answer to {who} is below, with how its delivery goes.", then=page
            )
        await desk.hand_back(tenant, code, owner)
    except HandoverRefused as refusal:
        why = tenant.say_in(ENGLISH, refusal.sentence, **refusal.values)
        raise Trouble(409, "Nothing was sent", why) from None
    return Done(note=f"Handed back. The bot is answering {who} again.", then="handovers")


async def _find(visit: Visit) -> Handover:
    for handover in await Handovers(visit.gateway).open_ones(visit.names):
        if handover.code == visit["code"]:
            return handover
    raise Trouble(404, "That hand-over is not open", _ENDED)
