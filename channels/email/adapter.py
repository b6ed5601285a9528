import asyncio
import re

from channels.email.inbox import Inbox
from channels.email.login import Login
from channels.email.outgoing import message_id, write_mail
from channels.email.settings import ADDRESS, Settings
from channels.email.smtp import Smtp
from channels.errors import Undeliverable
from channels.messages import Address, Attachment, InboundMessage, Part
from channels.protocol import Capabilities, Channel, Host
from channels.transport import TRANSFER_SECONDS, read_file, too_large


class Email(Channel):
    capabilities = Capabilities(
        max_reply_chars=100_000,
        markup="html",
        max_file_bytes=18 << 20,  # Encoded, that is the 25 MB which most servers take.
        voice_mime="audio/mpeg",
        opens_links=True,  # Mail filters do, to scan them.
        has_subjects=True,
    )

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._smtp: Smtp | None = None

    async def setup(self, host: Host) -> None:
        login = Login(host, self._settings)
        self._inbox = Inbox(host, self._settings, login)
        await self._inbox.open()
        self._smtp = Smtp(self._settings, login)
        await self._smtp.check()
        host.listen(self._inbox.watch)

    async def acknowledge(self, message: InboundMessage) -> None:
        """Mail has no sign of work."""

    async def send_reply(self, to: Address, part: Part) -> str:
        assert self._smtp
        if not re.fullmatch(ADDRESS, to.chat):
            raise Undeliverable(f"{to.chat!r} is not an email address")
        us, timeout = self._settings.address, self._settings.timeout
        mail_id = message_id(part, us)
        if part.file:
            upload, timeout = await read_file(part.file), max(timeout, TRANSFER_SECONDS)
            mail = await asyncio.to_thread(write_mail, us, to, part, mail_id, upload)
        else:
            mail = write_mail(us, to, part, mail_id, b"")
        await self._smtp.send(to.chat, mail, timeout)
        return mail_id

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if len(data := await self._inbox.file(attachment.ref)) > max_bytes:
            raise too_large(max_bytes)
        return data

    async def diagnose(self) -> list[str]:
        if reasons := await self._inbox.refusals():
            return [f"None of the latest mails would be answered: {'; '.join(reasons)}."]
        return []

    async def close(self) -> None:
        if self._smtp:
            self._smtp.close()
