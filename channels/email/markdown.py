"""The HTML of a mail that has no plain part, as Markdown."""

import re
from collections import Counter
from textwrap import indent

from bs4 import Tag
from markdownify import MarkdownConverter


class _Converter(MarkdownConverter):
    def __init__(self) -> None:
        super().__init__(
            strip=["img", "b", "strong"], escape_asterisks=False, escape_underscores=False
        )
        self._items = Counter[int]()

    def convert_li(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """The library would count all the items before each one."""
        if not (within := element.parent) or within.name != "ol":
            return str(super().convert_li(element, text, parent_tags))  # type: ignore[misc]
        start = str(within.get("start"))
        mark = f"{self._items[id(within)] + (int(start) if start.isdecimal() else 1)}. "
        self._items[id(within)] += 1
        return f"{mark}{indent(text, ' ' * len(mark)).strip()}\n" if text.strip() else "\n"


def from_html(html: str) -> str:
    text = _Converter().convert(re.sub(r"(?i)<title>[^<]*</title>", "", html))
    return "\n".join(line.rstrip() for line in text.split("\n"))
