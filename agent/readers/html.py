"""A web page as Markdown. It comes as UTF-8."""

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from agent.readers.reading import Reading, styled


class _Converter(MarkdownConverter):
    def convert_sup(self, element: object, text: str, parent_tags: object) -> str:
        return styled(text, rise=1)

    def convert_sub(self, element: object, text: str, parent_tags: object) -> str:
        return styled(text, rise=-1)


def read(data: bytes, reading: Reading) -> None:
    page = BeautifulSoup(data, "lxml", from_encoding="utf-8")
    for unseen in page(["script", "style", "template", "svg"]):
        unseen.decompose()
    if page.title:
        page.title.name = "p"
    for picture in page("img"):
        picture.replace_with(f"[picture: {picture['alt']}]" if picture.get("alt") else "")
    for field in page("input"):
        if (kind := field.get("type")) in ("checkbox", "radio"):
            field.replace_with("☒" if field.has_attr("checked") else "☐")
        elif kind not in ("hidden", "password"):
            field.replace_with(str(field.get("value", "")))
    converter = _Converter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    reading.text(converter.convert_soup(page))
