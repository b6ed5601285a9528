"""Reads Markdown into spans."""

import re
from collections.abc import Iterator

from markdown_it.rules_block.table import escapedSplit
from markdown_it.token import Token

from channels.markup.spans import Mark, Marks, Span, marked, text_of
from channels.markup.syntax import MAX_NESTING, PARSER
from channels.markup.tables import lay_out

MAX_LINK = 700
STYLES = {"strong": Mark("bold"), "em": Mark("italic"), "s": Mark("strike")}
# Other schemes can mention people: tg://user on Telegram, !channel on Slack.
SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
LANGUAGE = re.compile(r"[\w+#.-]{0,20}", re.ASCII)


def parse(source: str, limit: int) -> list[Span]:
    """A link too long for a part of `limit` units becomes text, which can be cut."""
    tokens = PARSER.parse(source)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):
        return [Span(source)]  # The parser drops whatever lies deeper.
    return _Reader(source, min(MAX_LINK, limit // 2)).read(iter(tokens))


def parse_fences(source: str) -> list[Span]:
    """The source as it is, with only its code blocks marked."""
    lines, spans, done = source.split("\n"), [], 0
    for token in PARSER.parse(source):
        fenced = token.type == "fence" and not token.level and len(token.markup) < 10
        if fenced and token.map and LANGUAGE.fullmatch(token.info):
            spans.append(Span("\n".join([*lines[done : token.map[0]], ""])))
            spans += [Span(token.content[:-1], (Mark("pre", token.info, token.markup),))]
            spans.append(Span("\n"))
            done = token.map[1]
    return [*spans, Span("\n".join(lines[done:]))]


class _Reader:
    def __init__(self, source: str, max_link: int) -> None:
        self.lines = source.split("\n")
        self.max_link = max_link
        self.has_signs = any(line.lstrip().startswith("+ ") for line in self.lines)
        """Beside a "+", a "-" is a sign too: of a sum, a diff, or pros and cons."""
        self.spans: list[Span] = []
        self.quotes = 0
        self.items = 0
        self.gap = ""
        """What separates the next block from the last."""

    @property
    def marks(self) -> Marks:
        return (Mark("quote"),) if self.quotes else ()

    def read(self, tokens: Iterator[Token]) -> list[Span]:
        for token in tokens:
            match token.type:
                case "blockquote_open" | "blockquote_close":
                    self.quotes += token.nesting
                case "list_item_open":
                    is_kept = token.info or (self.has_signs and token.markup != "*")
                    bullet = token.info + token.markup if is_kept else "•"
                    self.add([Span(f"{'   ' * self.items}{bullet} ", self.marks)])
                    self.items += 1
                    self.gap = ""
                case "list_item_close":
                    self.items -= 1
                    self.gap = "\n"
                case "bullet_list_close" | "ordered_list_close" if not self.items:
                    self.gap = "\n\n"
                case "table_open":
                    self.add(self.table(tokens), own_line=True)
                case _:
                    self.leaf(token, tokens)
        return self.spans

    def leaf(self, token: Token, rest: Iterator[Token]) -> None:
        match token.type:
            case "heading_open":
                self.add(self.inline(next(rest), (*self.marks, Mark("bold"))))
            case "inline":
                self.add(self.inline(token, self.marks))
            case "hr":
                self.add([Span("———", self.marks)])
            case "fence" | "code_block":
                language, code = token.info.strip(), token.content.rstrip("\n")
                if not (code and LANGUAGE.fullmatch(language)):
                    language, code = "", f"{language}\n{code}".strip("\n")
                self.add([Span(code, (*self.marks, Mark("pre", language)))], own_line=True)

    def add(self, block: list[Span], own_line: bool = False) -> None:
        if self.spans:
            still_quoted = self.spans[-1].marks[:1] == self.marks
            self.spans.append(Span(self.gap or "\n" * own_line, self.marks if still_quoted else ()))
        self.spans += block
        self.gap = "\n" if self.items else "\n\n"

    def table(self, tokens: Iterator[Token]) -> list[Span]:
        rows: list[list[list[Span]]] = []
        written: list[str] = []
        while (token := next(tokens)).type != "table_close":
            if token.type == "tr_open" and token.map:
                rows.append([])
                written.append(self.lines[token.map[0]])
            elif token.type == "inline":
                rows[-1].append(self.inline(token, self.marks))
        if any(len(escapedSplit(line.strip().strip("|"))) > len(rows[0]) for line in written):
            # The parser drops the cells that have no heading.
            return [Span("\n".join(written), (*self.marks, Mark("pre")))]
        return lay_out(rows, self.marks)

    def inline(self, parent: Token, outer: Marks) -> list[Span]:
        tokens = [token for token in parent.children or () if token.type != "text" or token.content]
        spans: list[Span] = []
        opened: list[tuple[Token, Marks, int]] = []
        marks = outer
        for token in tokens:
            if token.nesting > 0:
                opened.append((token, marks, len(spans)))
                if token.tag in STYLES:
                    marks = marked(marks, STYLES[token.tag])
            elif token.nesting < 0:
                opener, marks, start = opened.pop()
                if token.tag == "a":
                    spans[start:] = self.link(spans[start:], str(opener.attrs["href"]), marks)
                    spans += _title(opener, marks)
            elif token.type == "image":
                spans += self.link([Span(token.content, marks)], str(token.attrs["src"]), marks)
                spans += _title(token, marks)
            elif token.type == "code_inline":
                spans.append(Span(token.content, marked(marks, Mark("code"))))
            else:
                spans.append(Span(token.content or "\n", marks))
        return spans

    def link(self, label: list[Span], url: str, marks: Marks) -> list[Span]:
        text = text_of(label).replace("\n", " ")
        if text.strip() in ("", url, url.removeprefix("mailto:")):
            return [Span(text.strip() or url, marks)]
        nested = any(mark.kind == "link" for span in label for mark in span.marks)
        if SAFE_LINK.match(url) and len(url) + 4 * url.count("&") <= self.max_link and not nested:
            return [Span(text, marked(marks, Mark("link", url)))]
        return [*label, Span(f" ({url})" if url else "", marks)]


def _title(link: Token, marks: Marks) -> list[Span]:
    return [Span(f' "{link.attrs["title"]}"', marks)] if link.attrs.get("title") else []
