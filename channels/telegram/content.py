"""What one Telegram message holds, as words and files."""

from collections import defaultdict
from collections.abc import Container
from typing import Any, Literal

from telegram import User

from channels import notes
from channels.messages import Attachment
from channels.notes import lines, note
from channels.payloads import Json

MEDIA: dict[str, tuple[Literal["image", "audio", "video", "document"], str]] = {
    "photo": ("image", "image/jpeg"),
    "voice": ("audio", "audio/ogg"),
    "voice_note": ("audio", "audio/ogg"),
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
    "contact": ("first_name", "last_name", "phone_number", "vcard"),
    "dice": ("emoji", "value"),
    "poll": ("question", "description", "explanation"),
    "checklist": ("title",),
    "game": ("title", "description", "text"),
    "invoice": ("title", "description"),
    "giveaway": ("prize_description",),
    "giveaway_winners": ("prize_description",),
    "link": ("url",),
    "story": (),
    "paid_media": (),
}
WITHHELD = ("story", "paid_media")
"""Telegram gives a bot no file for these."""
READ = {*MEDIA, *DESCRIBED, "live_photo", "rich_message", "reply_markup", "link_preview_options"}
READ |= {"text", "entities", "caption", "caption_entities", "forward_origin"}
READ |= {"reply_to_message", "external_reply", "quote", "reply_to_story", "origin"}
ENVELOPE = {"chat", "from", "sender_chat", "sender_tag", "sender_business_bot", "via_bot"}
ENVELOPE |= {"author_signature", "direct_messages_topic", "receiver_user"}
ENVELOPE |= {"guest_bot_caller_user", "guest_bot_caller_chat"}
# Older spellings of `forward_origin`, which Telegram still sends.
ENVELOPE |= {"forward_from", "forward_from_chat", "forward_sender_name", "forward_signature"}
KNOWN = READ | ENVELOPE
AROUND = {"strikethrough": "~~{}~~", "superscript": "^({})", "subscript": "_({})", "code": "`{}`"}
ENCLOSED = {"strikethrough": ("~~", "~~")}
ENCLOSED |= dict.fromkeys(["blockquote", "expandable_blockquote"], ("[Quote: ", "]"))
"""The styles of typed text that change what it means."""


