"""A message's words. Only its HTML copy has the links, code, tables, quotes and forwards."""

import re
from dataclasses import dataclass, field
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from channels.notes import link, unread

SCHEMA = "http://schema.skype.com/"


@dataclass
class Content:
    text: str
    """With each mention as "<at>Name</at>"."""
    forwards: list[str] = field(default_factory=list)
    quotes: list[str] = field(default_factory=list)
    quoted_ids: list[str] = field(default_factory=list)
    """Of the quotes' authors."""


class _Words(MarkdownConverter):
    def convert_a(self, el: Tag, text: str, parent_tags: Any) -> str:
        return link(text, str(el.get("href", "")))

    def convert_br(self, el: Tag, text: str, parent_tags: Any) -> str:
        return " " if "_inline" in parent_tags else "\n"

    def convert_p(self, el: Tag, text: str, parent_tags: Any) -> str:
        """Teams makes one of each line."""
        return f" {text} " if "_inline" in parent_tags else f"\n{text}\n"

    def convert_span(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"<at>{text}</at>" if el.get("itemtype") == f"{SCHEMA}Mention" else text

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        kind, label = el.get("itemtype"), str(el.get("alt", ""))
        if kind == f"{SCHEMA}AMSImage":  # It is among the attachments too.
            return ""
        return label if kind == f"{SCHEMA}Emoji" else unread(f"picture {label}".strip())

    def convert_emoji(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"{el.get('alt', '')}{text}"

    def convert_attachment(self, el: Tag, text: str, parent_tags: Any) -> str:
        return unread("attachment") + text


_WORDS = _Words(escape_asterisks=False, escape_underscores=False, table_infer_header=True)


def read_text(text: str) -> Content:
    return Content(_tidy(re.sub(r"<quoted [^<>]*>", "", text).replace("&nbsp;", " ")))


def read_html(html: str) -> Content:
    """It blocks."""
    page, content = BeautifulSoup(html, "lxml"), Content("")
    try:
        for block in page.find_all("blockquote", itemtype=f"{SCHEMA}Forward"):
            if page in block.parents:  # One inside another has left with that.
                content.forwards.append(_words(block.extract()))
        for block in page.find_all("blockquote", itemtype=f"{SCHEMA}Reply"):
            content.quoted_ids += [str(by.get("itemid")) for by in block.select("[itemprop=mri]")]
            content.quotes.append(_words(block.extract()))
        content.text = _words(page)
    except RecursionError:
        return Content(unread("a message that is nested too deeply"))
    return content


def _words(block: Tag) -> str:
    block.name = "div"
    return _tidy(_WORDS.convert_soup(block))


def _tidy(text: str) -> str:
    return text.replace("\xa0", " ").replace("\r\n", "\n").strip()
