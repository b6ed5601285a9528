"""The bot's instructions, and their earlier versions."""

import asyncio

from aiohttp import web

from gateway.core.client_folder import ClientFolder
from gateway.core.clients import LONGEST_INSTRUCTIONS, is_locked, require_unlocked
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field
from gateway.web.console.visit import Visit

_VERSIONS_A_PAGE = 10


async def shown(visit: Visit) -> web.Response:
    tenant, mask = visit.tenant, visit.config.masker.mask
    return await visit.show(
        "instructions",
        text=mask(tenant.instructions),
        operators=mask(tenant.operators_instructions),
        page=visit.paged(await asyncio.to_thread(_folder(visit).versions), _VERSIONS_A_PAGE),
        locked=is_locked(tenant, "instructions", visit.principal.person),
        longest=LONGEST_INSTRUCTIONS,
    )


async def save(visit: Visit) -> Done:
    if not (text := (await field(visit.request, "text")).strip()):
        raise Trouble(400, "The instructions are empty", "Go back, and write some.")
    return await _put_in_force(visit, text, "Saved.")


async def restore(visit: Visit) -> Done:
    if (at := await field(visit.request, "id")) == "operator":
        return await _put_in_force(visit, "", "The operator's instructions are back.")
    for version in await asyncio.to_thread(_folder(visit).versions):
        if str(version.at) == at:
            return await _put_in_force(visit, version.text, "That version is back.")
    raise Trouble(409, "That version is no longer kept", "Reload the list.")


async def _put_in_force(visit: Visit, text: str, note: str) -> Done:
    require_unlocked(visit.tenant, "instructions", visit.principal.person)
    await visit.gateway.clients.instruct(visit.tenant, text)
    return Done(note=f"{note} The bot follows them from its next reply.", then="instructions")


def _folder(visit: Visit) -> ClientFolder:
    return ClientFolder(visit.config, visit.tenant.name)
