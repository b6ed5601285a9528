"""Writes spans in each platform's markup."""

import html
import re
import unicodedata
from itertools import groupby
from typing import ClassVar

from channels.markup.spans import Mark, Span, text_of
from channels.protocol import Markup

# Slack, WhatsApp and Zoom have no escape for their markers. An invisible character that is
# neither a space nor punctuation keeps one from opening.
GUARD = "\u2060"
MARKERS = {"bold": "*", "italic": "_", "strike": "~"}
# An address comes first, to be stepped over: a guard inside it would break the link.
ADDRESS = r"https?://\S+|(?<=\w)\.[a-z]{2,}+/\S+"
WOULD_OPEN = re.compile(rf"{ADDRESS}|(?<!\w)([*_~`])(?=(?!\s)(?:(?!\1).)*+(?<=\S)\1)")


class Dialect:
    """Plain text, and the base of the others."""

    def render(self, spans: list[Span], depth: int = 0) -> str:
        runs = [(key, list(run)) for key, run in groupby(spans, lambda s: s.marks[depth:][:1])]
        written = []
        for index, (marks, run) in enumerate(runs):
            if not marks:
                written.append(self.escape(text_of(run)))
                continue
            before = runs[index - 1][1][-1].text[-1] if index else ""
            after = runs[index + 1][1][0].text[0] if index + 1 < len(runs) else ""
            if marks[0].kind in ("code", "pre", "link"):
                text = self.enclose(marks[0], text_of(run))
            else:
                in_word = any(each.isalnum() and not _is_wide(each) for each in before + after)
                text = self.style(marks[0], self.render(run, depth + 1), in_word)
            left, right = (" " * self.needs_space(marks[0], each) for each in (before, after))
            written.append(left + text + right)
        return "".join(written)

    def needs_space(self, mark: Mark, neighbour: str) -> bool:
        return False

    def escape(self, text: str) -> str:
        return text

    def enclose(self, mark: Mark, text: str) -> str:
        """Write code or a link, which hold no further markup."""
        return self.escape(f"{text} ({mark.detail})" if mark.kind == "link" else text)

    def style(self, mark: Mark, inner: str, in_word: bool) -> str:
        if mark.kind == "quote":
            return "\n".join(f"> {line}" for line in inner.split("\n"))
        return inner


class Markdown(Dialect):
    def enclose(self, mark: Mark, text: str) -> str:
        return f"{mark.fence}{mark.detail}\n{text}\n{mark.fence}"


class Html(Dialect):
    def escape(self, text: str) -> str:
        return html.escape(text, quote=False)

    def enclose(self, mark: Mark, text: str) -> str:
        text = self.escape(text)
        if mark.kind == "link":
            return f'<a href="{self.escape(mark.detail)}">{text}</a>'
        if mark.kind == "code":
            return f"<code>{text}</code>"
        if mark.detail:
            return f'<pre><code class="language-{mark.detail}">{text}</code></pre>'
        return f"<pre>{text}</pre>"

    def style(self, mark: Mark, inner: str, in_word: bool) -> str:
        tag = {"bold": "b", "italic": "i", "strike": "s", "quote": "blockquote"}[mark.kind]
        return f"<{tag}>{inner}</{tag}>"


