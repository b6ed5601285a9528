"""Reads Slack's events. Bolt routes them; storing and confirming them is the adapter's job."""

import re
from functools import cache

from slack_bolt.async_app import AsyncApp, AsyncBoltContext, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError
from slack_sdk.web.async_client import AsyncWebClient

from channels.attachments import attachment
from channels.messages import Address, Attachment, InboundMessage, Sender, with_slash
from channels.notes import lines, note
from channels.payloads import Json
from channels.slack.content import (
    beyond_download,
    blocks_beyond,
    is_pasted,
    read_attachment,
    readable,
    with_unread,
)

SPOKEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
THREAD_STARTS = {"huddle_thread": "Huddle", "document_comment_root": "Comment on a canvas"}
"""What Slack itself posts for people to write under."""
KNOWN = {"blocks", "attachments", "files", "reactions", "edited", "root", "x_files"}
KNOWN |= {"bot_profile", "user_profile", "icons", "assistant_thread", "app_context", "language"}
KNOWN |= {"reply_users", "replies", "pinned_to", "pinned_info", "saved", "room", "document_comment"}
"""The fields that are read, and those that only say how the message came."""
CANVAS = "application/vnd.slack-docs"


async def read_event(body: Json, bot: str) -> list[InboundMessage]:
    """The message in an event or a button press, if any. `bot` is our own user id."""
    found: list[InboundMessage | None] = []
    context: Json = {"bot": bot, "found": found}
    await _app().async_dispatch(AsyncBoltRequest(body=body, mode="socket_mode", context=context))
    return [message for message in found if message and message.sender.id != bot]


@cache
def _app() -> AsyncApp:
    """One app serves every tenant. It holds no credential, so it cannot use the wrong one."""

    async def authorize() -> AuthorizeResult:
        return AuthorizeResult(enterprise_id=None, team_id=None)

    async def on_message(event: Json, context: AsyncBoltContext) -> None:
        context["found"].append(read_message(event, context["bot"]))

    async def on_press(body: Json, context: AsyncBoltContext) -> None:
        context["found"].append(_read_press(body))

    async def on_error(error: Exception) -> None:
        if not isinstance(error, BoltUnhandledRequestError):
            raise error

    app = AsyncApp(
        name="pulsegate",
        client=AsyncWebClient(),
        authorize=authorize,
        process_before_response=True,
        raise_error_for_unhandled_request=True,
        request_verification_enabled=False,
        ignoring_self_events_enabled=False,
        attaching_conversation_kwargs_enabled=False,
    )
    app.event(re.compile("^(message|app_mention)$"))(on_message)
    app.block_action(re.compile("^command-"))(on_press)
    app.error(on_error)
    return app


def read_message(event: Json, bot: str) -> InboundMessage | None:
    """Reads only what `message` and `app_mention` share, so that twins come out alike."""
    message = event
    if event.get("subtype") == "message_changed":
        message, before = event["message"], event.get("previous_message", {})
        if "edited" not in message or _words(message, bot) == _words(before, bot):
            return None  # A link unfurled, or the thread grew.
    start = THREAD_STARTS.get(message.get("subtype", ""))
    if not start and message.get("subtype") not in SPOKEN:
        return None
    channel, ts, text = event["channel"], message["ts"], message.get("text") or ""
    user, edit = message.get("user") or message["bot_id"], message.get("edited", {}).get("ts", "")
    private = channel.startswith("D")
    parent = message.get("parent_user_id") or message.get("root", {}).get("user")
    mentioned = f"<@{bot}" in text or repr(bot) in repr(message.get("blocks"))
    is_bot = bool(message.get("bot_id") or start) or user == "USLACKBOT"
    name = message.get("username") or message.get("bot_profile", {}).get("name", "")
    shared = [item for item in message.get("attachments", ()) if not is_pasted(item)]
    files = [file for holder in (message, *shared) for file in holder.get("files", ())]
    words = lines(note(start) if start else "", with_slash(_words(message, bot)))
    brought = [*map(read_attachment, shared), *map(beyond_download, files)]
    return InboundMessage(
        id=f"{channel}:{ts}:{edit}".rstrip(":"),
        address=_address(channel, user, message.get("thread_ts") or ("" if private else ts)),
        sender=Sender(id=user, name=name if is_bot else "", is_bot=is_bot, is_self=user == bot),
        text=with_unread(words, message, KNOWN),
        platform_id=ts,
        private=private,
        addressed=private or parent == bot or mentioned,
        mentions_others=bool(re.search(f"<(@(?!{bot})|!(here|channel|subteam))", text)),
        attachments=tuple(map(_attachment, files)),
        quoted=lines(*brought, _reactions(message, bot)),
        edited=bool(edit),
        sent_at=float(edit or ts),
    )


def _words(message: Json, bot: str) -> str:
    text = message.get("text") or ""
    return lines(
        readable(re.sub(f"<@{bot}(?:\\|[^<>]*)?>[:,]? ?", "", text)).strip(),
        blocks_beyond(text, message.get("blocks") or []),
        *map(read_attachment, filter(is_pasted, message.get("attachments", ()))),
    )


def _reactions(message: Json, bot: str) -> str:
    """Without the bot's own, which only show that it is working."""
    counts = {
        each["name"]: each["count"] - (bot in each.get("users", ()))
        for each in message.get("reactions", ())
    }
    told = [f":{name}: {count}" for name, count in counts.items() if count]
    return note("Reactions", *told) if told else ""


def _read_press(body: Json) -> InboundMessage:
    channel, user, action = body["channel"]["id"], body["user"]["id"], body["actions"][0]
    return InboundMessage(
        id=f"{channel}:{user}:{action['action_ts']}",
        address=_address(channel, user, body["message"].get("thread_ts", "")),
        sender=Sender(id=user),
        text=action["value"],
        private=channel.startswith("D"),
        sent_at=float(action["action_ts"]),
    )


def _address(channel: str, user: str, thread: str) -> Address:
    if channel.startswith("D"):
        return Address(channel="slack", chat=user, thread=thread, via=channel)
    return Address(channel="slack", chat=channel, thread=thread)


def _attachment(file: Json) -> Attachment:
    mime = file.get("mimetype") or ""
    if file.get("subtype") == "slack_audio":  # A voice clip may be labelled as video.
        mime = mime.replace("video/", "audio/")
    elif mime == CANVAS:
        mime = "text/html"
    return attachment(mime, file["id"], file.get("name") or "", file.get("size"))
