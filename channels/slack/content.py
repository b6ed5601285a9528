"""Slack's text, blocks and attachments, as words."""

import re
from collections.abc import Container, Iterator
from html import unescape
from typing import Any

from channels import notes
from channels.notes import lines, note
from channels.payloads import Json

REFERENCE = re.compile(r"<((?:[@#!]|[A-Za-z][\w+.-]*+:)[^<>|]*)(?:\|([^<>]*))?>")
WORD = re.compile(r"[^\W_]+")
PARTS = ["title", "subtitle", "label", "level", "status", "text", "body", "description", "fields"]
PARTS += ["details", "output", "sources", "tasks", "child_blocks", "elements", "element"]
PARTS += ["placeholder", "options", "option_groups", "hint", "accessory", "hero_image", "actions"]
"""Where any block or element keeps what it shows, in reading order."""
CHOSEN = ["initial_option", "initial_options", "initial_value", "initial_date", "initial_time"]
CHOSEN += ["initial_user", "initial_users", "selected_options"]
IN_A_BLOCK = {*PARTS, *CHOSEN, "confirm", "icon", "slack_file", "workflow", "filter", "style"}
IN_A_BLOCK |= {"dispatch_action_config"}
IN_AN_ATTACHMENT = {"fields", "blocks", "message_blocks", "attachments", "actions", "files"}
IN_AN_ATTACHMENT |= {"mrkdwn_in", "preview", "list", "list_record"}
MENTIONS = {"user": "@", "usergroup": "@", "team": "@", "channel": "#"}
UNREAD = {"image_url": "an image", "video_url": "a video", "video_html": "a video"}
UNREAD |= {"list": "a list", "list_record": "a list's item", "file_id": "a file"}


def readable(text: str) -> str:
    def spell(reference: re.Match[str]) -> str:
        target, label = reference[1], reference[2]
        if target.startswith("!date^"):
            return label or target
        if target[:1] in "@#!":
            return target[:1].replace("!", "@") + (label or target[1:]).lstrip("@")
        return notes.link(label, target)

    return re.sub("&(amp|lt|gt);", lambda entity: unescape(entity[0]), REFERENCE.sub(spell, text))


def with_unread(text: str, thing: Json, known: Container[str]) -> str:
    """Slack's many loose strings are ids and settings. What is shown comes as an object or list."""
    nested = {name: value for name, value in thing.items() if isinstance(value, dict | list)}
    return notes.with_unread(text, nested, known)


def blocks_beyond(text: str, blocks: list[Json]) -> str:
    """What the blocks show that the text does not. For a typed message that is nothing."""
    said = set(WORD.findall(text))
    return lines(*(_read(block) for block in blocks if not (text and _repeats(block, said))))


def is_pasted(attachment: Json) -> bool:
    """A table is the one thing that a person types and Slack sends as an attachment."""
    is_shared = attachment.keys() & {"is_share", "from_url", "app_unfurl_url", "original_url"}
    return not is_shared and any("rows" in block for block in attachment.get("blocks", ()))


def read_attachment(item: Json) -> str:
    def field(name: str) -> str:
        return readable(item.get(name) or "")

    messages = (each["message"] for each in item.get("message_blocks", ()))
    shared = [block for message in messages for block in message.get("blocks", ())]
    body = lines(
        field("pretext"),
        notes.link(field("title"), item.get("title_link", "")),
        field("text"),
        *map(_field, item.get("fields", ())),
        blocks_beyond(field("text"), [*item.get("blocks", ()), *shared]),
        *map(read_attachment, item.get("attachments", ())),
    )
    author = field("author_name") or field("author_subname") or field("author_id")
    if item.get("is_share") or item.get("is_msg_unfurl"):
        author = notes.origin("Forwarded", author, float(item.get("ts", 0)))
    missing = dict.fromkeys(name for key, name in UNREAD.items() if item.get(key))
    rest = lines(_read(item.get("actions")), field("footer"), notes.unread(*missing))
    return with_unread(lines(author, body or field("fallback"), rest), item, IN_AN_ATTACHMENT)


