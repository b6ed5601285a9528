"""Reads activities. An address's `via` is the vouched service URL and the conversation's id."""

import re
from datetime import datetime

from channels.messages import Address, Attachment, InboundMessage, Sender, with_slash
from channels.notes import lines, origin, unread, with_unread
from channels.payloads import Json
from channels.teams.content import Content, read_html, read_text
from channels.teams.files import Files

KNOWN = {"type", "text", "textFormat", "attachments", "attachmentLayout", "entities", "from"}
KNOWN |= {"recipient", "conversation", "channelData", "serviceUrl", "locale", "deliveryMode"}
KNOWN |= {"timestamp", "localTimestamp", "localTimezone", "rawTimestamp", "importance"}
KNOWN |= {"mention", "clientInfo", "quotedReply", "targetedMessageInfo"}
"""The fields and entities that are read, and those that only say how the message came."""
HTML, CARD = "text/html", "application/vnd.microsoft.card."
MENTION = re.compile(r"<at(?: [^<>]*)?>([^<>]*)</at>([:,]? ?)")


async def read_activity(activity: Json, service: str, files: Files) -> InboundMessage | None:
    kind = activity["type"]
    edited = kind == "messageUpdate" and activity["channelData"]["eventType"] == "editMessage"
    if kind != "message" and not edited:
        return None
    items, entities = activity.get("attachments") or [], activity.get("entities") or []
    html = next((i for i in items if i["contentType"] == HTML and i.get("content")), None)
    cards = [item for item in items if item["contentType"].startswith(CARD)]
    command = (activity.get("value") or {}).get("command")
    if html and not command:
        content = await read_html(html["content"])
    else:
        content = read_text(command or activity.get("text") or "")
    _add_quotes(content, entities)

    bot = activity["recipient"]["id"]
    everyone = [entity for entity in entities if entity["type"] == "mention"]
    mentions = [each for each in everyone if each["mentioned"]["id"] == bot]
    text = with_slash(_without(mentions, _rejoined(everyone, content.text)))
    forwards = [lines(origin("Forwarded", "", None), each) for each in content.forwards]
    is_forward = bool(forwards) and not text
    rest = {f"{card['contentType'].removeprefix(CARD)} card": card for card in cards}
    rest |= {entity["type"]: entity for entity in entities}
    text = with_unread(lines(*forwards) if is_forward else text, activity | rest, KNOWN)
    attachments = [files.attachment(i, service) for i in items if i not in (html, *cards)]
    if content.attachments > len(attachments) + len(cards) + len(content.quotes + forwards):
        attachments.append(Attachment(kind="document", ref=""))

    sender, address = sender_of(activity), address_of(activity, service)
    private, sent_at = address.chat == sender.id, activity["timestamp"]
    return InboundMessage(
        id=f"{address.chat}:{activity['id']}" + (f":{sent_at}" if edited else ""),
        address=address,
        sender=sender,
        text=text,
        platform_id=activity["id"],
        private=private,
        addressed=private or bool(mentions or command) or bot in content.quoted_ids,
        attachments=tuple(attachments),
        quoted=_without([], lines(*content.quotes, *([] if is_forward else forwards))),
        forwarded=is_forward,
        edited=edited,
        sent_at=datetime.fromisoformat(sent_at).timestamp(),
    )


def sender_of(activity: Json) -> Sender:
    account = activity["from"]
    return Sender(
        id=(account.get("aadObjectId") or "").lower() or account["id"],
        name=account.get("name") or "",
        language=activity.get("locale") or "",
        is_bot=account.get("role") == "bot" or account["id"].startswith("28:"),
    )


def address_of(activity: Json, service: str) -> Address:
    conversation, person = activity["conversation"], sender_of(activity).id
    if activity["recipient"].get("isTargeted"):  # Written in a room, for the bot's eyes only.
        return Address(channel="teams", chat=person)
    chat, _, thread = conversation["id"].partition(";messageid=")
    is_personal = conversation["conversationType"] == "personal"
    via = f"{service} {chat}"
    return Address(channel="teams", chat=person if is_personal else chat, thread=thread, via=via)


def _add_quotes(content: Content, entities: list[Json]) -> None:
    """Newer clients send a quote as an entity, beside its HTML or in place of it."""
    quotes = [entity["quotedReply"] for entity in entities if entity["type"] == "quotedReply"]
    content.quoted_ids += [quote.get("senderId") or "" for quote in quotes]
    content.quotes = content.quotes or [
        lines(quote.get("senderName") or "", quote.get("preview") or unread("the quoted message"))
        for quote in quotes
    ]


def _names(mentions: list[Json]) -> set[str]:
    found = (MENTION.search(each.get("text") or "") for each in mentions)
    return {each[1] for each in found if each and each[1].strip()}


def _rejoined(mentions: list[Json], text: str) -> str:
    """HTML has a mention for each word of a name."""
    for name in sorted(_names(mentions), key=len, reverse=True):
        text = text.replace(" ".join(f"<at>{w}</at>" for w in name.split()), f"<at>{name}</at>")
    return text


def _without(mentions: list[Json], text: str) -> str:
    """Drop these mentions, and write the others as "@Name"."""
    own = _names(mentions)
    return MENTION.sub(lambda m: "" if m[1] in own else f"@{m[1]}{m[2]}", text).strip()
