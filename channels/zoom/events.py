"""Reads Zoom's events. An address's `via` is the account and the user that a send must name."""

import hashlib
import json
import re

from channels.messages import Address, Attachment, InboundMessage, Sender, with_slash
from channels.notes import with_unread
from channels.payloads import Json
from channels.zoom.settings import PEOPLE, ROOMS

KNOWN = {"cmd", "name", "userName", "channelName", "userLocale", "timestamp", "type", "date_time"}
KNOWN |= {"message", "files", "channel_name", "robot_name", "contact_email", "at_items"}
"""The fields that are read, and those that only say how the message came."""


def read_event(event: Json) -> InboundMessage | None:
    match event["event"]:
        case "bot_notification":
            payload = event["payload"]
            message = _addressed(event, with_slash(payload["cmd"]))
            return message.model_copy(update={"text": with_unread(message.text, payload, KNOWN)})
        case "interactive_message_actions":
            value = event["payload"]["actionItem"]["value"]
            marked = re.fullmatch(r"thread:(\S+) (.*)", value, re.DOTALL)
            return _addressed(event, marked[2], marked[1]) if marked else _addressed(event, value)
        case "team_chat.app_mention":
            return _mention(event)
    return None


def button_value(command: str, thread: str) -> str:
    """A press does not say which thread it is in, so its button has to."""
    return f"thread:{thread} {command}" if thread else command


def via(payload: Json) -> str:
    return f"{payload['accountId']} {payload['userJid']}"


def _addressed(event: Json, text: str, thread: str = "") -> InboundMessage:
    payload = event["payload"]
    person, to = payload["userJid"], payload["toJid"]
    private = "@conference." not in to
    moment = payload.get("timestamp") or event.get("event_ts")
    # There is no message id, and Zoom does not promise a retry the same `triggerId`.
    identity = [to, person, moment or payload.get("triggerId"), payload.get("messageId"), text]
    return InboundMessage(
        id=hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32],
        address=Address(
            channel="zoom", chat=person if private else to, thread=thread, via=via(payload)
        ),
        sender=Sender(id=person.lower(), name=payload.get("userName", "")),
        text=text,
        private=private,
        sent_at=moment and int(moment) / 1000,
    )


def _mention(event: Json) -> InboundMessage:
    payload, message = event["payload"], event["payload"]["object"]
    # Someone from another account comes with a member id only.
    person = (payload["operator_id"] or payload["operator_member_id"]).lower() + PEOPLE
    name = re.escape(message["robot_name"]) if message.get("robot_name") else r"\S+"
    text = with_slash(re.sub(rf"^\s*@{name}", "", message["message"]))
    return InboundMessage(
        id=message["message_id"],
        platform_id=message["message_id"],
        address=Address(
            channel="zoom",
            chat=message["channel_id"].lower() + ROOMS,
            thread=message.get("reply_main_message_id") or "",
            via=f"{payload['account_id']} {person}" if payload["account_id"] else "",
        ),
        sender=Sender(id=person, name=payload["operator"].partition("@")[0]),
        text=with_unread(text, message, KNOWN),
        private=False,
        attachments=tuple(
            Attachment(kind="document", ref="", name=file["file_name"], size=file.get("file_size"))
            for file in message.get("files") or ()
        ),
        sent_at=event["event_ts"] / 1000,
    )
