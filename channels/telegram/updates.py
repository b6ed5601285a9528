"""Reads updates as raw JSON: the SDK's parser drops a whole batch over one unfamiliar field."""

import zlib
from collections.abc import Container
from typing import Literal

from telegram import User

from channels.messages import Address, Attachment, ChatMoved, Inbound, InboundMessage, Sender
from channels.payloads import Json

KINDS = ("message", "edited_message", "callback_query")
EDITABLE_SECONDS = 24 * 3600
MEDIA: dict[str, tuple[Literal["image", "audio", "video", "document"], str]] = {
    "photo": ("image", "image/jpeg"),
    "voice": ("audio", "audio/ogg"),
    "audio": ("audio", ""),
    "video": ("video", "video/mp4"),
    "video_note": ("video", "video/mp4"),
    "animation": ("video", "video/mp4"),
    "document": ("document", ""),
}
DESCRIBED = {
    "venue": ("title", "address"),
    "location": ("latitude", "longitude"),
    "sticker": ("emoji",),
    "contact": ("first_name", "last_name", "phone_number"),
    "poll": ("question",),
    "dice": ("emoji", "value"),
}
UNREADABLE = ("story", "game", "invoice", "paid_media", "checklist", "giveaway", "rich_message")


def read_update(update: Json, me: User, commands: Container[str]) -> Inbound | None:
    if (press := update.get("callback_query")) and "message" in press and "data" in press:
        return InboundMessage(
            id=f"press:{press['id']}",
            address=_address(press["message"]),
            sender=_sender(press),
            text=press["data"],
            private=press["message"]["chat"]["type"] == "private",
        )
    message = update.get("message", update.get("edited_message"))
    if message is None:
        return None
    address, sender, edited = _address(message), _sender(message), "message" not in update
    if moved_to := message.get("migrate_to_chat_id"):
        return ChatMoved(old=address, new=Address(channel="telegram", chat=str(int(moved_to))))
    # Telegram also reports a live location's moves, and reactions to old messages, as edits.
    sent_at = message.get("edit_date", message["date"])
    if edited and ("location" in message or sent_at - message["date"] > EDITABLE_SECONDS):
        return None
    text, named = _words(message, me, commands)
    attachments = _attachments(message)
    if sender.id == str(me.id) or not (text or named or attachments):
        return None
    answered = message.get("reply_to_message", {})
    if "forum_topic_created" in answered:  # Every message of a topic "replies" to its start.
        answered = {}
    answers_me = answered.get("from", {}).get("id") == me.id
    private = message["chat"]["type"] == "private"
    return InboundMessage(
        # With the text in the id, an edit that changes nothing is a repeat of the original.
        id=f"{address.chat}:{message['message_id']}:{zlib.crc32(text.encode()):x}",
        platform_id=str(message["message_id"]),
        address=address,
        sender=sender,
        text=text,
        private=private,
        addressed=private or named or answers_me,
        attachments=attachments or (() if answers_me else _attachments(answered)),
        quoted=message.get("quote", {}).get("text") or _words(answered, me, ())[0],
        forwarded="forward_origin" in message,
        edited=edited,
        album=message.get("media_group_id", ""),
        sent_at=sent_at,
    )


def _address(message: Json) -> Address:
    topic = int(message["message_thread_id"]) if message.get("is_topic_message") else ""
    return Address(channel="telegram", chat=str(int(message["chat"]["id"])), thread=str(topic))


def _sender(message: Json) -> Sender:
    who = message.get("sender_chat") or message["from"]  # An anonymous admin speaks as the chat.
    name = who.get("title") or f"{who.get('first_name', '')} {who.get('last_name', '')}".strip()
    return Sender(id=str(int(who["id"])), name=name, is_bot=who.get("is_bot", False))


def _words(message: Json, me: User, commands: Container[str]) -> tuple[str, bool]:
    """The text without the bot's name, and whether it calls on the bot."""
    units = bytearray((message.get("text") or message.get("caption", "")).encode("utf-16-le"))
    handle, named = f"@{me.username}".lower(), False
    for entity in reversed(message.get("entities") or message.get("caption_entities", [])):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        word, kind = units[start:end].decode("utf-16-le", "replace").lower(), entity["type"]
        if (kind, word) == ("mention", handle) or entity.get("user", {}).get("id") == me.id:
            units[start:end], named = b"", True
        elif kind == "bot_command" and word.endswith(handle):
            units[end - 2 * len(handle) : end], named = b"", True
        elif kind == "bot_command" and start == 0 and word[1:] in commands:
            named = True
        elif kind == "text_link":
            units[end:end] = f" ({entity['url']})".encode("utf-16-le")
    lines = ["[Forwarded]"] if "forward_origin" in message else []  # So it is never a command.
    for kind, fields in DESCRIBED.items():
        if thing := message.get(kind):
            details = ", ".join(str(thing[field]) for field in fields if field in thing)
            lines.append(f"[{kind.title()}: {details}]")
    return "\n".join([*lines, units.decode("utf-16-le", "replace").strip()]).strip(), named


def _attachments(message: Json) -> tuple[Attachment, ...]:
    for field, (kind, usual_mime) in MEDIA.items():
        if file := message.get(field):
            file = max(file, key=lambda size: size["width"]) if field == "photo" else file
            mime, name = file.get("mime_type", usual_mime), file.get("file_name", "")
            kind = "image" if mime.startswith("image/") else kind
            size = file.get("file_size")
            return (Attachment(kind=kind, ref=file["file_id"], name=name, mime=mime, size=size),)
    return tuple(Attachment(kind="document", ref="", name=k) for k in UNREADABLE if k in message)
