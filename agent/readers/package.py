"""A zip of XML parts, as Office and OpenDocument files are."""

import posixpath
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree
from lxml.etree import _Element as Element

from agent.readers.reading import Reading, Refusal

__all__ = ["Element", "Link", "Package", "attribute", "name_of"]

MAX_UNPACKED = 200 << 20
_USUAL_PACKING = 20
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Link(NamedTuple):
    kind: str
    target: str
    """A part's path, or an address outside the file."""


class Package:
    def __init__(self, archive: ZipFile, size: int, reading: Reading) -> None:
        limit = max(MAX_UNPACKED, size * _USUAL_PACKING)
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise Refusal(f"it unpacks to over {limit >> 20} MiB. Split it")
        self.archive, self.reading = archive, reading
        self.links = cache(self._links)

    def __contains__(self, path: str) -> bool:
        return path in self.archive.NameToInfo

    def xml(self, path: str) -> Element:
        with self.archive.open(path) as part:
            return etree.parse(part, _PARSER).getroot()

    def each(self, path: str, *names: str) -> Iterator[Element]:
        """The elements of those names as they are parsed, so that each can be cleared when read."""
        tags = [f"{{*}}{name}" for name in names]
        with self.archive.open(path) as part:
            for _, element in etree.iterparse(part, tag=tags, resolve_entities=False):
                yield element

    def linked(self, path: str, *kinds: str) -> list[str]:
        links = self.links(path).values()
        return [link.target for link in links if link.kind in kinds and link.target in self]

    def picture(self, path: str, label: str) -> str:
        """Return the mark for its place."""
        if path not in self:
            return self.reading.unread("a picture that is kept outside the file")
        size = self.archive.getinfo(path).file_size
        return self.reading.embedded(path, self.archive.read, size, label)

    def _links(self, path: str) -> dict[str, Link]:
        folder, name = posixpath.split(path)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in self:
            return {}
        links = {}
        for link in self.xml(listing):
            target = link.get("Target", "")
            if link.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, unquote(target)))[1:]
            links[link.get("Id", "")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links


def name_of(element: Element) -> str:
    """Without its namespace, which differs between editions of a format."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """One that has a namespace comes first, as `r:id` does before `id`."""
    if element is None:
        return ""
    suffix = "}" + name
    return next((v for k, v in element.items() if k.endswith(suffix)), element.get(name, ""))
