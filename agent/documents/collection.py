"""A folder of documents, mirrored in the search index. The folder is the truth."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent.documents.content import UNREADABLE, Content, DocumentError, Section
from agent.documents.processors import MAX_BYTES, MAX_CHARS, Processors
from agent.quota import current_quota
from agent.readers.reading import listed, too_long
from agent.search import IndexEntry, SearchIndex
from agent.search.entries import storable
from agent.sessions.storage import locked, replace_file, segment

Progress = Callable[[str, int, int], None]
"""Takes the file that is about to be read, its number, and how many need reading."""

BATCH = 2_000
EDITION = 2
"""Of the readers. Raise it when they read files better, and each indexed file is read again."""

_NOT_SEARCHED = "what is left out"


class Listed(NamedTuple):
    name: str
    passages: int
    """0 if it is not searched."""
    caveats: str
    """What was left out of it, or assumed."""


class _File(NamedTuple):
    name: str
    stamp: str
    entries: list[IndexEntry]


@dataclass
class Report:
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: int = 0
    is_complete: bool = True
    """If not, there was no room for the rest, which the next `sync` takes up."""
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Collection:
    index: SearchIndex
    scope: str
    folder: Path
    processors: Processors = field(default_factory=Processors)

    async def sync(self, progress: Progress | None = None) -> Report:
        """Index what was added or changed, and drop what is gone or can no longer be read."""
        return await self.index.redo_if_emptied(partial(self._sync, progress))

    async def _sync(self, progress: Progress | None) -> Report:
        report = Report()
        known = await self.index.cursors(self.scope)
        found = await asyncio.to_thread(_scan, self.folder, report.problems)
        report.removed = sorted(known.keys() - found.keys())
        await self._drop({name: known[name] for name in report.removed})
        due = [n for n, stamp in found.items() if known.get(n, "").partition(" ")[2] != stamp]
        report.unchanged = len(found) - len(due)
        changes: list[_File] = []
        for number, name in enumerate(due, 1):
            if progress:
                progress(name, number, len(due))
            try:
                entries = await self._entries(name, await asyncio.to_thread(self._bytes_of, name))
            except DocumentError as error:
                report.problems.append(str(error))
                await self._drop({name: known[name]} if name in known else {})
                continue
            if not await asyncio.to_thread(current_quota().has_spare, _index_bytes(entries)):
                report.problems.append(f"{name} and the rest wait, as the disk is full.")
                report.is_complete = False
                break
            if name in known:
                changes.append(_File(name, found[name], entries))
                report.changed.append(name)
            else:
                await self._put(_File(name, found[name], entries))
                report.added.append(name)
            if sum(len(file.entries) for file in changes) > BATCH:
                await self._replace(changes, known)
                changes = []
        await self._replace(changes, known)
        return report

    async def files(self) -> list[Listed]:
        """Those in the folder, with what the index has of each."""
        cursors = await self.index.cursors(self.scope)
        last = {name: _ids(name, cursor)[-1:] for name, cursor in cursors.items()}
        texts = await self.index.texts(self.scope, [id_ for ids in last.values() for id_ in ids])
        found = []
        for name in await asyncio.to_thread(names_in, self.folder):
            ending = "".join(texts.get(id_, "") for id_ in last.get(name, ()))
            caveats = ending.partition(f"[{name}, {_NOT_SEARCHED}]\n")[2]
            found.append(Listed(name, int(cursors.get(name, "0").split()[0]), caveats))
        return found

    async def add(self, name: str, data: bytes) -> int:
        """Save a file in the folder and index it, or raise `DocumentError` and change nothing.

        Returns the number of its passages.
        """
        parts = name.split("/")
        try:
            path = self.folder.joinpath(*map(segment, parts))
        except ValueError as error:
            raise DocumentError(str(error)) from None
        if any(map(_is_hidden, parts)):
            raise DocumentError(f"{name} is hidden, and hidden files are never indexed.")
        entries = await self._entries(name, data)

        def write() -> str:
            current_quota().require_share(self.folder, len(data) + _index_bytes(entries))
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.folder):
                replace_file(path, [data])
                return _stamp(path)

        try:
            stamp = await asyncio.to_thread(write)
        except OSError as error:
            raise DocumentError(f"{name} cannot be saved: {error.strerror}.") from None
        await self._put(_File(name, stamp, entries))
        return len(entries)

    async def add_folder(self, source: Path, progress: Progress | None = None) -> Report:
        """`add` each file that is new or differs, in a folder named as `source` is."""
        report, origin = Report(), replace(self, folder=source)
        found = await asyncio.to_thread(_scan, source, report.problems)
        for number, name in enumerate(found, 1):
            if progress:
                progress(name, number, len(found))
            target = f"{source.name}/{name}"
            known = (self.folder / target).exists()
            try:
                data = await asyncio.to_thread(origin._bytes_of, name)
                if known and data == await asyncio.to_thread(self._bytes_of, target):
                    report.unchanged += 1
                    continue
                await self.add(target, data)
            except DocumentError as error:
                report.problems.append(str(error))
            else:
                (report.changed if known else report.added).append(target)
        return report

    def _bytes_of(self, name: str) -> bytes:
        try:
            with (self.folder / name).open("rb") as file:
                return file.read(MAX_BYTES + 1) if self.processors.type_of(name) else b""
        except OSError as error:
            raise DocumentError(f"{name} cannot be read: {error.strerror}.") from None

    async def _entries(self, name: str, data: bytes) -> list[IndexEntry]:
        mime = self.processors.type_of(name) or ""
        if mime.startswith("image/"):
            raise DocumentError(f"{name} is an image, which has no text to search.")
        # The scan goes by names, and would drop a file that only its first bytes make known.
        content = _searchable(name, await self.processors.read(data if mime else b"", name=name))
        passages = await asyncio.to_thread(lambda: list(content.passages()))
        return [
            IndexEntry(
                id=f"{name}#{number}",
                scope=self.scope,
                source=name,
                # The source leads the text: it is cited, and its name is worth searching too.
                text=f"[{', '.join(filter(None, (name, passage.place)))}]\n{passage.text}",
                payload={
                    "mime": mime,
                    "index": number,
                    "count": len(passages),
                    "start": passage.start,
                    "end": passage.end,
                },
            )
            for number, passage in enumerate(passages)
        ]

    async def _put(self, file: _File) -> None:
        cursor = f"{len(file.entries)} {file.stamp}"
        await self.index.advance(self.scope, file.name, cursor, file.entries, replace=True)

    # Each call that removes text rewrites the term index, so these two remove it in bulk first.

    async def _replace(self, files: list[_File], cursors: dict[str, str]) -> None:
        if len(files) > 1:
            new = {entry.id: entry for file in files for entry in file.entries}
            old = {id_ for file in files for id_ in _ids(file.name, cursors[file.name])}
            await self.index.add(new.values())
            await self.index.delete(self.scope, old - new.keys())
        for file in files:
            await self._put(file)

    async def _drop(self, cursors: dict[str, str]) -> None:
        if ids := [id_ for name, cursor in cursors.items() for id_ in _ids(name, cursor)]:
            await self.index.delete(self.scope, ids)
        for name in cursors:
            await self.index.delete_source(self.scope, name)


def _searchable(name: str, content: Content) -> Content:
    """Its text, and a last section that says what else it holds."""
    if not content.sections:
        raise DocumentError(f"{name} is a scan, which has no text to search.")
    if sum(len(section.text) for section in content.sections) > MAX_CHARS:
        raise DocumentError(f"{name}{UNREADABLE}{too_long(MAX_CHARS)}.")
    pictures = listed([picture.name for picture in content.pictures])
    rest = " ".join(
        filter(None, [pictures and f"Pictures, not searched: {pictures}.", *content.caveats])
    )
    last = Section(text=rest, place=_NOT_SEARCHED)
    return Content(sections=(*content.sections, last)) if rest else content


def names_in(folder: Path) -> list[str]:
    """The files that `sync` would read."""
    return sorted(_scan(folder, []))


def fingerprint(folder: Path) -> int:
    """Changes, within one process, whenever `sync` has work to do. 0 says there are no files."""
    found = _scan(folder, []) if folder.is_dir() else {}
    return hash(tuple(found.items())) if found else 0


def _ids(name: str, cursor: str) -> list[str]:
    return [f"{name}#{number}" for number in range(int(cursor.split()[0]))]


def _index_bytes(entries: list[IndexEntry]) -> int:
    """Roughly: the text, its terms, and both once more in the log."""
    return 4 * sum(len(entry.text) for entry in entries)


def _scan(folder: Path, problems: list[str]) -> dict[str, str]:
    """Each file's stamp. A link counts only if it leads to a file within the folder."""

    def complain(error: OSError) -> None:
        problems.append(f"{error.filename} cannot be read: {error.strerror}.")

    found, root = {}, folder.resolve()
    for parent, folders, files in os.walk(root, onerror=complain):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted(files + links) if not _is_hidden(name)):
            name = path.relative_to(root).as_posix()
            try:
                if name != storable(name):
                    problems.append(f"{storable(name)} is skipped: its name is not UTF-8.")
                elif path.is_file() and (not path.is_symlink() or root in path.resolve().parents):
                    found[name] = _stamp(path)
                else:
                    problems.append(f"{name} is skipped: it is no plain file in this folder.")
            except OSError as error:
                complain(error)
    return found


def _is_hidden(name: str) -> bool:
    """Office keeps a `~$` file beside each open document."""
    return name.startswith((".", "~$")) or name in ("Thumbs.db", "desktop.ini", "__MACOSX")


def _stamp(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{EDITION}"
