"""Transcripts. `Change` adds to them, in the write that stores a message or a letter.

transcript:<id>             new lines, and later news of a letter's delivery, oldest first
wrote-in:<tenant>/<person>  the rooms and threads whose transcripts hold their words
quoted-in:<id>              the conversations whose transcripts quote this one

The earlier lines are in one file beside the session's archived history, newest first. The file is
written before Redis lets go and read after Redis, so a line may be met twice but is never missed.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from agent.sessions.ledger import LedgerError
from gateway.ids import in_tenant
from gateway.store.archive import rows_in, write_rows
from gateway.store.change import Change
from gateway.store.history_folders import writing_history
from gateway.store.keys import key
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.store.store import Store

TRANSCRIPT = "transcript"
"""The kind of the chore that calls `Transcripts.archive`. lua/commit.lua asks for it."""

_FILE = "transcript.rows"
_KEPT_LINES = 1000
_KEPT_CHARS = 1_000_000
_LAST_ROWS = 4

Edit = Callable[[list[TranscriptLine]], list[TranscriptLine]]


class Transcripts:
    def __init__(self, store: "Store") -> None:
        self._store, self._client = store, store.client

    async def read(
        self, tenant: str, session: str, *, newest: int | None = None
    ) -> list[TranscriptLine]:
        rows = await self._client.lrange(_key(tenant, session), 0, -1)
        lines = await asyncio.to_thread(_whole, self._path(tenant, session), rows, newest)
        return lines[-newest:] if newest else lines

    async def last_lines(self, tenant: str, sessions: Sequence[str]) -> dict[str, TranscriptLine]:
        """Of those that have any."""
        pipeline = self._client.pipeline(transaction=False)
        for session in sessions:
            pipeline.lrange(_key(tenant, session), -_LAST_ROWS, -1)
        ends = zip(sessions, await pipeline.execute(), strict=True)

        def found() -> Iterator[tuple[str, TranscriptLine]]:
            for session, rows in ends:
                # One damaged file must not hide the others. Its own page says what is wrong.
                with suppress(LedgerError):
                    if lines := _lines(rows) or _whole(self._path(tenant, session), [], newest=1):
                        yield session, lines[-1]

        return await asyncio.to_thread(lambda: dict(found()))

    async def rooms(self, tenant: str, person: str) -> set[str]:
        return set(await self._client.smembers(key("wrote-in", f"{tenant}/{person}")))

    @staticmethod
    def leave(change: Change, tenant: str, person: str, room: str) -> Change:
        return change.command("SREM", key("wrote-in", f"{tenant}/{person}"), room)

    async def archive(self, tenant: str, session: str) -> None:
        """Move what Redis holds to the file."""
        if await self._client.exists(_key(tenant, session)):
            await self._rewrite(tenant, session, list)

    async def edit(self, tenant: str, session: str, edit: Edit) -> list[TranscriptLine]:
        """Return the lines as they then are. `edit` runs in a thread, maybe twice."""
        lines = await self.read(tenant, session)
        if await asyncio.to_thread(edit, lines) == lines:
            return lines
        return await self._rewrite(tenant, session, edit)

    async def withhold(self, tenant: str, session: str, references: Collection[str]) -> None:
        """Take the words out of these messages' lines."""
        await self.edit(tenant, session, _withholding(lambda line: line.id in references))

    async def unquote(self, change: Change, tenant: str, session: str) -> None:
        """Take the words out of all that others were told of this conversation."""
        others = key("quoted-in", in_tenant(tenant, session))
        for other in await self._client.smembers(others):
            await self.edit(tenant, other, _withholding(lambda line: line.quotes == session))
            change.command("SREM", others, other)

    async def _rewrite(self, tenant: str, session: str, edit: Edit) -> list[TranscriptLine]:
        """Rows that are added meanwhile stay in Redis."""
        name = _key(tenant, session)
        async with writing_history(self._store, tenant, session) as folder:
            path, rows = folder / _FILE, await self._client.lrange(name, 0, -1)
            lines = await asyncio.to_thread(lambda: _keep(path, edit(_whole(path, rows))))
            if rows:
                # Guarded, so that a repeat after a lost answer takes no newer rows.
                change = Change().require("moved", ("LINDEX", name, 0), equals=rows[0])
                await self._store.commit(change.command("LTRIM", name, len(rows), -1))
        return lines

    def _path(self, tenant: str, session: str) -> Path:
        return self._store.history_dir(tenant, session) / _FILE


def _key(tenant: str, session: str) -> str:
    return key("transcript", in_tenant(tenant, session))


def _withholding(chosen: Callable[[TranscriptLine], bool]) -> Edit:
    return lambda lines: [line.withheld() if chosen(line) else line for line in lines]


def _whole(path: Path, rows: Sequence[str], newest: int | None = None) -> list[TranscriptLine]:
    """The file's lines, or so many of its newest, and then the rows from Redis."""
    filed = list(islice(rows_in(path), newest)) if path.exists() else []
    try:
        return _lines([*reversed(filed), *rows])
    except ValueError:
        raise LedgerError(f"{path} is damaged.") from None


def _keep(path: Path, lines: list[TranscriptLine]) -> list[TranscriptLine]:
    """Write the newest that fit, and return those."""
    rows, room = [], _KEPT_CHARS
    for line in islice(reversed(lines), _KEPT_LINES):
        if (room := room - len(row := line.row)) < 0:
            break
        rows.append(row)
    write_rows(path, rows)
    return lines[len(lines) - len(rows) :]


def _lines(rows: Iterable[str]) -> list[TranscriptLine]:
    """A letter that was sent again has its latest place."""
    found: dict[str, dict[str, Any]] = {}
    for fields in map(from_json, rows):
        known = found.get(fields["id"])
        if known and fields.get("at", known["at"]) == known["at"]:
            known |= fields
        elif "at" in fields:
            found.pop(fields["id"], None)
            found[fields["id"]] = fields
    return [TranscriptLine.model_validate(fields) for fields in found.values()]
