"""What a website's chat can do. Its host shows the replies, and stores the uploads."""

import asyncio
from dataclasses import replace
from pathlib import Path

from channels import local
from channels.errors import Undeliverable, Unreadable
from channels.messages import Address, Attachment, InboundMessage, Part
from channels.protocol import Channel, Host
from channels.transport import too_large

CAPABILITIES = replace(local.CAPABILITIES, markup="html", max_buttons=10, pushes=True, hosted=True)


class Site(Channel):
    capabilities = CAPABILITIES

    async def setup(self, host: Host) -> None:
        """There are no credentials to check, and no platform to hear from."""

    async def acknowledge(self, message: InboundMessage) -> None:
        """The page shows that work is under way for as long as a message waits."""

    async def send_reply(self, to: Address, part: Part) -> str:
        raise Undeliverable("only the daemon can show a reply on a website")

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """`ref` is where the host has put the upload."""
        if (attachment.size or 0) > max_bytes:
            raise too_large(max_bytes)
        try:
            return await asyncio.to_thread(Path(attachment.ref).read_bytes)
        except OSError:
            raise Unreadable("the download did not finish") from None
