"""A web page as Markdown. It comes as UTF-8."""

from collections import Counter
from textwrap import indent

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from agent.readers.reading import Reading, styled


class _Converter(MarkdownConverter):
    def __init__(self) -> None:
        super().__init__(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
        self._items = Counter[int]()

    def convert_sup(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return styled(text, rise=1)

    def convert_sub(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return styled(text, rise=-1)

    def convert_li(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        """The library would count all the items before each one."""
        if not (within := element.parent) or within.name != "ol":
            return str(super().convert_li(element, text, parent_tags))  # type: ignore[misc]
        start = str(within.get("start"))
        mark = f"{self._items[id(within)] + (int(start) if start.isdecimal() else 1)}. "
        self._items[id(within)] += 1
        return f"{mark}{indent(text, ' ' * len(mark)).strip()}\n" if text.strip() else "\n"


def read(data: bytes, reading: Reading) -> None:
    page = BeautifulSoup(data, "lxml", from_encoding="utf-8")
    for unseen in page(["script", "style", "template", "svg"]):
        _show_as(unseen, "")
    if page.title:
        page.title.name = "p"
    for picture in page("img"):
        _show_as(picture, f"[picture: {picture['alt']}]" if picture.get("alt") else "")
    for field in page("input"):
        if (kind := field.get("type")) in ("checkbox", "radio"):
            _show_as(field, "☒" if field.has_attr("checked") else "☐")
        elif kind not in ("hidden", "password"):
            _show_as(field, str(field.get("value", "")))
    reading.text(_Converter().convert_soup(page))


def _show_as(element: Tag, text: str) -> None:
    """In place, since taking an element out searches all the siblings before it."""
    element.name, element.string = "span", text
