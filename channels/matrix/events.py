"""Reads a room's events as messages."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress

from channels.errors import Undeliverable
from channels.matrix.api import Api
from channels.matrix.content import KINDS, anchors, relation, said, words_and_files
from channels.matrix.keyring import ENCRYPTED, SEAL, Keyring
from channels.matrix.rooms import Room, Rooms
from channels.messages import Address, Attachment, InboundMessage, Sender, with_slash
from channels.notes import lines, note, origin, unread
from channels.payloads import Json, Malformed, reading_event
from channels.protocol import Host

log = logging.getLogger(__name__)
THREAD_EVENTS = 100
UNPROVEN = note("Sender unconfirmed", "this came unencrypted in an encrypted room")


def is_said(event: Json) -> bool:
    """Whether it may be a message. A redacted one has no content left."""
    with suppress(Malformed), reading_event():
        is_aside = relation(event).get("rel_type") in ("m.annotation", "m.reference")
        has_ids = isinstance(event["event_id"], str) and isinstance(event["sender"], str)
        return has_ids and event["type"] in KINDS and bool(event["content"]) and not is_aside
    return False


class Reader:
    def __init__(self, api: Api, host: Host, keyring: Keyring, rooms: Rooms) -> None:
        self._api, self._host, self._keyring, self._rooms = api, host, keyring, rooms

    async def fetch(self, room: str, event_id: str) -> Json | None:
        """Decrypted, if its key is here. None if it is gone, or is not ours to see."""
        try:
            event = await self._api.get("rooms", room, "event", event_id)
        except Undeliverable:
            return None
        return await self._keyring.decrypt(room, event) if is_said(event) else None

    async def message(self, room: Room, event: Json) -> InboundMessage | None:
        try:
            with reading_event():
                return await self._message(room, event) if is_said(event) else None
        except Malformed as fault:
            log.warning("Skipping the Matrix event %.60r: %s", event["event_id"], fault)
            return None

    async def thread(self, room: Room, root: str, asker: str) -> Sequence[InboundMessage]:
        """Its first message and its latest, oldest first, as far as the asker can read them."""
        page = await self._api.thread(room.id, root, THREAD_EVENTS)
        first, messages = await self._api.find("rooms", room.id, "event", root), []
        is_cut = bool(page.get("next_batch"))
        for event in filter(is_said, [first or {}, *reversed(page["chunk"])]):
            with suppress(Malformed), reading_event():
                if await self._rooms.shows(room, event, asker):
                    messages.append(self._bare(room, await self._as_it_stands(room, event), root))
                else:
                    is_cut = True
        if messages and is_cut:
            text = lines(messages[0].text, unread("earlier replies"))
            messages[0] = messages[0].model_copy(update={"text": text})
        return messages

    async def _message(self, room: Room, event: Json) -> InboundMessage | None:
        first, is_edit = event, relation(event).get("rel_type") == "m.replace"
        if is_edit:  # Only the original says which thread it is in, and what it answers.
            first = await self.fetch(room.id, relation(event)["event_id"]) or event
            if first["sender"] != event["sender"]:
                return None
        related = relation(first)
        thread = related["event_id"] if related.get("rel_type") == "m.thread" else ""
        message = self._bare(room, event, thread, await self._rooms.was_private(room, event))
        quoted, files, author = await self._replied_to(room, related, event["sender"])
        text, is_mention = self._without_mention(room, message.text, said(event))
        text = with_slash(text)
        is_command = text.startswith("/") and text.split()[0][1:].lower() in self._host.commands
        # Only a key shows who wrote in an encrypted room. Any server on the way could add this.
        is_unproven = room.encryption is not None and not event[SEAL] and event["type"] != ENCRYPTED
        return message.model_copy(
            update={
                "text": lines(UNPROVEN, text) if is_unproven else text,
                "forwarded": is_unproven,
                "addressed": message.private
                or is_mention
                or is_command
                or author == self._api.user,
                "quoted": quoted,
                "attachments": message.attachments or files,
                "edited": is_edit,
            }
        )

    def _bare(
        self, room: Room, event: Json, thread: str, is_private: bool = False
    ) -> InboundMessage:
        sender = event["sender"]
        try:
            with reading_event():
                text, files = words_and_files(room.id, event)
                text = text.strip()
        except Malformed:
            text, files = unread("a message that is not in Matrix's format"), ()
        return InboundMessage(
            id=event["event_id"],
            platform_id=event["event_id"],
            address=Address(
                channel="matrix", chat=room.id, thread=thread, via=sender if is_private else ""
            ),
            sender=Sender(
                id=sender,
                name=room.name_of(sender),
                is_bot=said(event).get("msgtype") == "m.notice",
                is_self=sender == self._api.user,
            ),
            text=text,
            private=is_private,
            attachments=files,
            sent_at=event["origin_server_ts"] / 1000,
        )

    async def _replied_to(
        self, room: Room, related: Json, sender: str
    ) -> tuple[str, tuple[Attachment, ...], str]:
        """Its words, its files and its author."""
        # In a thread, a message pretends to answer the one before, for apps that know no threads.
        if "m.in_reply_to" not in related or related.get("is_falling_back"):
            return "", (), ""
        with suppress(Malformed, Undeliverable), reading_event():
            event = await self._api.get(
                "rooms", room.id, "event", related["m.in_reply_to"]["event_id"]
            )
            if not await self._rooms.shows(room, event, sender):
                raise Undeliverable("it is from before their time")
            quote = self._bare(room, await self._as_it_stands(room, event), "")
            who, files = quote.sender, tuple(file for file in quote.attachments if file.ref)
            is_known = who.is_self or who.id == sender
            heading = "" if is_known else origin("Quoted", who.name or who.id, quote.sent_at)
            locked = unread(*(file.name for file in quote.attachments if not file.ref))
            return lines(heading, quote.text, locked), () if who.is_self else files, who.id
        return unread("the message that this replies to"), (), ""

    async def _as_it_stands(self, room: Room, event: Json) -> Json:
        """After its latest edit. A reply of the bot's may have begun as a preview."""
        edit = event.get("unsigned", {}).get("m.relations", {}).get("m.replace", {})
        latest = await self._keyring.decrypt(room.id, edit if is_said(edit) else event)
        return latest | {"event_id": event["event_id"]}

    def _without_mention(self, room: Room, text: str, content: Json) -> tuple[str, bool]:
        me, mentions = self._api.user, content.get("m.mentions")
        pills = [label for target, label in anchors(content) if target == me and label]
        listed = mentions.get("user_ids") if isinstance(mentions, dict) else None
        is_listed = isinstance(listed, list) and me in listed
        anywhere = "|".join(map(re.escape, [me, *pills]))
        # Typed by hand, its name calls on the bot only as "Name: …".
        name = re.escape(room.name_of(me) or me)
        mention = rf"\A@?{name}[:,]\s|(?<!\w)@?(?:{anywhere})(?![\w-]|\.\w)[:,]? ?"
        text, count = re.subn(mention, "", text, count=1)
        return text, bool(is_listed or pills or count)
