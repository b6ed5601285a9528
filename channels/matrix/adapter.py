import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from uuid import uuid4

from aiohttp import ClientSession

from channels.errands import Errands
from channels.errors import Undeliverable, Unreadable
from channels.matrix import files
from channels.matrix.api import Api
from channels.matrix.content import said
from channels.matrix.device import Device
from channels.matrix.encryption import Encryption
from channels.matrix.events import Reader, is_said
from channels.matrix.inbox import Inbox
from channels.matrix.invitations import Invitations
from channels.matrix.keyring import ENCRYPTED, Keyring
from channels.matrix.rooms import Room, Rooms
from channels.matrix.settings import Settings
from channels.matrix.sync import Sync
from channels.messages import Address, Attachment, File, InboundMessage, Part
from channels.payloads import Json, Malformed, reading_event
from channels.protocol import Capabilities, Channel, Host
from channels.transport import read_file, too_large

TYPING_SECONDS = 10
UNSENT = "unsent:"
"""Begins a preview's id until its event's is known. It is the transaction that sends it."""

_NO_MENTIONS: Json = {"m.mentions": {}}  # Without this, a name or "@room" in the text notifies.
_LINE_BREAK = re.compile(r"(<pre>.*?</pre>|</blockquote>)\n?|\n", re.DOTALL)


class Matrix(Channel):
    capabilities = Capabilities(
        max_reply_chars=4000,  # An event takes 64 KiB, and an edit holds its words three times.
        markup="html",
        max_file_bytes=50 << 20,
        voice_mime="audio/ogg",
        command_prefix="!",
        preview_interval=5,  # After a burst of ten, Synapse takes an event every five seconds.
        acknowledge_interval=TYPING_SECONDS - 2,
        opens_links=True,
        keeps_keys=True,
    )

    def __init__(self, settings: Settings) -> None:
        self._settings, self._errands = settings, Errands()
        self._typing: set[str] = set()

    async def identify(self, http: ClientSession) -> str:
        self._api = Api(http, self._settings)
        await self._api.log_in()
        self.bot_id = self._api.user
        return self.bot_id

    async def setup(self, host: Host) -> None:
        await self.identify(host.http)
        api = self._api
        self._device = device = Device(api, host)
        keyring = Keyring(api, host, device)
        self._encryption = Encryption(api, device, keyring)
        self._rooms = Rooms(api, device)
        self._reader = Reader(api, host, keyring, self._rooms)
        inbox = Inbox(api, host, keyring, self._reader, self._rooms)
        invitations = Invitations(api, host, self._rooms)
        sync = Sync(api, host, device, keyring, self._encryption, inbox, invitations)
        host.listen(partial(sync.run, self._settings.timeout))

    async def acknowledge(self, message: InboundMessage) -> None:
        self._typing.add(room := message.address.chat)
        await self._show_typing(room, {"typing": True, "timeout": TYPING_SECONDS * 1000})

    async def send_reply(self, to: Address, part: Part) -> str:
        room, transaction = await self._rooms.behind(to), part.id or uuid4().hex
        content = await self._uploaded(room, part.file) if part.file else _words(part)
        placed = content | _place(to, part.reply_to) if room.id == to.chat else content
        preview = part.replaces
        if part.file or not preview:
            sent = await self._send(room, transaction, placed)
            await self.drop_preview(to, preview)
        elif preview.startswith(UNSENT):
            # If that preview did arrive, this sends nothing and gives its id.
            sent = await self._send(room, preview, placed)
            await self._send(room, transaction, _edit(sent, content))
        elif is_said(await self._api.find("rooms", room.id, "event", preview) or {}):
            await self._send(room, transaction, _edit(sent := preview, content))
        else:
            sent = await self._send(room, transaction, placed)
        if room.id in self._typing:
            self._typing.remove(room.id)
            self._errands.start(self._show_typing, room.id, {"typing": False})
        return sent

    def name_preview(self) -> str:
        return f"{UNSENT}{uuid4().hex}"

    async def show_preview(self, to: Address, part: Part) -> str:
        room, content = await self._rooms.behind(to), _words(part)
        if room.id != to.chat:
            raise Undeliverable("the chat has moved")
        if part.replaces and not part.replaces.startswith(UNSENT):
            await self._send(room, uuid4().hex, _edit(part.replaces, content))
            return part.replaces
        placed = content | _place(to, part.reply_to)
        return await self._send(room, part.replaces or self.name_preview(), placed)

    async def drop_preview(self, to: Address, preview: str) -> None:
        with suppress(Undeliverable):
            if preview.startswith(UNSENT):
                preview = await self.show_preview(to, Part(text="…", plain="…", replaces=preview))
            if preview:
                await self._api.put("rooms", to.chat, "redact", preview, uuid4().hex, body={})

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not attachment.ref:
            raise Unreadable("its key has not reached me, so please send it again")
        if (attachment.size or 0) > max_bytes:
            raise too_large(max_bytes)
        if not attachment.ref.startswith("$"):
            return await self._api.download(attachment.ref, max_bytes)
        event_id, _, room = attachment.ref.partition(" ")
        with suppress(Malformed), reading_event():
            file = said(await self._reader.fetch(room, event_id) or {})["file"]
            sealed = await self._api.download(file["url"], max_bytes)
            return await asyncio.to_thread(files.unseal, sealed, file)
        raise Unreadable("Matrix did not hand the file over")

    async def thread_so_far(self, message: InboundMessage) -> Sequence[InboundMessage]:
        room = await self._rooms.get(message.address.chat)
        thread = await self._reader.thread(room, message.address.thread, message.sender.id)
        ids = [each.id for each in thread]
        return thread[: ids.index(message.platform_id)] if message.platform_id in ids else thread

    async def diagnose(self) -> Sequence[str]:
        return await self._device.diagnose()

    async def close(self) -> None:
        await self._errands.close()

    async def _send(self, room: Room, transaction: str, content: Json) -> str:
        """The homeserver answers a transaction that it knows with the event that it made then."""
        kind, content = "m.room.message", content | _NO_MENTIONS
        if room.encryption is not None:
            kind, content = ENCRYPTED, await self._encryption.encrypt(room, kind, content)
        sent = await self._api.put("rooms", room.id, "send", kind, transaction, body=content)
        return str(sent["event_id"])

    async def _uploaded(self, room: Room, file: File) -> Json:
        content = await read_file(file)
        described = files.described(file, len(content))
        if room.encryption is None:
            return described | {"url": await self._api.upload(content, file.mime)}
        sealed, key = await asyncio.to_thread(files.seal, content)
        url = await self._api.upload(sealed, "application/octet-stream")
        return described | {"file": key | {"url": url}}

    async def _show_typing(self, room: str, state: Json) -> None:
        await self._api.put("rooms", room, "typing", self._api.user, body=state)


def _words(part: Part) -> Json:
    content = {"msgtype": "m.text", "body": part.plain}
    if not part.formatted:
        return content
    markup = _LINE_BREAK.sub(lambda found: found[1] or "<br>", part.text)
    return content | {"format": "org.matrix.custom.html", "formatted_body": markup}


def _edit(event_id: str, content: Json) -> Json:
    return {
        "msgtype": "m.text",
        "body": f"* {content['body']}",
        "m.new_content": content | _NO_MENTIONS,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def _place(to: Address, reply_to: str) -> Json:
    relation: Json = {"m.in_reply_to": {"event_id": reply_to or to.thread}}
    if to.thread:
        relation |= {"rel_type": "m.thread", "event_id": to.thread, "is_falling_back": not reply_to}
    return {"m.relates_to": relation} if reply_to or to.thread else {}
