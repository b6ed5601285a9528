"""The inbox: people who have asked for a person, or whose conversation one has stepped into."""

import asyncio
import mimetypes
from collections.abc import Sequence
from operator import attrgetter

from aiohttp import web

from agent.messages import new_id
from agent.sessions.erasure import standing
from channels.messages import File
from gateway.config.sentences import ENGLISH
from gateway.core.session_files import asset_file, download, keep_file
from gateway.features.handover.history import beside, may_read
from gateway.features.handover.service import HandoverRefused, Handovers
from gateway.features.history.compaction import open_session
from gateway.features.staff.record import StaffRecord
from gateway.store.change import Change
from gateway.store.handovers import Handover
from gateway.transcript import TranscriptLine
from gateway.web.console.exchanges import transcript_of
from gateway.web.console.formats import segment
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field, uploads
from gateway.web.console.visit import Visit

_ENDED = "It was handed back or ran out of time, so the bot is answering again."
_EARLIER_LINES = 100


async def open_ones(visit: Visit) -> web.Response:
    """static/inbox.js asks for it again every few seconds."""
    desk, sizes = Handovers(visit.gateway), await visit.having(lambda load: load.handovers)
    page = await visit.gathered(sizes, lambda name: desk.open_ones([name]))
    await visit.meet((each.tenant, each.holder.person) for each in page.rows if each.holder)
    return await visit.show("handovers", page=page)


async def one(visit: Visit) -> web.Response:
    """static/handover.js asks for it again every few seconds, and takes what has changed."""
    handover = await _find(visit)
    transcript = await transcript_of(visit, handover.session)
    earlier = await _earlier(visit, handover, transcript)
    await Handovers(visit.gateway).note_read(visit.tenant, handover, await visit.actor())
    await visit.meet((handover.tenant, line.by) for line in handover.lines)
    await visit.meet([(handover.tenant, handover.holder.person)] if handover.holder else [])
    return await visit.show(
        "handover",
        handover=handover,
        lines=sorted([*earlier, *handover.lines], key=attrgetter("at")),
        attached=await _attached(visit, handover, earlier),
        letters={line.id: line for line in transcript},
    )


async def file(visit: Visit) -> web.StreamResponse:
    handover, tenant = await _find(visit), visit.tenant
    earlier = await _earlier(visit, handover, await transcript_of(visit, handover.session))
    attached = (
        each for files in (await _attached(visit, handover, earlier)).values() for each in files
    )
    response = await download(visit.config, tenant.name, [*handover.files, *attached], visit["id"])
    if response is None:
        raise Trouble(404, "That file is no longer kept", "Ask them to send it again.")
    by, about = visit.principal.person, handover.asker.person
    await visit.store.commit(
        StaffRecord(visit.gateway).add(Change(), tenant, by, "downloaded a file", about)
    )
    return response


async def act(visit: Visit) -> Done:
    desk, code, step = Handovers(visit.gateway), visit["code"], visit["step"]
    tenant, staff, page = visit.tenant, await visit.actor(), f"handovers/{segment(code)}"
    who = (handover := await _find(visit)).who
    try:
        if step == "take":
            await desk.take(tenant, code, staff)
            return Done(note=f"It is yours: you are answering {who}.", then=page)
        if step == "answer":
            text, files = await field(visit.request, "text"), await _uploaded(visit, handover)
            await desk.reply(tenant, code, staff, text, files=files)
            return Done(
                note=f"Your answer to {who} is below, with how its delivery goes.", then=page
            )
        await desk.hand_back(tenant, code, staff)
    except HandoverRefused as refusal:
        raise _trouble(visit, refusal) from None
    return Done(note=f"Handed back. The bot is answering {who} again.", then="handovers")


async def step_in(visit: Visit) -> Done:
    await visit.require_conversation(session := visit["session"])
    try:
        handover = await Handovers(visit.gateway).step_in(
            visit.tenant, session, await visit.actor()
        )
    except HandoverRefused as refusal:
        raise _trouble(visit, refusal) from None
    note = f"You have stepped in, and the bot is quiet for {handover.who}."
    return Done(note=note, then=f"handovers/{handover.code}")


async def _find(visit: Visit) -> Handover:
    if handover := await Handovers(visit.gateway).find(visit.tenant.name, visit["code"]):
        return handover
    raise Trouble(404, "That hand-over is not open", _ENDED)


def _trouble(visit: Visit, refusal: HandoverRefused) -> Trouble:
    why = visit.tenant.say_in(ENGLISH, refusal.sentence, **refusal.values)
    return Trouble(409, "Nothing was sent", why)


async def _earlier(
    visit: Visit, handover: Handover, transcript: list[TranscriptLine]
) -> list[TranscriptLine]:
    if not await may_read(visit.gateway, visit.tenant, await visit.actor(), handover.session):
        return []
    return beside(handover, transcript)[-_EARLIER_LINES:]


async def _attached(
    visit: Visit, handover: Handover, lines: Sequence[TranscriptLine]
) -> dict[str, list[File]]:
    """By line, the files that the bot was given with it. A transcript has only their names."""
    if not (wanted := {line.id for line in lines if line.attachments}):
        return {}
    place = visit.config, handover.tenant, handover.session
    messages = await standing(open_session(visit.store, handover.tenant, handover.session))
    return {
        message.id: [asset_file(*place, media) for media in message.media if media.asset]
        for message in messages
        if message.id in wanted
    }


async def _uploaded(visit: Visit, handover: Handover) -> list[File]:
    files = []
    for upload in await uploads(visit.request):
        name = upload.filename.encode(errors="replace").decode()
        if not (data := await asyncio.to_thread(upload.file.read)):
            raise Trouble(409, "Nothing was sent", f"{name} is empty.")
        try:
            with visit.gateway.shares.of(handover.tenant, handover.asker.person):
                path = await keep_file(
                    visit.gateway, handover.tenant, handover.session, new_id(), data
                )
        except OSError as error:
            raise Trouble(
                409, "Nothing was sent", f"{name} cannot be kept: {error.strerror}."
            ) from None
        mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
        files.append(File(path=path, name=name, mime=mime))
    return files
