"""Puts into words and files whatever a person can send."""

import html
import re
from urllib.parse import unquote

from channels.attachments import attachment
from channels.matrix.keyring import ENCRYPTED
from channels.messages import Attachment
from channels.notes import lines, link, note, unread, with_unread
from channels.payloads import Json

POLLS = ("m.poll.start", "org.matrix.msc3381.poll.start")
UNREADABLE = {
    "m.call.invite": "a call",
    "m.rtc.notification": "a call",
    "org.matrix.msc4075.rtc.notification": "a call",
    "m.beacon_info": "a live location",
    "org.matrix.msc3672.beacon_info": "a live location",
}
KINDS = {"m.room.message", "m.sticker", ENCRYPTED, *POLLS, *UNREADABLE}
"""The rest is nothing that a person says: reactions, votes, redactions and changes to a room."""
LOCKED = Attachment(kind="document", ref="", name="an encrypted message")

_MEDIA = {"m.image": "image/jpeg", "m.audio": "audio/ogg", "m.video": "video/mp4", "m.file": ""}
_KNOWN = {"msgtype", "body", "format", "formatted_body", "filename", "url", "file", "info"}
_ANCHOR = re.compile(r"""<a\s[^<>]*?href=["']([^"'<>]*)["'][^<>]*>([^<]*)</a>""")
_QUOTE = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n?")
_PERSON = "https://matrix.to/#/@"


def said(event: Json) -> Json:
    """The content, which for an edit is the new one."""
    content: Json = event["content"]
    is_edit = relation(event).get("rel_type") == "m.replace"
    return content.get("m.new_content", content) if is_edit else content


def relation(event: Json) -> Json:
    found = event["content"].get("m.relates_to")
    return found if isinstance(found, dict) else {}


def anchors(content: Json) -> list[tuple[str, str]]:
    """Each link's address and label. A mention's address is the person's id."""
    markup = str(content.get("formatted_body") or "").rpartition("</mx-reply>")[2]
    found = ((html.unescape(url), html.unescape(label)) for url, label in _ANCHOR.findall(markup))
    return [(_person(url) or url, label) for url, label in found]


def words_and_files(room: str, event: Json) -> tuple[str, tuple[Attachment, ...]]:
    kind, content = event["type"], said(event)
    if kind == ENCRYPTED:
        return "", (LOCKED,)
    if kind in UNREADABLE:
        return unread(UNREADABLE[kind]), ()
    if kind in POLLS:
        poll = content.get(kind) or content["m.poll"]
        return note("Poll", *map(_text_of, [poll["question"], *poll["answers"]])), ()
    body, msgtype = content["body"], content.get("msgtype")
    if kind == "m.sticker":
        return note("Sticker", body), ()
    if "m.in_reply_to" in relation(event):
        body = _QUOTE.sub("", body)  # Older apps repeat what is replied to.
    if msgtype in _MEDIA:
        name = content.get("filename") or body
        return "" if name == body else body, (_file(room, event, name),)
    if msgtype == "m.location":
        return note("Location", content["geo_uri"].removeprefix("geo:"), body), ()
    if msgtype not in ("m.text", "m.notice", "m.emote"):
        return lines(body, unread(f"a message of the type {msgtype!s:.64}")), ()
    hidden = (a for a in anchors(content) if not a[0].startswith("@") and a[0] not in body)
    links = (note("Link", link(label, url)) for url, label in hidden)
    text = lines(f"* {body}" if msgtype == "m.emote" else body, *links)
    # A name with a dot is an app's own addition, such as the same words in a newer format.
    return with_unread(text, {k: v for k, v in content.items() if "." not in k}, _KNOWN), ()


def _file(room: str, event: Json, name: str) -> Attachment:
    content = said(event)
    info = content.get("info") or {}
    mime = info.get("mimetype") or _MEDIA[content["msgtype"]] or "application/octet-stream"
    # An encrypted file's key is a secret, so the event is fetched again for it.
    ref = f"{event['event_id']} {room}" if "file" in content else content["url"]
    return attachment(mime, ref, name, info.get("size"))


def _text_of(item: Json) -> str:
    text = item.get("org.matrix.msc1767.text") or item.get("m.text") or item["body"]
    return str(text if isinstance(text, str) else text[0]["body"])


def _person(url: str) -> str:
    address = unquote(url).partition("?")[0]
    return f"@{address.removeprefix(_PERSON)}" if address.startswith(_PERSON) else ""
