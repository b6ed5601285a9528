"""Cuts a reply into parts that each fit a platform and are valid alone."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from channels.markup.internals import visible
from channels.markup.render import DIALECTS, Dialect
from channels.markup.spans import Span, text_of
from channels.messages import Button, Part, Reply
from channels.protocol import Capabilities, Markup

BREAKS = (("\n\n",), ("\n",), (". ", "! ", "? ", "。"), (" ",))
BLANK_LINES = re.compile(r"\s*\n|\s*\Z")
SCHEME = re.compile("https?://", re.IGNORECASE)
JOINER = "\u200d"


def units(text: str) -> int:
    """The length in UTF-16 units, which is never less than a platform's own count."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def spell_out(buttons: Sequence[Button], prefix: str) -> str:
    """What to type in place of pressing each button."""
    return "\n".join(f"{b.label}: {re.sub('^/', prefix, b.command)}" for b in buttons)


def split(reply: Reply, capabilities: Capabilities) -> list[Part]:
    """The text's parts, then one for each file. A reply with nothing to show has none."""
    limit, markup = capabilities.max_reply_chars, capabilities.markup
    buttons = reply.buttons if len(reply.buttons) <= capabilities.max_buttons else ()
    spelt = spell_out(reply.buttons, capabilities.command_prefix)
    if buttons:
        # Leave room for an adapter to spell them out, should the platform refuse them.
        limit -= min(units(spelt) + 2, limit // 2)

    spans = _read(reply, markup, limit)
    if spelt and not (buttons and text_of(spans).strip()):
        spans.append(Span(f"\n\n{spelt}"))
    fallback = DIALECTS["markdown" if markup == "markdown" else "plain"]
    shown = _without_schemes if reply.outside and capabilities.opens_links else str
    parts = [
        Part(text=shown(text), plain=shown(plain), formatted=not reply.verbatim)
        for text, plain in _Document(spans).cut(DIALECTS[markup], fallback, limit)
    ]
    if buttons:
        parts[-1] = parts[-1].model_copy(update={"buttons": buttons})
    parts += [Part(file=file) for file in reply.files]
    if parts and (reply.reply_to or reply.replaces):
        links = {"reply_to": reply.reply_to, "replaces": reply.replaces}
        parts[0] = parts[0].model_copy(update=links)
    return parts


def _without_schemes(text: str) -> str:
    """An address is then still a link, but nobody fetches it until it is tapped."""
    while SCHEME.search(text):  # What stood on both sides of one may make another.
        text = SCHEME.sub("", text)
    return text


def _read(reply: Reply, markup: Markup, limit: int) -> list[Span]:
    if reply.verbatim:
        return [Span(reply.text)]
    from channels.markup.parse import parse, parse_fences  # Keeps the parser out of start-up.

    source = visible(reply.text).replace("\r\n", "\n").replace("\r", "\n")
    if markup != "markdown":
        return parse(source, limit)
    return [Span(source)] if units(source) <= limit else parse_fences(source)


class _Document:
    def __init__(self, spans: list[Span]) -> None:
        self.spans = [span for span in spans if span.text]
        self.text = text_of(self.spans)
        self.starts = [0, *accumulate(len(span.text) for span in self.spans)]

    def cut(self, dialect: Dialect, fallback: Dialect, limit: int) -> Iterator[tuple[str, str]]:
        start, reach = 0, limit
        while start < len(self.text):
            if blank := BLANK_LINES.match(self.text, start, start + limit):
                start = blank.end()
            end = self.break_before(start, start + reach)
            spans = self.slice(start, start + len(self.text[start:end].rstrip()))
            text, plain = dialect.render(spans), fallback.render(spans)
            size = max(units(text), units(plain))
            if size <= limit:
                if spans:
                    yield text, plain
                start, reach = end, limit
            elif end - start > 1:
                reach = max(1, (end - start) * limit // size)
            else:  # The limit has no room for this character's markup.
                yield dialect.escape(self.text[start]), self.text[start]
                start, reach = end, limit

    def break_before(self, start: int, end: int) -> int:
        """The most natural place to end a part, in the second half of its room."""
        if end >= len(self.text):
            return len(self.text)
        half = (start + end + 1) // 2
        block = bisect_right(self.starts, end) - 1
        if self.starts[block] > half and any(
            mark.kind in ("pre", "code", "link") for mark in self.spans[block].marks
        ):
            return self.starts[block]
        for separators in BREAKS:
            found, separator = max((self.text.rfind(s, half, end), s) for s in separators)
            if found >= 0:
                return found + len(separator)
        return next((at for at in range(end, half, -1) if not self.is_joined(at)), end)

    def is_joined(self, at: int) -> bool:
        """Whether a cut here would part an accent from its letter, or break up an emoji."""
        modifies = unicodedata.category(self.text[at]) in ("Mn", "Mc", "Me", "Sk")
        return modifies or JOINER in self.text[at - 1 : at + 1]

    def slice(self, start: int, end: int) -> list[Span]:
        if start >= end:
            return []
        first, last = bisect_right(self.starts, start) - 1, bisect_left(self.starts, end)
        return [
            Span(span.text[max(start - offset, 0) : end - offset], span.marks)
            for span, offset in zip(self.spans[first:last], self.starts[first:last], strict=True)
        ]
