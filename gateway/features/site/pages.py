"""Pages that have the chat open. Each is sent its conversation's transcript, and then what is new.

The transcript is the truth, so a page may come and go, and connect to any process. A signal only
says that there is something to read.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from aiohttp import web

from agent import shares
from channels.markup import split
from channels.messages import Reply
from channels.site.adapter import CAPABILITIES
from gateway.background import wait_at_most
from gateway.features.site.call import Call, Refusal, chat_of
from gateway.records import Actor, route_of
from gateway.store.clients import StoreError
from gateway.transcript import TranscriptLine

MOST_OPEN = 30_000
LINES_SHOWN = 100

_PULSE_SECONDS = 25
"""Proxies close a connection that has been silent for a minute."""


class Pages:
    def __init__(self) -> None:
        self._open: set[Page] = set()
        self._held = Counter[shares.Party]()

    async def listen(self, call: Call) -> web.StreamResponse:
        """Stream a line of JSON for each event, until the page goes or must connect again."""
        page = Page(call, actor := await call.visitor())
        with (
            self._place(page, shares.Party(call.tenant.name, actor.counted_as)),
            # Whatever ended it, the page connects again, and is then told why it cannot.
            suppress(ConnectionError, StoreError, Refusal, web.HTTPException),
        ):
            await page.keep_informed()
        return page.stream

    def hang_up(self) -> None:
        for page in self._open:
            page.hang_up()

    @contextmanager
    def _place(self, page: "Page", party: shares.Party) -> Iterator[None]:
        tenant, held = shares.Party(party.tenant), self._held
        if shares.room(MOST_OPEN - len(self._open), held[tenant], held[party]) <= 0:
            raise Refusal(503, "site_connecting", "Too many chats are open.")
        self._open.add(page)
        held.update([tenant, party])
        try:
            yield
        finally:
            self._open.remove(page)
            held.subtract([tenant, party])
            if not held[party]:
                del held[party]


class Page:
    def __init__(self, call: Call, actor: Actor) -> None:
        self.stream = web.StreamResponse(headers=call.headers | {"X-Accel-Buffering": "no"})
        self.stream.content_type = "application/x-ndjson"
        self._call, self._actor = call, actor
        self._news = asyncio.Event()
        self._is_stale, self._is_over, self._preview = True, False, ""
        self._letters: list[TranscriptLine] = []
        """As they were signalled. The transcript does not keep the words of every letter."""
        self._shown: set[str] = set()

    def hang_up(self) -> None:
        self._is_over = True
        self._news.set()

    async def keep_informed(self) -> None:
        call = self._call
        await self.stream.prepare(call.request)
        route = route_of(call.tenant.name, chat_of(self._actor))
        async with call.store.signals.receiving(route, self._signalled):
            while not self._is_over:
                self._news.clear()
                await self._tell(await self._event())
                await wait_at_most(_PULSE_SECONDS, self._news)

    def _signalled(self, topic: str, text: str) -> None:
        if topic == "preview":
            self._preview = text
        else:
            self._preview, self._is_stale = "", True
        if topic == "letter":
            self._letters.append(TranscriptLine.model_validate_json(text))
        self._news.set()

    async def _event(self) -> dict[str, object]:
        """An empty one only keeps the connection open."""
        if self._is_stale:
            self._is_stale = False
            return await self._new_lines()
        text, self._preview = self._preview, ""
        return {"preview": await asyncio.to_thread(_html, Reply(text=text))} if text else {}

    async def _new_lines(self) -> dict[str, object]:
        call = Call(self._call.gateway, self._call.request)  # Under the config as it is now.
        if call.origin not in call.settings.origins:
            raise web.HTTPForbidden
        actor, store, tenant = await call.visitor(), call.store, call.tenant.name
        letters, self._letters = self._letters, []
        is_busy = await store.mailboxes.depth(tenant, actor.session) > 0
        kept = await store.transcripts.read(tenant, actor.session, newest=LINES_SHOWN)
        if store.replicas:  # A letter is delivered once they have it.
            kept = [line for line in kept if line.state != "sending"]
        lines = {line.id: line for line in (*kept, *letters) if line.address == chat_of(actor).key}
        new = [e for e in lines.values() if not (e.id in self._shown or e.is_withheld)]
        self._shown = (self._shown & lines.keys()) | {line.id for line in new}
        drawn = await asyncio.to_thread(_drawn, call, new) if new else []
        return {"lines": drawn, "busy": is_busy}

    async def _tell(self, event: dict[str, object]) -> None:
        await self.stream.write(json.dumps(event).encode() + b"\n")


def _drawn(call: Call, lines: Sequence[TranscriptLine]) -> list[dict[str, object]]:
    return [
        {
            "id": line.id,
            "at": line.at,
            "own": not line.is_letter,
            "html": _html(line.reply) + ("…" if line.is_cut else ""),
            "buttons": [button.model_dump() for button in line.reply.buttons],
            "files": [
                *({"name": name} for name in line.attachments),
                *({"name": file.name, "id": file.path.name} for file in line.reply.files),
            ],
        }
        for line in (each.masked(call.gateway.masker) for each in lines)
    ]


def _html(reply: Reply) -> str:
    words = Reply(text=reply.text, verbatim=reply.verbatim)
    return "".join(part.text for part in split(words, CAPABILITIES))
