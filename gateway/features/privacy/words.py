"""Finds words in texts and in files, for `/forget WORDS`."""

import asyncio
import html
import os
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from agent.documents import Assets, DocumentError, Processors
from agent.documents.processors import MAX_BYTES
from agent.messages import Message, ToolCall
from agent.sessions.erasure import texts_of
from agent.tools.versions import MOUNT
from agent.trees import Node, walk
from gateway.core.personal_data import HasWords

_PIECE_BYTES = 1 << 20
_OVERLAP = 4096
_MARKED_UP = ("application/pdf", "text/html")
"""These may be plain text, and yet spell a word in pieces or in a code."""
_LARGEST_SPARSE = 16 << 20
"""A file with holes can be far longer than its quota."""


class FileWithWords(NamedTuple):
    name: str
    """As its owner would find it."""
    inode: tuple[int, int]


@dataclass
class FileSearch:
    roots: Mapping[Path, str]
    """Each folder, and what the names of its files begin with."""
    found: list[FileWithWords] = field(default_factory=list)
    unread: list[FileWithWords] = field(default_factory=list)
    """Pictures, archives and the like, which may or may not have the words."""

    async def run(self, has: HasWords, processors: Processors) -> None:
        with closing(self._documents(has, processors)) as documents:
            while document := await asyncio.to_thread(next, documents, None):
                file, data = document
                try:
                    content = await processors.read(data, name=file.name)
                except DocumentError:
                    self.unread.append(file)
                else:
                    texts = [section.text for section in content.sections]
                    if await asyncio.to_thread(any, map(has, texts)):
                        self.found.append(file)
                    elif not texts:
                        self.unread.append(file)

    def add(self, names: Collection[str]) -> None:
        """These too, with their earlier versions, and the sent copy of each. It blocks."""
        found, labels = {*self.found}, {name.replace("/", "_") for name in names}

        def is_meant(name: str) -> bool:
            return name in names or (
                name.startswith(f"{MOUNT}/") and name.partition("_")[2] in labels
            )

        going = (node for file, node in self._plain_files() if file in found or is_meant(file.name))
        digests = {*map(_digest, going)}
        sizes = {size for size, _ in digests}
        for file, node in self._plain_files():
            is_a_copy = file.name.startswith("sent/") and node.status.st_size in sizes
            if is_meant(file.name) or (is_a_copy and _digest(node) in digests):
                self.found.append(file)

    def _plain_files(self) -> Iterator[tuple[FileWithWords, Node]]:
        return ((file, node) for file, node in files_in(self.roots) if node.is_file)

    def remove(self, has: HasWords) -> None:
        """Under every name that each file has. It blocks."""
        inodes = {file.inode for file in self.found}
        for root in self.roots:
            for node in walk(root, folders_last=True):
                if not node.is_folder and _inode(node) in inodes:
                    node.remove()
                elif node.is_folder and _is_named(has, node.name):
                    with suppress(OSError):  # Something has been put there since.
                        node.remove()

    def _documents(
        self, has: HasWords, processors: Processors
    ) -> Generator[tuple[FileWithWords, bytes], None, None]:
        """Judge each file of plain text, and yield those that need a reader."""
        for file, node in files_in(self.roots):
            if _is_named(has, "/".join([*node.trail, node.name])):
                self.found.append(file)
            elif node.status.st_size > max(node.status.st_blocks * 512 * 16, _LARGEST_SPARSE):
                self.unread.append(file)
            elif node.is_file:
                with suppress(FileNotFoundError), os.fdopen(node.open(), "rb") as source:
                    kind = processors.type_of(file.name) or ""
                    if verdict := _has_as_text(source, has):
                        self.found.append(file)
                    elif verdict is None and kind.startswith("image/"):
                        self.unread.append(file)
                    elif verdict is None or kind in _MARKED_UP:
                        source.seek(0)
                        yield file, source.read(MAX_BYTES + 1)


def files_in(roots: Mapping[Path, str]) -> Iterator[tuple[FileWithWords, Node]]:
    for root, prefix in roots.items():
        for node in (node for node in walk(root) if not node.is_folder):
            name = str(PurePosixPath(prefix, *node.trail, node.name))
            yield FileWithWords(name, _inode(node)), node


async def attached_with(
    has: HasWords, assets: Assets, tenant: str, session: str, messages: Iterable[Message]
) -> set[str]:
    """The ids of the messages' attachments that have the words."""
    found = set()
    names = {media.asset: media.name for each in messages for media in each.media if media.asset}
    for asset, name in names.items():
        texts = []
        with suppress(DocumentError):
            content = await assets.content(tenant, session, asset)
            texts = [section.text for section in content.sections]
        if _is_named(has, name) or await asyncio.to_thread(any, map(has, texts)):
            found.add(asset)
    return found


def _digest(node: Node) -> tuple[int, bytes]:
    with suppress(FileNotFoundError), os.fdopen(node.open(), "rb") as source:
        return node.status.st_size, sha256(source.read(MAX_BYTES)).digest()
    return 0, b""


def _inode(node: Node) -> tuple[int, int]:
    return node.status.st_dev, node.status.st_ino


def _is_named(has: HasWords, name: str) -> bool:
    return has(name) or has(name.replace("-", " "))


def _unescaped(text: str) -> str:
    """Of JSON's escapes, as a call's arguments are, and of HTML's."""
    call = Message(role="assistant", tool_calls=(ToolCall(id="", name="", arguments=text),))
    return html.unescape(texts_of(call)[-1])


def _has_as_text(source: BinaryIO, has: HasWords) -> bool | None:
    """None if they are not in plain sight, and the file is not plain text."""
    is_text, tail = True, ""
    while piece := source.read(_PIECE_BYTES) + source.readline(_OVERLAP):
        text = tail + piece.decode(errors="replace")
        is_text &= "\0" not in text and "\ufffd" not in text[len(tail) + 3 : -3]
        if has(text := text.replace("\0", "")) or has(_unescaped(text)):
            return True
        tail = re.sub(r"^\w+", "", text[-_OVERLAP:])
    return False if is_text else None
