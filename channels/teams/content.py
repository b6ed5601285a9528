"""A message's words. Only its HTML copy has the links, code, tables, quotes and forwards."""

import asyncio
import re
from dataclasses import dataclass, field
from html import unescape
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
    attachments: int = 0
    """How many it refers to. In a room, Teams keeps files from the bot."""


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


_WORDS = _Words(escape_asterisks=False, escape_underscores=False, table_infer_header=True)


def read_text(text: str) -> Content:
    return Content(_tidy(re.sub(r"<quoted [^<>]*>", "", text).replace("&nbsp;", " ")))


async def read_html(html: str) -> Content:
    if line := re.fullmatch(r"<p>([^<]*)</p>", html):  # As most are. A parser would double the CPU.
        return Content(_tidy(unescape(line[1])))
    return await asyncio.to_thread(_parse, html)


def _parse(html: str) -> Content:
    page, content = BeautifulSoup(html, "lxml"), Content("")
    content.attachments = len(page.find_all("attachment"))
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
