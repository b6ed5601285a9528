"""A browser's tab, as a channel."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from aiohttp import web

from channels import local
from channels.messages import Address, InboundMessage, Part
from channels.protocol import Channel, Host

CAPABILITIES = replace(local.CAPABILITIES, markup="html", max_buttons=10)


class BrowserTab(Channel):
    """Writes one line of JSON for each event. static/chat.js reads them."""

    capabilities = CAPABILITIES

    def __init__(self, stream: web.StreamResponse, unseen: Callable[[], Awaitable[str]]) -> None:
        """`unseen` gives, as HTML, the replies that it has not given before."""
        self._stream, self._unseen = stream, unseen
        self.is_gone = False

    async def setup(self, host: Host) -> None:
        """The request that it answers is all that it needs."""

    async def acknowledge(self, message: InboundMessage) -> None:
        """The page shows a message as soon as it is sent."""

    async def show_preview(self, to: Address, part: Part) -> str:
        await self.tell("preview", html=part.text)
        return ""

    async def send_reply(self, to: Address, part: Part) -> str:
        await self.catch_up()
        if self.is_gone:
            # Waits to be cancelled, as returning would count the letter as delivered.
            await asyncio.Future()
        return ""

    async def catch_up(self) -> None:
        """Replies are drawn whole and by id, so that a reload or a reconnection changes nothing."""
        if html := await self._unseen():
            await self.tell("replies", html=html)

    async def tell(self, event: str, **facts: object) -> None:
        try:
            await self._stream.write(json.dumps({"event": event} | facts).encode() + b"\n")
        except ConnectionError:
            self.is_gone = True
