"""Reads updates as raw JSON: the SDK's parser drops a whole batch over one unfamiliar field."""

import re
import zlib
from collections.abc import Container

from telegram import User

from channels.messages import Address, Attachment, ChatMoved, Inbound, InboundMessage, Sender
from channels.notes import lines, note, unread
from channels.payloads import Json
from channels.telegram.content import Content, name_of, origin

KINDS = ("message", "edited_message", "callback_query", "stopped_message_generation")
EDITABLE_SECONDS = 24 * 3600
SELF_EDITING = {"location", "poll", "checklist"}
NOTICE = re.compile(
    r"(new|left|delete)_chat_|(super)?group_chat_|channel_chat_|migrate_|pinned_message"
    r"|chat_(owner|background)_|community_|(general_)?forum_topic_|video_chat_|voice_chat_"
    r"|message_auto_delete_|connected_website|write_access_|proximity_|boost_added|managed_bot_"
    r"|giveaway_(created|completed)|checklist_tasks_|poll_option_|\w+_price_changed"
    r"|suggested_post_(?!info)"
)
"""The fields of what Telegram itself reports in a chat, which nobody wrote."""


def read_update(update: Json, me: User, commands: Container[str]) -> Inbound | None:
    if (press := update.get("callback_query")) and "message" in press and "data" in press:
        return InboundMessage(
            id=f"press:{press['id']}",
            address=_address(press["message"]),
            sender=_sender(press),
            text=press["data"],
            private=press["message"]["chat"]["type"] == "private",
        )
    if stop := update.get("stopped_message_generation"):
        # Only a private chat has drafts, so the chat is the person.
        return InboundMessage(
            id=f"stop:{stop['chat']['id']}:{stop['draft_id']}",
            address=_address(stop | {"is_topic_message": "message_thread_id" in stop}),
            sender=_sender({"from": stop["chat"]}),
            text="/stop",
        )
    message = update.get("message", update.get("edited_message"))
    return (
        None if message is None else _read_message(message, "message" not in update, me, commands)
    )


def _read_message(
    message: Json, edited: bool, me: User, commands: Container[str]
) -> Inbound | None:
    address, sender = _address(message), _sender(message)
    if moved_to := message.get("migrate_to_chat_id"):
        return ChatMoved(old=address, new=Address(channel="telegram", chat=str(int(moved_to))))
    # Telegram also reports a live location's moves, and reactions to old messages, as edits.
    sent_at = message.get("edit_date", message["date"])
    if edited and (SELF_EDITING & message.keys() or sent_at - message["date"] > EDITABLE_SECONDS):
        return None
    if sender.id == str(me.id) or _is_notice(message):
        return None
    forwarded = "forward_origin" in message
    content = Content(message, me, () if forwarded else commands)
    if not (content.text or content.calls_me or content.files):
        return None
    answered = message.get("reply_to_message", {})
    if _is_notice(answered):  # Every message of a topic "replies" to its start.
        answered = {}
    answers_me = answered.get("from", {}).get("id") == me.id
    quoted, their_files = _answered(message, answered, me)
    if content.files or answers_me:
        quoted = lines(quoted, unread(*(file.name or file.kind for file in their_files)))
        their_files = []
    private = message["chat"]["type"] == "private"
    # With these in the id, an edit that changes nothing is a repeat. A file's own id may vary.
    substance = content.text + "".join(str(file.size) for file in content.files)
    return InboundMessage(
        id=f"{address.chat}:{message['message_id']}:{zlib.crc32(substance.encode()):x}",
        platform_id=str(message["message_id"]),
        address=address,
        sender=sender,
        text=content.text,
        private=private,
        addressed=private or content.calls_me or answers_me,
        attachments=(*content.files, *their_files),
        quoted=quoted,
        forwarded=forwarded,
        edited=edited,
        album=message.get("media_group_id", ""),
        sent_at=sent_at,
    )


def _answered(message: Json, answered: Json, me: User) -> tuple[str, list[Attachment]]:
    """The words and files of what the message replies to, in this chat or another."""
    elsewhere, author = message.get("external_reply", {}), answered.get("from", {})
    content, heading = Content(answered or elsewhere, me), ""
    if elsewhere:
        heading = origin("Quoted", elsewhere["origin"])
    elif author and author["id"] not in (me.id, message.get("from", {}).get("id")):
        heading = origin("Quoted", {"sender_user": answered.get("sender_chat") or author})
    elif "reply_to_story" in message:
        heading = unread("a story")
    words = message.get("quote", {}).get("text") or content.text
    return lines(heading, words, _chosen(message, answered)), content.files


def _chosen(message: Json, answered: Json) -> str:
    """The one task of a checklist, or option of a poll, that a reply is about."""
    wanted = message.get("reply_to_checklist_task_id") or message.get("reply_to_poll_option_id")
    items = answered.get("checklist", {}).get("tasks") or answered.get("poll", {}).get("options")
    found = (item for item in items or () if item.get("persistent_id", item.get("id")) == wanted)
    return lines(*(note("The reply is to", item["text"]) for item in found)) if wanted else ""


def _is_notice(message: Json) -> bool:
    return any(map(NOTICE.match, message))


def _address(message: Json) -> Address:
    topic = int(message["message_thread_id"]) if message.get("is_topic_message") else ""
    return Address(channel="telegram", chat=str(int(message["chat"]["id"])), thread=str(topic))


def _sender(message: Json) -> Sender:
    who = message.get("sender_chat") or message["from"]  # An anonymous admin speaks as the chat.
    return Sender(
        id=str(int(who["id"])),
        name=name_of(who),
        language=who.get("language_code", ""),
        is_bot=who.get("is_bot", False),
    )
