"""A form acts once, however often a browser sends it."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from agent.messages import Record
from gateway.core.client_folder import DamagedChanges
from gateway.core.clients import ChangeRefused
from gateway.store.change import Change
from gateway.web.console.login import LOGIN_SECONDS
from gateway.web.console.responses import Trouble, field, is_own_path, redirect
from gateway.web.console.visit import Visit

_REPEAT_SECONDS = 10
"""A repeat within this time is half of a double click, and gets the answer that the first got."""
_LOOK_SECONDS = 0.05


class Done(Record):
    note: str
    """Says what was done, and to what."""
    then: str
    """The page to go to, unless the form names its own."""
    is_warning: bool = False


Action = Callable[[Visit], Awaitable[Done]]


async def submit(action: Action, visit: Visit) -> web.Response:
    form, tenant = await visit.form_id(), visit.scope.name if visit.scope else ""
    async with visit.store.promising():
        done = await (_once(action, visit, f"form/{tenant}/{form}") if form else action(visit))
    back = await field(visit.request, "back")
    response = redirect(back if is_own_path(back) else visit.base + done.then)
    visit.leave_note(response, "warn" if done.is_warning else "good", done.note)
    return response


async def _once(action: Action, visit: Visit, flag: str) -> Done:
    store, flags = visit.store, visit.store.flags
    # The first to come holds this while it acts, and then leaves its answer there.
    answer = f"{flag}/answer"
    first = flags.once(flags.once(Change(), flag, LOGIN_SECONDS), answer, _REPEAT_SECONDS)
    while not await store.commit(first):
        if (found := await flags.get(answer)) is None and await flags.get(flag):
            advice = "It was acted on the first time, so nothing more was done."
            raise Trouble(409, "That form was sent already", advice)
        if found and found.startswith("{"):
            return Done.model_validate_json(found)
        await asyncio.sleep(_LOOK_SECONDS)
    try:
        done = await action(visit)
    except (Trouble, ChangeRefused, DamagedChanges):
        await store.commit(flags.clear(flags.clear(Change(), flag), answer))
        raise
    await store.commit(flags.set(Change(), answer, _REPEAT_SECONDS, done.model_dump_json()))
    return done