def beyond_download(file: Json) -> str:
    """An email's download is only its body, and a file that is kept elsewhere has none."""
    if file.get("is_external"):
        return note("Link", notes.link(file.get("title") or "", file.get("url_private", "")))
    if file.get("mode") != "email":
        return ""
    people = (
        f"{role} {person.get('original') or person['address']}"
        for role in ("from", "to", "cc")
        for person in file.get(role, ())
    )
    enclosed = (note("Not read", each.get("filename")) for each in file.get("attachments", ()))
    date = file.get("headers", {}).get("date")
    return lines(note("Email", file.get("subject"), *people, date), *enclosed)


def _field(field: Json) -> str:
    parts = (field.get("title"), field.get("value"))
    return readable(": ".join(str(part) for part in parts if part not in (None, "")))


def _repeats(block: Json, said: set[str]) -> bool:
    words = (word for text in _typed(block) for word in WORD.findall(text))
    return block["type"] == "rich_text" and said.issuperset(words)


def _typed(element: Json) -> Iterator[str]:
    if element["type"] in ("text", "link", "user"):
        yield from (element.get(key, "") for key in ("text", "url", "user_id"))
    for each in element.get("elements", ()):
        yield from _typed(each)


def _read(thing: Any) -> str:
    if isinstance(thing, list):
        return lines(*map(_read, thing))
    return _block(thing) if isinstance(thing, dict) else readable(thing or "")


def _block(thing: Json) -> str:
    match kind := thing.get("type", ""):
        case "raw_text" | "raw_number":
            return str(thing.get("text", thing.get("value", "")))
        case "rich_text_section":
            return _inline(thing)
        case "rich_text_quote":
            return notes.quotation(_inline(thing))
        case "rich_text_preformatted":
            return notes.code(_inline(thing))
        case "rich_text_list":
            indent, is_ordered = "  " * min(thing.get("indent", 0), 8), thing["style"] == "ordered"
            items = enumerate(map(_read, thing["elements"]), 1 + thing.get("offset", 0))
            return lines(*(f"{indent}{f'{n}.' if is_ordered else '-'} {x}" for n, x in items))
        case "divider":
            return "---"
    if "rows" in thing:
        return lines(_read(thing.get("caption")), notes.table(map(_read, r) for r in thing["rows"]))
    return _parts(kind, thing)


def _parts(kind: str, thing: Json) -> str:
    words = lines(*(_read(thing.get(part)) for part in PARTS))
    words = notes.link(words, thing.get("url") or thing.get("title_url", ""))
    if chosen := _read([*map(thing.get, CHOSEN)]):
        words = lines(words, note("Chosen", *chosen.splitlines()))
    if kind in ("image", "video"):
        return lines(words, note("Not read", kind, thing.get("alt_text")))
    if not (words or thing.keys() & PARTS):  # As opposed to an empty cell.
        return notes.unread(kind)
    return with_unread(
        note("Button", words) if kind.endswith("button") else words, thing, IN_A_BLOCK
    )


def _inline(section: Json) -> str:
    return "".join(map(_element, section["elements"]))


def _element(element: Json) -> str:
    match kind := element["type"]:
        case "text":
            is_struck = element.get("style", {}).get("strike")
            return f"~{element['text']}~" if is_struck else str(element["text"])
        case "emoji":
            return f":{element['name']}:"
        case "broadcast":
            return f"@{element['range']}"
        case "date":
            return notes.moment(element["timestamp"])
        case _ if kind in MENTIONS:
            return f"{MENTIONS[kind]}{element[f'{kind}_id']}"
    words = notes.link(element.get("text") or element.get("value", ""), element.get("url", ""))
    return words or notes.unread(kind)