class Markers(Dialect):
    """WhatsApp's markup. Its markers count only between words, and within one line."""

    def disarm(self, text: str) -> str:
        """Stop the platform from reading mentions and links, which it does even in code."""
        return text

    def needs_space(self, mark: Mark, neighbour: str) -> bool:
        """Chinese, Japanese and Korean have no gap between words for a marker to stand in."""
        return mark.kind in MARKERS and neighbour.isalnum() and _is_wide(neighbour)

    def escape(self, text: str) -> str:
        guarded = WOULD_OPEN.sub(lambda m: GUARD + m[0] + GUARD if m[1] else m[0], text)
        return self.disarm(guarded)

    def enclose(self, mark: Mark, text: str) -> str:
        if mark.kind == "pre":
            return "```\n" + self.disarm(_without_fences(text)) + "\n```"
        if mark.kind == "link":
            return self.link(text, mark.detail)
        return self.escape(text) if "`" in text else _hug("`", self.disarm(text))

    def link(self, label: str, url: str) -> str:
        return f"{self.escape(label)} ({url})"

    def style(self, mark: Mark, inner: str, in_word: bool) -> str:
        if mark.kind == "quote":
            # A quoted line would put its ">" inside the code block.
            return inner if "```\n" in inner else super().style(mark, inner, in_word)
        marker = MARKERS[mark.kind]
        return inner if in_word else "\n".join(_hug(marker, line) for line in inner.split("\n"))


class Mrkdwn(Markers):
    def needs_space(self, mark: Mark, neighbour: str) -> bool:
        """Slack shows a marker that touches wide punctuation too, and a backtick."""
        return mark.kind in (*MARKERS, "code") and _is_wide(neighbour)

    def disarm(self, text: str) -> str:
        return html.escape(text, quote=False)

    def link(self, label: str, url: str) -> str:
        return f"<{self.disarm(url)}|{self.disarm(label)}>"


class Zoom(Markers):
    def disarm(self, text: str) -> str:
        return re.sub(r"<(?=[!@#]|\w+:|$)", f"<{GUARD}", text)


class Discord(Dialect):
    """Markdown with no tables. An address in angle brackets is a link that gets no preview."""

    MARKERS: ClassVar = {"bold": "**", "italic": "*", "strike": "~~"}
    SPECIAL = re.compile(
        r"(https?://(?:[^\s<>()]|\([^\s<>()]*\))+(?<![.,:;!?\"']))"
        r"|[\\*`]|(?<![^\W_])_|_(?![^\W_])|(?<=\|)\||\|(?=\|)|(?<=~)~|~(?=~)"
        r"|\](?=\()|<(?=[@#/:]|\w+:)|^(?:>|#(?=#* )|-(?=#? ))",
        re.MULTILINE,
    )

    def escape(self, text: str) -> str:
        return self.SPECIAL.sub(lambda m: f"<{m[1]}>" if m[1] else f"\\{m[0]}", text)

    def enclose(self, mark: Mark, text: str) -> str:
        if mark.kind == "pre":
            return f"```{mark.detail}\n{_without_fences(text)}\n```"
        if mark.kind == "code":
            return self.escape(text) if "`" in text else _hug("`", text)
        if re.search(r"://|[][]", text) or not mark.detail.startswith("http"):
            return f"{self.escape(text)} ({self.escape(mark.detail)})"  # Discord would not mask it.
        return f"[{self.escape(text)}](<{mark.detail}>)"

    def style(self, mark: Mark, inner: str, in_word: bool) -> str:
        if mark.kind == "quote":
            return super().style(mark, inner, in_word)
        return "\n".join(_hug(self.MARKERS[mark.kind], line) for line in inner.split("\n"))


def _without_fences(code: str) -> str:
    return re.sub("(?<=``)(?=`)", GUARD, code)


def _is_wide(character: str) -> bool:
    """Emoji are wide too, but do not keep a marker from counting."""
    is_wide = character and unicodedata.east_asian_width(character) in "WF"
    return bool(is_wide) and unicodedata.category(character)[0] in "LNP"


def _hug(marker: str, line: str) -> str:
    words = line.strip()
    return line.replace(words, marker + words + marker, 1) if words else line


DIALECTS: dict[Markup, Dialect] = {
    "plain": Dialect(),
    "markdown": Markdown(),
    "html": Html(),
    "whatsapp": Markers(),
    "mrkdwn": Mrkdwn(),
    "zoom": Zoom(),
    "discord": Discord(),
}


def inert(text: str, markup: Markup) -> str:
    """The text, written so that the platform reads no markup and no mention in it."""
    return DIALECTS[markup].escape(text)
