"""Twilio never repeats a webhook, so messages that were missed are listed."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from channels.catch_up import CatchUp
from channels.errors import Undeliverable
from channels.messages import Attachment, InboundMessage
from channels.protocol import Host
from channels.whatsapp.api import Transport
from channels.whatsapp.events import PREFIX, read_media, read_message

WEBHOOK_SECONDS = 20  # For this long its webhook, which says more than a listing, may still come.
MESSAGE, PRESS = "your message", "your button press, if it was one"
LOST = {
    MESSAGE: "it came during an outage, and a location is not kept. Send it again.",
    # A listing has only the label. Guessing its command could approve the wrong request.
    PRESS: "it came during an outage, and had no effect. Press it again.",
}
"""What a listing lacks, and why. Each is passed on as a file that cannot be had."""
LABELS, LABELS_KEPT = "button-labels:v1", 100


class TwilioCatchUp(CatchUp):
    def __init__(self, twilio: Transport, host: Host) -> None:
        self.twilio, self.number = twilio, PREFIX + twilio.settings.number
        super().__init__(host, self.number, twilio.settings.catch_up_seconds)

    async def note_labels(self, labels: list[str]) -> None:
        known = await self._labels()
        if new := [label for label in labels if label not in known]:
            await self.host.remember(LABELS, json.dumps([*known, *new][-LABELS_KEPT:]))

    async def _labels(self) -> list[str]:
        return list(json.loads(await self.host.recall(LABELS) or "[]"))

    async def take_since(self, since: int, now: float) -> float:
        listed = await self.twilio.client.messages.list_async(
            to=self.number, date_sent_after=datetime.fromtimestamp(since, UTC), page_size=200
        )
        until = max(self.last_outage, now - WEBHOOK_SECONDS)
        due = [entry for entry in listed if since <= entry.date_created.timestamp() <= until]
        if any(entry.sid not in self.taken for entry in due):
            await asyncio.sleep(1)  # Dates are whole seconds, so a webhook may yet be on its way.
        for entry in reversed(due):  # Twilio lists the newest first.
            if entry.direction == "inbound" and entry.sid not in self.taken:
                await self.accept(await self._read(entry))
        return float(max((entry.date_created.timestamp() for entry in listed), default=since))

    async def _read(self, entry: Any) -> InboundMessage:
        media: list[Any] = []
        with suppress(Undeliverable):  # Deleted media must not hold up the messages behind it.
            media = await entry.media.list_async() if int(entry.num_media or 0) else []
        body = entry.body or ""
        message = read_message({"MessageSid": entry.sid, "From": entry.from_, "Body": body})
        files = tuple(read_media(m.uri.removesuffix(".json"), m.content_type) for m in media)
        if not files and (not body or body in await self._labels()):
            name = PRESS if body else MESSAGE
            files = (Attachment(kind="document", ref="", name=name),)
        sent_at = entry.date_created.timestamp()
        return message.model_copy(update={"attachments": files, "sent_at": sent_at})
