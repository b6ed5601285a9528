"""A versioned SQLite file that processes on one host share, used off the event loop."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from agent.shares import Threads

T = TypeVar("T")

BUSY_SECONDS = 60

Upgrade = Callable[[sqlite3.Connection], None]
"""Brings a file of an earlier version up to date, in a transaction."""


class NewerFormat(Exception):
    def __init__(self, what: object, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format {found}, but this Pulsegate reads only up to {known}. "
            "Upgrade Pulsegate."
        )


class Database:
    """Reads have a thread and a connection of their own, so they never wait for a write."""

    def __init__(
        self,
        path: Path,
        schema: str,
        version: int,
        *,
        durable: bool = False,
        upgrade: Upgrade = lambda db: None,
    ) -> None:
        """Unless it is `durable`, a power cut may undo the last writes."""
        self.path, self._upgrade = path, upgrade
        self._sync = "FULL" if durable else "NORMAL"
        self._schema, self._version = schema, version
        self._threads = {mode: Threads(1, "sqlite") for mode in ("read", "write")}
        self._connections: dict[str, sqlite3.Connection] = {}

    def exists(self) -> bool:
        return bool(self._connections) or self.path.exists()

    async def prepare(self) -> None:
        """Make the file and its tables now, or refuse a newer format. Any other call does too."""
        await self._on("write", lambda db: None)

    async def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(connection, *arguments)` on one snapshot."""
        return await self._on("read", _transaction, "BEGIN", work, arguments)

    async def write(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(connection, *arguments)` in one transaction."""
        return await self._on("write", _transaction, "BEGIN IMMEDIATE", work, arguments)

    async def rows(self, query: str, *values: Any) -> list[Any]:
        return list(await self.read(lambda db: db.execute(query, values).fetchall()))

    async def scrub(self) -> None:
        """Empty the write-ahead log, which still holds the pages of deleted rows."""
        await self._on("write", _patiently, _truncate_log)

    async def close(self) -> None:
        for mode in list(self._connections):
            await asyncio.wrap_future(self._threads[mode].submit(self._disconnect, mode))

    async def _on(self, mode: str, work: Callable[..., T], *arguments: Any) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads[mode], self._call, mode, work, arguments)

    def _call(self, mode: str, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        if mode not in self._connections:
            self._connections[mode] = self._connect()
        return work(self._connections[mode], *arguments)

    def _disconnect(self, mode: str) -> None:
        if db := self._connections.pop(mode, None):
            db.close()

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
        try:
            self._set_up(db)
        except BaseException:
            db.close()
            raise
        return db

    def _set_up(self, db: sqlite3.Connection) -> None:
        found = db.execute("PRAGMA user_version").fetchone()[0]
        if found > self._version:
            raise NewerFormat(self.path, found, self._version)
        db.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
        db.execute(f"PRAGMA synchronous = {self._sync}")
        if not found:
            self.path.chmod(0o600)
            _patiently(db, _start_log)
            db.executescript(
                f"BEGIN IMMEDIATE; {self._schema}; PRAGMA user_version = {self._version}; COMMIT"
            )
        elif found < self._version:
            _transaction(db, "BEGIN IMMEDIATE", self._bring_up_to_date, ())

    def _bring_up_to_date(self, db: sqlite3.Connection) -> None:
        # Another connection may have done it meanwhile.
        if db.execute("PRAGMA user_version").fetchone()[0] < self._version:
            self._upgrade(db)
            db.execute(f"PRAGMA user_version = {self._version}")


def _transaction(
    db: sqlite3.Connection, begin: str, work: Callable[..., T], arguments: tuple[Any, ...]
) -> T:
    db.execute(begin)
    with db:
        return work(db, *arguments)


def _patiently(db: sqlite3.Connection, attempt: Callable[[sqlite3.Connection], bool]) -> None:
    """SQLite's own busy timeout does not cover the locks that manage the log."""
    deadline = time.monotonic() + BUSY_SECONDS
    while not attempt(db):
        if time.monotonic() > deadline:
            raise sqlite3.OperationalError("another process keeps the database busy")
        time.sleep(0.01)


def _start_log(db: sqlite3.Connection) -> bool:
    try:
        db.execute("PRAGMA journal_mode = WAL").fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _truncate_log(db: sqlite3.Connection) -> bool:
    return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
