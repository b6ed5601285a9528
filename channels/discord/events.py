"""Reads Discord's messages and interactions."""

import re
import time
from collections.abc import Iterator
from datetime import datetime

from channels.attachments import attachment
from channels.messages import Address, Attachment, InboundMessage, Sender
from channels.notes import lines, link, moment, note, origin, unread, with_unread
from channels.payloads import Json

SPOKEN = (0, 19, 20, 23)
"""The other types are Discord's own notices, such as of a pin or a new member."""
THREAD_STARTER = 21
COMMAND, PRESS = 2, 3
FRESH_EDIT_SECONDS = 3600
"""Pinning an edited message repeats its edit, however old that is."""
KNOWN = {"content", "attachments", "embeds", "components", "poll", "sticker_items", "stickers"}
KNOWN |= {"author", "member", "mentions", "mention_roles", "mention_channels", "resolved", "nonce"}
KNOWN |= {"message_reference", "referenced_message", "message_snapshots", "thread", "reactions"}
KNOWN |= {"timestamp", "edited_timestamp", "interaction", "interaction_metadata"}
"""The fields that are read, and those that only say how the message came."""

_CODE = re.compile(r"<@!?(\d+)>|<a?(:\w+:)\d+>|<t:(-?\d{1,10})(?::\w)?>|<(/[\w -]+):\d+>")


def read_message(message: Json, place: Address, bot: str, role: str = "") -> InboundMessage | None:
    """`bot` is our own user id, and `role` the id of our role in that server."""
    if message.get("type", 0) not in SPOKEN:
        return None
    private, answered = bool(place.via), message.get("referenced_message") or {}
    mentioned = {each["id"] for each in message.get("mentions", ())}
    mentioned |= set(message.get("mention_roles", ()))
    replies_to_us = answered.get("author", {}).get("id") == bot
    addressed = private or replies_to_us or not mentioned.isdisjoint({bot, role})
    own = re.sub(f"<@(!?{bot}|&{role})>[:,]? ?", "", message["content"])
    forwards = _forwards(message)
    text = lines(_words(message | {"content": own}), *map(_forward, forwards))
    files = [file for each in (message, *forwards) for file in _files(each, message)]
    if not (text or files or message["content"] or message.get("embeds")):
        if not addressed:
            return None
        text = unread("words that Discord hides without the Message Content intent")
    return InboundMessage(
        id=message["id"],
        address=place,
        sender=_sender(message["author"], message, bot),
        text=text,
        platform_id=message["id"],
        private=private,
        addressed=addressed,
        mentions_others=bool(mentioned - {bot, role} or message.get("mention_everyone")),
        attachments=tuple(files or (() if replies_to_us else _files(answered, answered))),
        quoted=lines(_answered(message), *_embeds(message)),
        forwarded=bool(forwards),
        sent_at=_date_of(message["timestamp"]),
    )


def read_edit(update: Json, place: Address, bot: str, role: str) -> InboundMessage | None:
    """None for an update that is no edit, such as a link that has unfurled."""
    edited = update.get("edited_timestamp")
    if not edited or time.time() - _date_of(edited) > FRESH_EDIT_SECONDS:
        return None
    message = read_message(update, place, bot, role)
    change = {"id": f"{update['id']}:{edited}", "edited": True, "sent_at": _date_of(edited)}
    return message and message.model_copy(update=change)


def read_in_thread(message: Json, place: Address, bot: str) -> InboundMessage | None:
    """A thread begins with a pointer to the message that it was started from."""
    if message.get("type") == THREAD_STARTER:
        message = message.get("referenced_message") or message
    return read_message(message, place, bot)


def user_of(interaction: Json) -> Json:
    user: Json = interaction.get("user") or interaction["member"]["user"]
    return user


def read_interaction(interaction: Json, place: Address) -> InboundMessage:
    data = interaction["data"]
    if interaction["type"] == PRESS:
        text = data["custom_id"]
    else:
        text = " ".join([f"/{data['name']}", *(str(o["value"]) for o in data.get("options", ()))])
    sender = _sender(user_of(interaction), interaction, "")
    return InboundMessage(
        id=interaction["id"], address=place, sender=sender, text=text, private=bool(place.via)
    )