class Content:
    def __init__(self, message: Json, me: User, commands: Container[str] = ()) -> None:
        self._me, self._handle, self._commands = me, f"@{me.username}".lower(), commands
        self.calls_me = False
        self.files: list[Attachment] = []
        forward = message.get("forward_origin")
        text = lines(
            origin("Forwarded", forward) if forward else "",
            self._things(message),
            self._typed(
                message.get("text") or message.get("caption", ""),
                message.get("entities") or message.get("caption_entities", []),
            ),
            self._blocks(message.get("rich_message", {})).strip(),
            _buttons(message),
        )
        if (shown := message.get("link_preview_options", {}).get("url", "")) not in text:
            text = lines(text, note("Link", shown))
        self.text = notes.with_unread(text, message, KNOWN)
        """Without the bot's name."""

    def _field(self, thing: Json, name: str) -> object:
        entities = thing.get(f"{name}_entities")
        return self._typed(thing[name], entities) if entities else thing.get(name)

    def _typed(self, text: str, entities: list[Json]) -> str:
        units = text.encode("utf-16-le")
        added, cut = defaultdict[int, str](str), dict[int, int]()
        for entity in entities:
            start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
            word, kind = units[start:end].decode("utf-16-le", "replace").lower(), entity["type"]
            if self._names_me(entity, word):
                cut[start], self.calls_me = end, True
            elif kind == "bot_command" and word.endswith(self._handle):
                cut[end - 2 * len(self._handle)], self.calls_me = end, True
            elif kind == "bot_command" and start == 0 and word[1:] in self._commands:
                self.calls_me = True
            elif kind in ENCLOSED:
                opener, closer = ENCLOSED[kind]
                added[start] += opener
                added[end] = closer + added[end]
            else:
                added[end] = _hidden(entity) + added[end]
        pieces, done = [], 0
        for at in sorted({*added, *cut, len(units)}):
            pieces += [units[done:at].decode("utf-16-le", "replace"), added[at]]
            done = max(done, cut.get(at, at))
        return "".join(pieces).strip()

    def _names_me(self, entity: Json, word: str) -> bool:
        by_name = (entity.get("type"), word.lower()) == ("mention", self._handle)
        return by_name or entity.get("user", {}).get("id") == self._me.id

    def _things(self, holder: Json) -> str:
        """Take the file of a message, a block or a poll's option, and describe the rest."""
        self.files += _file(holder.get("live_photo", {}) | holder)
        self.files += [Attachment(kind="document", ref="", name=k) for k in WITHHELD if k in holder]
        told = [notes.unread("the motion of a live photo") if "live_photo" in holder else ""]
        if (track := holder.get("audio", {})).get("title"):
            told.append(note("Audio", track["title"], track.get("performer")))
        for kind, fields in DESCRIBED.items():
            if thing := holder.get(kind):
                facts = (self._field(thing, field) for field in fields)
                told.append(note(kind.replace("_", " ").capitalize(), *facts))
                told += self._details(kind, thing)
        return lines(*told)

    def _details(self, kind: str, thing: Json) -> list[str]:
        match kind:
            case "poll":
                media = [self._things(thing.get(k, {})) for k in ("media", "explanation_media")]
                right, options = thing.get("correct_option_ids", ()), thing.get("options", ())
                return media + [self._option(each, n in right) for n, each in enumerate(options)]
            case "checklist":
                return [
                    f"- {_box(any(key.startswith('complet') and task[key] for key in task))}"
                    f"{self._field(task, 'text')}"
                    for task in thing.get("tasks", ())
                ]
            case "location" if "live_period" in thing:
                return [notes.unread("where this live location moves")]
            case "invoice" if "total_amount" in thing:
                return [f"{thing['total_amount']} of the smallest unit of {thing['currency']}"]
            case "game" | "giveaway" | "giveaway_winners":
                return [notes.unread(f"the rest of the {kind}")]
        return []

    def _option(self, option: Json, is_right: bool) -> str:
        score = f"votes: {option.get('voter_count', 0)}" + ", the right answer" * is_right
        return lines(f"- {option['text']} ({score})", self._things(option.get("media", {})))

    def _blocks(self, holder: Json) -> str:
        return lines(*map(self._block, holder.get("blocks", ())))

    def _block(self, block: Json) -> str:
        text = lines(
            self._rich([block.get("summary"), block.get("text"), block.get("expression")]),
            self._blocks(block),
            self._things(block),
        )
        match kind := block["type"]:
            case "heading":
                text = f"{'#' * min(block.get('size', 1), 6)} {text}"
            case "pre":
                text = notes.code(text, block.get("language", ""))
            case "blockquote" | "expandable_blockquote" | "pullquote":
                text = notes.quotation(text)
            case "list":
                text = lines(*map(self._item, block["items"]))
            case "table":
                text = notes.table(self._grid(block["cells"]))
            case "buttons":
                text = note("Buttons", *map(self._rich, block["buttons"]))
            case "divider":
                text = "---"
            case _ if not (text or kind == "anchor" or block.keys() & {*MEDIA, "text", "blocks"}):
                text = notes.unread(kind)
        return lines(text, self._rich(block.get("caption")), self._rich(block.get("credit")))

    def _item(self, item: Json) -> str:
        box = _box(item.get("is_checked", False)) if item.get("has_checkbox") else ""
        return f"{item.get('label') or '-'} {box}{self._blocks(item)}".replace("\n", "\n  ")

    def _grid(self, rows: list[list[Json]]) -> list[list[str]]:
        """A merged cell leaves blanks, so that the others stay under their headings."""
        grid, covered_until = list[list[str]](), dict[int, int]()
        for number, row in enumerate(rows):
            grid.append(cells := list[str]())
            for cell in row:
                while covered_until.get(len(cells), 0) > number:
                    cells.append("")
                for column in range(min(cell.get("colspan", 1), 20)):  # Telegram's widest table.
                    covered_until[len(cells)] = number + cell.get("rowspan", 1)
                    cells.append("" if column else self._rich(cell.get("text")))
        return grid

    def _rich(self, text: Any) -> str:
        if isinstance(text, list):
            return "".join(map(self._rich, text))
        if not isinstance(text, dict):
            return str(text or "")
        inner = self._rich([*map(text.get, ("text", "button", "alternative_text", "expression"))])
        if self._names_me(text, inner):
            self.calls_me = True
            return ""
        if not (inner or "text" in text) and (kind := text.get("type", "anchor")) != "anchor":
            return notes.unread(kind)
        inner = AROUND.get(text.get("type", ""), "{}").format(inner) + _hidden(text, inner)
        return lines(inner, self._rich(text.get("credit")))


def origin(verb: str, source: Json) -> str:
    who = source.get("sender_user") or source.get("sender_chat") or source.get("chat") or {}
    author = name_of(who) or source.get("sender_user_name", "")
    signature = f" ({source['author_signature']})" if "author_signature" in source else ""
    return notes.origin(verb, author + signature, source.get("date"))


def name_of(who: Json) -> str:
    return who.get("title") or f"{who.get('first_name', '')} {who.get('last_name', '')}".strip()


def _hidden(entity: Json, shown: str = "") -> str:
    """What a link or a date stands for, where its words do not say."""
    target = entity.get("url") or entity.get("email_address") or entity.get("phone_number")
    if "unix_time" in entity:
        target = notes.moment(entity["unix_time"])
    return f" ({target})" if target and target != shown else ""


def _box(is_ticked: bool) -> str:
    return "[x] " if is_ticked else "[ ] "


def _buttons(message: Json) -> str:
    rows = message.get("reply_markup", {}).get("inline_keyboard", ())
    labels = [key["text"] + _hidden(key) for row in rows for key in row]
    return note("Buttons", *labels) if labels else ""


def _file(holder: Json) -> list[Attachment]:
    """One at most: an animation comes as a document too."""
    for field, (kind, usual_mime) in MEDIA.items():
        if file := holder.get(field):
            file = max(file, key=lambda size: size["width"]) if field == "photo" else file
            mime, name = file.get("mime_type", usual_mime), file.get("file_name", "")
            kind = "image" if mime.startswith("image/") else kind
            size = file.get("file_size")
            return [Attachment(kind=kind, ref=file["file_id"], name=name, mime=mime, size=size)]
    return []
