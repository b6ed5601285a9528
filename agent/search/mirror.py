"""A database that only mirrors what is kept elsewhere, and so begins again when it is damaged."""

import asyncio
import json
import logging
import sqlite3
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agent.search.database import BUSY_SECONDS, Database, T, Upgrade

log = logging.getLogger(__name__)

OnDamage = Callable[[str], Awaitable[None]]
"""Takes what was wrong with a file that has now been discarded."""

_CHECK_GRACE = 1
"""Seconds for which a scrub lets a check go on."""
_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_WORDS = ("no such ", "Could not decode", "vtable constructor", "unsupported file", "invalid fts5")
"""Our queries fit our schema, so these too say that the file is not as we left it."""


class Mirror(Database):
    """A call that meets damage is made again on an empty file."""

    def __init__(
        self,
        path: Path,
        schema: str,
        version: int,
        *,
        partners: Sequence[Path] = (),
        on_damage: OnDamage | None = None,
        upgrade: Upgrade = lambda db: None,
    ) -> None:
        """`partners` are databases that must begin again when this one does."""
        super().__init__(path, schema, version, upgrade=upgrade)
        self.generation = 0
        """Goes up when the file has begun again, by any process's doing."""
        self._files = [*partners, path]
        self._on_damage = on_damage
        self._inodes: dict[str, int | None] = {}
        self._untold: list[str] = []
        self._discarding = threading.Lock()
        self._checks: set[sqlite3.Connection] = set()

    async def verify(self) -> None:
        """Look for damage that no query has met. Writes go on, and a scrub cuts it short."""
        if not self.path.exists():
            return
        await self.prepare()
        generation, db = self.generation, await asyncio.to_thread(_read_only, self.path)
        self._checks.add(db)
        checking = asyncio.get_running_loop().run_in_executor(None, _checked, db)
        checking.add_done_callback(lambda _: self._checks.discard(db))
        try:
            damage = await asyncio.shield(checking)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                raise
            return
        finally:
            db.interrupt()
            checking.add_done_callback(lambda _: db.close())
        if damage and generation == self.generation:
            await self._on("write", lambda db: self._discard("write", damage))

    async def scrub(self) -> None:
        """The log cannot be emptied under a check, which takes minutes in a large file."""
        scrubbing = asyncio.ensure_future(super().scrub())
        while self._checks and not (await asyncio.wait([scrubbing], timeout=_CHECK_GRACE))[0]:
            for db in self._checks:
                db.interrupt()
        await scrubbing

    async def _on(self, mode: str, work: Callable[..., T], *arguments: Any) -> T:
        result = await super()._on(mode, work, *arguments)
        while self._untold and self._on_damage:
            await self._on_damage(self._untold.pop())
        return result

    def _call(self, mode: str, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        inode, size = self._stat()
        if mode not in self._connections:
            self._inodes[mode] = inode
        elif not size:
            self._discard(mode, "it was emptied" if inode else "")
        elif inode != self._inodes[mode]:
            self._let_go(mode)
        try:
            return super()._call(mode, work, arguments)
        except (sqlite3.DatabaseError, ValueError) as error:
            if not _is_damage(error):
                raise
            self._discard(mode, _describe(error))
            return super()._call(mode, work, arguments)
        finally:
            self._inodes[mode] = self._inodes[mode] or self._stat()[0]

    def _discard(self, mode: str, damage: str) -> None:
        with self._discarding:
            # Otherwise someone else has put a new file there already.
            if self._stat()[0] in (None, self._inodes[mode]):
                for path in self._files:
                    for ending in ("-wal", "-shm", ""):
                        Path(f"{path}{ending}").unlink(missing_ok=True)
                if damage:
                    log.warning("%s was damaged (%s), and is being rebuilt", self.path, damage)
                    self._untold.append(damage)
        self._let_go(mode)

    def _let_go(self, mode: str) -> None:
        self._disconnect(mode)
        self._inodes[mode] = None
        self.generation += 1

    def _stat(self) -> tuple[int | None, int]:
        with suppress(FileNotFoundError):
            found = self.path.stat()
            return found.st_ino, found.st_size
        return None, 0


def damage_in(path: Path) -> str:
    """What is wrong with a database, or "". It reads the whole file, and changes nothing."""
    with closing(_read_only(path)) as db:
        return _checked(db)


def _read_only(path: Path) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode=ro"
    return sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, check_same_thread=False)


def _checked(db: sqlite3.Connection) -> str:
    try:
        (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    except (sqlite3.DatabaseError, ValueError) as error:
        if not _is_damage(error):
            raise
        return _describe(error)
    return "" if verdict == "ok" else str(verdict).splitlines()[-1]


def _is_damage(error: Exception) -> bool:
    return (
        isinstance(error, json.JSONDecodeError | UnicodeDecodeError)
        or getattr(error, "sqlite_errorcode", 0) & 0xFF in _CODES
        or (isinstance(error, sqlite3.OperationalError) and str(error).startswith(_WORDS))
    )


def _describe(error: Exception) -> str:
    """An error in decoding quotes the text, which is someone's."""
    is_of_text = isinstance(error, ValueError) or "decode" in str(error)
    return "some of its text cannot be read" if is_of_text else str(error)
