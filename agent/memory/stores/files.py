"""Memories as Markdown files, with a folder for each scope."""

import asyncio
import hashlib
import logging
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from agent.memory.records import BRIEF_CHARS, Memory, Scope, escape
from agent.memory.stores.base import StoreConfig, StoreError
from agent.memory.stores.indexed import Changes, IndexedStore
from agent.memory.stores.markdown import parse, render
from agent.search import SearchIndex
from agent.sessions.storage import locked, replace_file, sync_folder

log = logging.getLogger(__name__)

CONTENTS = "MEMORY.md"
CONTENTS_LINES = 120
LARGE_FOLDER = 2000
RESCAN_SECONDS = 30
"""How long an edit in place may go unseen in a large folder. New and deleted files show at once."""


class _Listing(NamedTuple):
    cursor: str
    stamps: dict[str, tuple[int, int, int]]
    folder_changed: int
    taken_at: float


class FileStore(IndexedStore):
    def __init__(self, config: StoreConfig) -> None:
        config.refuse_options()
        super().__init__(SearchIndex(config.path / ".index.db", config.embedder, config.vectors))
        self._root = config.path
        self._listings: dict[Scope, _Listing] = {}

    async def get(self, scope: Scope, memory_id: str) -> Memory | None:
        return await asyncio.to_thread(self._read, scope, memory_id)

    async def scopes(self, tenant: str) -> list[Scope]:
        def find() -> list[Scope]:
            folder = self._root / escape(tenant)
            found = [*folder.glob("team/"), *folder.glob("person/*/"), *folder.glob("group/*/")]
            return [Scope.parse(path.relative_to(self._root).as_posix()) for path in found]

        return await asyncio.to_thread(find)

    async def insert(self, memories: Sequence[Memory]) -> list[Memory]:
        def write() -> list[Memory]:
            with self._locked():
                return [self._read(m.scope, m.id) or self._create(m) for m in memories]

        return await asyncio.to_thread(write)

    async def swap(self, old: Memory, new: Memory) -> bool:
        def write() -> bool:
            with self._locked():
                return self._read(old.scope, old.id) == old and bool(self._write(new))

        return await asyncio.to_thread(write)

    async def remove(self, scope: Scope, ids: Sequence[str]) -> None:
        def unlink() -> None:
            with self._locked(), suppress(FileNotFoundError):
                for path in filter(None, (self._path(scope, id_) for id_ in ids)):
                    path.unlink(missing_ok=True)
                self._changed(scope)
                sync_folder(self._root / scope.key)

        await asyncio.to_thread(unlink)

    async def drop(self, scope: Scope) -> None:
        def unlink() -> None:
            with self._locked(), suppress(FileNotFoundError):
                self._listings.pop(scope, None)
                shutil.rmtree(self._root / scope.key)

        await asyncio.to_thread(unlink)

    async def changes(self, scope: Scope, cursor: str | None) -> Changes:
        return await asyncio.to_thread(self._changes, scope, cursor)

    async def contents(self, scopes: Sequence[Scope]) -> list[Memory]:
        """What their MEMORY.md files list. Nothing that is typed into those is trusted."""
        latest = await self._latest(await self._catch_up(scopes), CONTENTS_LINES)
        return sorted(latest, key=lambda memory: -memory.changed_at)[:CONTENTS_LINES]

    async def indexed(self, scope: Scope) -> None:
        lines = [
            f"- [{' '.join(memory.content[:BRIEF_CHARS].split())}]({quote(memory.id)}.md)\n"
            for memory in await self._latest([scope], CONTENTS_LINES)
        ]
        heading = "# Latest memories\n\nThis list is generated. Edit the files that it names.\n\n"

        def write() -> None:
            with self._locked(), suppress(FileNotFoundError):
                replace_file(self._root / scope.key / CONTENTS, map(str.encode, [heading, *lines]))

        await asyncio.to_thread(write)

    def _locked(self) -> AbstractContextManager[None]:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return locked(self._root)

    def _path(self, scope: Scope, memory_id: str) -> Path | None:
        name = f"{memory_id}.md"
        plain = not set(name) & set("/\0") and len(name.encode()) < 256
        return self._root / scope.key / name if plain and _is_memory(name) else None

    def _read(self, scope: Scope, memory_id: str) -> Memory | None:
        path = self._path(scope, memory_id)
        try:
            return parse(path, scope) if path else None
        except FileNotFoundError:
            return None
        except ValueError as error:
            log.warning("%s is left out of memory: %s", path, error)
            return None

    def _create(self, memory: Memory) -> Memory:
        if (path := self._path(memory.scope, memory.id)) and path.exists():
            raise StoreError(f"{path.name} cannot be read as a memory. Mend or delete that file.")
        return self._write(memory)

    def _write(self, memory: Memory) -> Memory:
        if not (path := self._path(memory.scope, memory.id)):
            raise ValueError(f"{memory.id!r} cannot name a memory's file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [render(memory)])
        self._changed(memory.scope)
        return parse(path, memory.scope)

    def _changed(self, scope: Scope) -> None:
        """The folder's own time is too coarse to show two changes in quick succession."""
        if listing := self._listings.get(scope):
            self._listings[scope] = listing._replace(folder_changed=0)

    def _changes(self, scope: Scope, cursor: str | None) -> Changes:
        last = self._listings.get(scope)
        last = last if last and last.cursor == cursor else None
        try:
            now = self._listings[scope] = _list(self._root / scope.key, last)
        except FileNotFoundError:
            return Changes(None)
        if now.cursor == cursor:
            return Changes(cursor)
        before = last.stamps if last else {}
        read = {
            id_: self._read(scope, id_)
            for id_, stamp in now.stamps.items()
            if before.get(id_) != stamp
        }
        return Changes(
            cursor=now.cursor,
            saved=sorted(filter(None, read.values()), key=lambda memory: memory.changed_at),
            deleted=[*(before.keys() - now.stamps.keys()), *(id_ for id_ in read if not read[id_])],
            restart=not before,
        )


def _is_memory(name: str) -> bool:
    return name.endswith(".md") and not name.startswith(".") and name.lower() != CONTENTS.lower()


def _list(folder: Path, last: _Listing | None) -> _Listing:
    changed, now = folder.stat().st_mtime_ns, time.monotonic()
    quiet = last and last.folder_changed == changed and now < last.taken_at + RESCAN_SECONDS
    if last and quiet and len(last.stamps) > LARGE_FOLDER:
        return last
    stamps = {}
    for entry in os.scandir(folder):
        if _is_memory(entry.name) and entry.is_file():
            with suppress(FileNotFoundError):
                stat = entry.stat()
                stamps[entry.name[:-3]] = (stat.st_ctime_ns, stat.st_size, stat.st_ino)
    if last and last.stamps == stamps:
        return _Listing(last.cursor, stamps, changed, now)
    cursor = hashlib.sha256(repr(sorted(stamps.items())).encode()).hexdigest()
    return _Listing(cursor, stamps, changed, now)
