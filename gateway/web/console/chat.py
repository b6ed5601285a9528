"""A chat with a tenant's agent, by the same path as any other message."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from aiohttp import web

from agent.messages import new_id
from agent.sessions.rows import SUMMARY, LedgerEntry
from channels.messages import Address, InboundMessage, Reply, Sender
from gateway.background import wait_at_most
from gateway.core.delivery.connection import LiveConnection
from gateway.core.people.people import TRIAL
from gateway.core.session_files import download
from gateway.records import route_of
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.leases import LeaseLost
from gateway.transcript import TranscriptLine
from gateway.web.console import histories
from gateway.web.console.exchanges import beginning, transcript_of
from gateway.web.console.login import is_still_in
from gateway.web.console.responses import Trouble, field, redirect, render
from gateway.web.console.tab import BrowserTab
from gateway.web.console.visit import Page, Visit

_LOOK_SECONDS = 1
_TAKEOVER_SECONDS = 0.1
_LINES_SHOWN = 100


class WebChats:
    def __init__(self) -> None:
        self._endings: set[asyncio.Event] = set()

    async def page(self, visit: Visit) -> web.Response:
        session = (await visit.actor()).session
        transcript = await transcript_of(visit, session)
        lines = [*await _before(visit, session, beginning(transcript)), *transcript][-_LINES_SHOWN:]
        return await visit.show("chat", session=session, **_bubbles(visit, lines, lines))

    async def send(self, visit: Visit) -> web.Response:
        if not (text := (await field(visit.request, "text")).strip()):
            raise Trouble(400, "There is nothing to send", "Go back, and write a message.")
        actor = await visit.actor()
        message = InboundMessage(
            id=await visit.form_id() or new_id(),
            address=_address(visit),
            sender=Sender(id=actor.person, name=actor.name),
            text=text,
        )
        await visit.gateway.intake.accept_from(visit.tenant, actor, message)
        return redirect(visit.base + _path(visit))

    async def listen(self, visit: Visit) -> web.StreamResponse:
        """Stream previews and replies, until the tab closes, its login ends or another opens."""
        actor, ending = await visit.actor(), asyncio.Event()
        stream = web.StreamResponse(headers={"X-Accel-Buffering": "no"})
        stream.content_type = "application/x-ndjson"
        await stream.prepare(visit.request)
        tab = BrowserTab(stream, partial(_unseen_replies, visit, actor.session, set()))
        connection = LiveConnection(visit.gateway, visit.tenant, actor, _address(visit), tab)
        self._endings.add(ending)
        try:
            async with _only_tab(visit, tab, ending):
                # The tab before may have been given a reply that this page was too early for.
                await tab.catch_up()
                async with connection.open():
                    await _keep_informed(visit, actor.session, tab, ending)
        except (StoreError, LeaseLost):
            pass  # The page connects again, unless it was told that another tab has the chat.
        finally:
            self._endings.discard(ending)
        return stream

    async def download(self, visit: Visit) -> web.StreamResponse:
        transcript = await transcript_of(visit, (await visit.actor()).session)
        sent = (file for line in transcript for file in line.reply.files)
        if (response := await download(visit.config, visit.tenant.name, sent, visit["id"])) is None:
            raise Trouble(404, "That file is no longer offered", "Ask for it again in the chat.")
        return response

    async def hang_up(self, app: web.Application) -> None:
        for ending in self._endings:
            ending.set()


def as_guest(page: Page) -> Page:
    """The same chat, as a guest with a history that is this visitor's alone."""

    async def serve(visit: Visit) -> web.StreamResponse:
        visit.principal = replace(visit.principal, person=TRIAL + visit.principal.person)
        return await page(visit)

    return serve


async def _keep_informed(
    visit: Visit, session: str, tab: BrowserTab, ending: asyncio.Event
) -> None:
    while not (ending.is_set() or tab.is_gone) and await is_still_in(visit.request):
        await tab.tell(
            "state", busy=await visit.store.mailboxes.depth(visit.tenant.name, session) > 0
        )
        await wait_at_most(_LOOK_SECONDS, ending)


@asynccontextmanager
async def _only_tab(visit: Visit, tab: BrowserTab, ending: asyncio.Event) -> AsyncIterator[None]:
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


async def _unseen_replies(visit: Visit, session: str, seen: set[str]) -> str:
    """A letter that is still in the outbox has all its words, which a transcript's line may not."""
    latest = (await transcript_of(visit, session))[-_LINES_SHOWN:]
    waiting = await visit.store.outboxes.waiting(_route(visit))
    lines = {line.id: line for line in latest} | {
        letter.id: TranscriptLine.of_letter(letter).masked(visit.config.masker)
        for letter in waiting
    }
    replies = (e for e in lines.values() if e.is_letter and e.address == _address(visit).key)
    unseen = [line for line in replies if line.id not in seen]
    seen.update(line.id for line in unseen)
    values = _bubbles(visit, unseen, latest)
    return await render("chat_lines", visit=visit, **values) if unseen else ""


def _bubbles(
    visit: Visit, lines: Sequence[TranscriptLine], among: Sequence[TranscriptLine]
) -> dict[str, object]:
    """What chat_lines.html needs. A press is a message, by which its buttons are known as used."""
    pressed = {line.reply.text for line in among if not line.is_letter}
    return {"lines": lines, "pressed": pressed, "path": _path(visit)}


async def _before(visit: Visit, session: str, moment: float) -> list[TranscriptLine]:
    """What the history holds from before the transcript, and since the chat was started afresh."""
    shown = await histories.stretch(visit, session, await histories.length_of(visit, session))
    return [
        _as_line(entry)
        for entry in histories.spoken(shown.entries)
        if max(shown.resets, default=0) < entry.message.created_at < moment
        if entry.message.role != "tool" and entry.origin != SUMMARY and entry.message.content
    ]


def _as_line(entry: LedgerEntry) -> TranscriptLine:
    message = entry.message
    return TranscriptLine(
        id=message.id,
        at=message.created_at,
        address="",
        reply=Reply(text=message.content),
        state="delivered" if message.role == "assistant" else None,
    )


def _path(visit: Visit) -> str:
    return "try" if visit.principal.person.startswith(TRIAL) else "chat"


def _address(visit: Visit) -> Address:
    """The same on every visit, so that a reply that comes after the tab has closed is not lost."""
    return Address(channel="web", chat=visit.principal.person)


def _route(visit: Visit) -> str:
    return route_of(visit.tenant.name, _address(visit))