def _date_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _sender(user: Json, event: Json, bot: str) -> Sender:
    return Sender(
        id=user["id"],
        name=(event.get("member") or {}).get("nick") or _name(user),
        language=event.get("locale") or "",
        is_bot=bool(user.get("bot") or user.get("system") or event.get("webhook_id")),
        is_self=user["id"] == bot,
    )


def _name(user: Json) -> str:
    return str(user.get("global_name") or user.get("username") or "")


def _words(message: Json) -> str:
    names = {each["id"]: f"@{_name(each)}" for each in message.get("mentions", ())}

    def spelt(code: re.Match[str]) -> str:
        person, emoji, date, command = code.groups()
        return emoji or command or (moment(int(date)) if date else names.get(person, code[0]))

    poll = message.get("poll")
    answers = [a["poll_media"].get("text") for a in poll["answers"]] if poll else []
    text = lines(
        _CODE.sub(spelt, message.get("content", "")).strip(),
        *_components(message.get("components") or []),
        *(note("Sticker", each["name"]) for each in message.get("sticker_items") or ()),
        note("Poll", poll["question"].get("text"), *answers) if poll else "",
        *(
            note(f"Description of {each['filename']}", each["description"])
            for each in message.get("attachments", ())
            if each.get("description")
        ),
    )
    return with_unread(text, message, KNOWN)


def _components(components: list[Json]) -> Iterator[str]:
    """Other bots lay their alerts out in these."""
    for each in components:
        if "components" in each:
            yield from _components(each["components"])
        elif "content" in each:
            yield each["content"]
        elif "label" in each:
            yield note("Button", link(each["label"], each.get("url", "")))
        elif "file" in each or "items" in each:
            yield unread("embedded files")


def _embeds(message: Json) -> Iterator[str]:
    for embed in message.get("embeds") or ():
        yield lines(
            embed.get("author", {}).get("name", ""),
            link(embed.get("title", ""), embed.get("url", "")),
            embed.get("description", ""),
            *(f"{field['name']}: {field['value']}" for field in embed.get("fields", ())),
            embed.get("footer", {}).get("text", ""),
            unread(
                *(f"linked {kind}" for kind in ("image", "thumbnail", "video") if kind in embed)
            ),
        )


def _forwards(message: Json) -> list[Json]:
    return [each["message"] for each in message.get("message_snapshots") or ()]


def _forward(original: Json) -> str:
    """Discord does not say who wrote it."""
    written_at = _date_of(original["timestamp"]) if original.get("timestamp") else None
    return lines(origin("Forwarded", "", written_at), _words(original), *_embeds(original))


def _answered(message: Json) -> str:
    if not (answered := message.get("referenced_message")):
        return unread("the message that it replies to") if message.get("type") == 19 else ""
    files = (note("File", each["filename"]) for each in answered.get("attachments", ()))
    forwards = map(_forward, _forwards(answered))
    said = lines(_words(answered), *forwards, *_embeds(answered), *files)
    return f"{_name(answered['author'])}: {said}"


def _files(holder: Json, message: Json) -> Iterator[Attachment]:
    """A file's link expires, so the reference also says which message has a fresh one."""
    for file in holder.get("attachments", ()):
        mime = (file.get("content_type") or "").partition(";")[0]
        ref = f"{message['channel_id']} {message['id']} {file['id']} {file['url']}"
        yield attachment(mime, ref, file["filename"], file.get("size"))


def has_expired(url: str) -> bool:
    expiry = re.search(r"[?&]ex=([0-9a-f]+)", url)
    return bool(expiry and int(expiry[1], 16) < time.time() + 60)


def link_to(file: str, message: Json) -> str:
    holders = [message, *_forwards(message)]
    return next(
        (f["url"] for h in holders for f in h.get("attachments", ()) if f["id"] == file), ""
    )
