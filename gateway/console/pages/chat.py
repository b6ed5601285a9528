"""A chat with a tenant's agent, by the same path as any other message."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import quote

from aiohttp import web

from agent.messages import new_id
from channels.messages import Address, File, InboundMessage, Sender
from gateway.background import wait_at_most
from gateway.console.pages.conversations import stretch
from gateway.console.pages.login import is_still_in
from gateway.console.pages.responses import Trouble, field, redirect
from gateway.console.pages.tab import Tab, as_html
from gateway.console.pages.visit import Visit
from gateway.delivery.connection import Connection
from gateway.records import route_of
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.leases import LeaseLost

_LOOK_SECONDS = 1
_TAKEOVER_SECONDS = 0.1
_FILE_SECONDS = 24 * 3600


class Chats:
    def __init__(self) -> None:
        self._endings: set[asyncio.Event] = set()

    async def page(self, visit: Visit) -> web.Response:
        session = (await visit.actor()).session
        shown = await stretch(visit, session)
        since = max(shown.resets, default=-1)
        # Replies that still wait in the outbox will come by `listen`.
        coming = {each.reply.text for each in await visit.store.outboxes.waiting(_route(visit))}
        said = [
            entry.message
            for entry in shown.entries
            if entry.sequence > since and entry.origin != "summary"
            if entry.message.role != "tool" and entry.message.content
            if entry.message.role == "user" or entry.message.content not in coming
        ]
        return await visit.show("chat", said=said, as_html=as_html, session=session)

    async def send(self, visit: Visit) -> web.Response:
        if not (text := (await field(visit.request, "text")).strip()):
            raise Trouble(400, "There is nothing to send", "Go back, and write a message.")
        actor = await visit.actor()
        sender = Sender(id=actor.person, name=actor.name)
        message = InboundMessage(id=new_id(), address=_address(visit), sender=sender, text=text)
        await visit.gateway.intake.accept_from(visit.tenant, actor, message)
        return redirect(f"{visit.base}chat")

    async def listen(self, visit: Visit) -> web.StreamResponse:
        """Stream previews and replies, until the tab closes, its login ends or another opens."""
        actor, ending = await visit.actor(), asyncio.Event()
        stream = web.StreamResponse(headers={"X-Accel-Buffering": "no"})
        stream.content_type = "application/x-ndjson"
        await stream.prepare(visit.request)
        tab = Tab(stream, partial(_offer, visit))
        connection = Connection(visit.gateway, visit.tenant, actor, _address(visit), tab)
        self._endings.add(ending)
        try:
            async with _only_tab(visit, tab, ending), connection.open():
                while not (ending.is_set() or tab.is_gone) and await is_still_in(visit.request):
                    depth = await visit.store.mailboxes.depth(visit.tenant.name, actor.session)
                    await tab.tell("state", busy=depth > 0)
                    await wait_at_most(_LOOK_SECONDS, ending)
        except (StoreError, LeaseLost):
            pass  # The page connects again, unless it was told that another tab has the chat.
        finally:
            self._endings.discard(ending)
        return stream

    async def download(self, visit: Visit) -> web.StreamResponse:
        if not (stored := await visit.store.flags.get(_file_flag(visit, visit["id"]))):
            raise Trouble(404, "That file is no longer offered", "Ask for it again in the chat.")
        file = File.model_validate_json(stored)
        # The agent wrote this file, so a browser must save it and never show it.
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        }
        return web.FileResponse(file.path, headers=headers)

    async def hang_up(self, app: web.Application) -> None:
        for ending in self._endings:
            ending.set()


@asynccontextmanager
async def _only_tab(visit: Visit, tab: Tab, ending: asyncio.Event) -> AsyncIterator[None]:
    """An outbox may have only one drain, so the latest tab takes it over, on whichever process."""
    store, name, own = visit.store, f"tab {_route(visit)}", new_id()
    await store.commit(store.flags.set(Change(), name, 60, own).signal("tab", name))

    async def look() -> None:
        with suppress(StoreError):
            if await store.flags.get(name) not in (own, None):
                await tab.tell("elsewhere")
                ending.set()

    with store.signals.watching("tab", name, lambda: visit.gateway.background.spawn(look())):
        await look()
        while not (lease := await store.leases.acquire(name)):
            if ending.is_set():
                raise LeaseLost(name)
            await asyncio.sleep(_TAKEOVER_SECONDS)
        try:
            async with store.leases.keep(lease):
                yield
        finally:
            await store.commit(store.leases.release(Change(), lease))


async def _offer(visit: Visit, file: File) -> str:
    name = new_id()
    flag = _file_flag(visit, name)
    await visit.store.commit(
        visit.store.flags.set(Change(), flag, _FILE_SECONDS, file.model_dump_json())
    )
    return f"{visit.base}chat/files/{name}"


def _file_flag(visit: Visit, name: str) -> str:
    return f"web-file/{visit.tenant.name}/{name}"


def _address(visit: Visit) -> Address:
    """The same on every visit, so that a reply that comes after the tab has closed is not lost."""
    return Address(channel="web", chat=visit.principal.person)


def _route(visit: Visit) -> str:
    return route_of(visit.tenant.name, _address(visit))
