"""The files that the bot answers from, and the questions that they did not answer."""

import asyncio
from collections.abc import Sequence
from urllib.parse import quote

from aiohttp import web

from agent.documents.processors import MAX_BYTES
from gateway.core.clients import ChangeLocked, ChangeRefused
from gateway.features.knowledge.service import file_name
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field, redirect, uploads
from gateway.web.console.visit import Visit


async def listed(visit: Visit, refusals: Sequence[str] = (), note: str = "") -> web.Response:
    files, problems = await visit.services.knowledge.listed(visit.tenant)
    wanted = visit.search.casefold()
    return await visit.show(
        "knowledge",
        page=visit.paged([each for each in files if wanted in each.name.casefold()]),
        problems=problems,
        refusals=refusals,
        done=note,
        lock=await _lock(visit),
        megabytes=MAX_BYTES >> 20,
    )


async def upload(visit: Visit) -> web.Response:
    """Each file stands alone. With `id`, the one file replaces the listed one of that name."""
    knowledge, tenant, person = visit.services.knowledge, visit.tenant, visit.principal.person
    await knowledge.require_changeable(tenant, person)
    if old := await field(visit.request, "id"):
        await knowledge.path(tenant, person, old)
    if not (files := await uploads(visit.request)):
        raise Trouble(400, "No file was chosen", "Go back, and choose one.")
    done, refusals, names = [], [], set[str]()
    for file in files:
        name = _successor(old, file_name(file.filename))
        try:
            if name in names:
                raise ChangeRefused(f"Two files are called {name}. Rename the second.")
            data = await asyncio.to_thread(file.file.read, MAX_BYTES + 1)
            replaced = await knowledge.add(tenant, person, name, data)
        except ChangeRefused as refusal:
            refusals.append(str(refusal))
        else:
            names.add(name)
            done.append(f"{'Replaced' if replaced else 'Added'} {name}.")
    if old and names and old not in names:
        await knowledge.delete(tenant, person, old)
        done.append(f"Deleted {old}.")
    if refusals:  # They would not fit in a note.
        response = await listed(visit, refusals, " ".join(done))
        response.set_status(422)
        return response
    visit.leave_note(response := redirect(f"{visit.base}knowledge"), "good", " ".join(done))
    return response


async def download(visit: Visit) -> web.StreamResponse:
    name = visit.request.query.get("name", "")
    path = await visit.services.knowledge.path(visit.tenant, visit.principal.person, name)
    disposition = f"attachment; filename*=UTF-8''{quote(path.name, safe='')}"
    headers = {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
    return web.FileResponse(path, headers=headers)


async def delete(visit: Visit) -> Done:
    name = await field(visit.request, "id")
    await visit.services.knowledge.delete(visit.tenant, visit.principal.person, name)
    return Done(note=f"Deleted {name}.", then="knowledge")


async def choose_readers(visit: Visit) -> Done:
    tenant, to_guests = visit.tenant, await field(visit.request, "id") == "guests"
    await visit.services.knowledge.require_changeable(tenant, visit.principal.person)
    if "knowledge" in tenant.locked:
        raise ChangeLocked("While the knowledge is locked, `knowledge.guests` decides that.")
    await visit.gateway.clients.open_knowledge(tenant, to_guests=to_guests)
    note = f"Guests are {'now' if to_guests else 'no longer'} answered from these files."
    return Done(note=note, then="knowledge")


async def unanswered(visit: Visit) -> web.Response:
    page = visit.paged(await visit.services.unanswered.listed(visit.tenant.name))
    await visit.meet((visit.tenant.name, asked[0].person) for asked in page.rows)
    return await visit.show("unanswered", page=page, lock=await _lock(visit))


async def answer(visit: Visit) -> Done:
    tenant, request = visit.tenant, visit.request
    question, text = [(await field(request, name)).strip() for name in ("question", "answer")]
    if not (question and text):
        raise Trouble(400, "The question or its answer is empty", "Go back, and write both.")
    name = await visit.services.knowledge.note(tenant, visit.principal.person, text, question)
    await visit.services.unanswered.dismiss(tenant.name, await field(request, "id"))
    return Done(note=f"Added to the knowledge as {name}.", then="unanswered")


async def dismiss(visit: Visit) -> Done:
    await visit.services.unanswered.dismiss(visit.tenant.name, await field(visit.request, "id"))
    return Done(note="Dismissed. It comes back if it is asked again.", then="unanswered")


async def _lock(visit: Visit) -> str:
    """Why this visitor cannot change the files, or ""."""
    try:
        await visit.services.knowledge.require_changeable(visit.tenant, visit.principal.person)
    except ChangeLocked as lock:
        return str(lock)
    return ""


def _successor(old: str, new: str) -> str:
    """A replacement lies in the same folder, under its own name, which tells its type."""
    folder, slash, _ = old.rpartition("/")
    return f"{folder}{slash}{new}"
