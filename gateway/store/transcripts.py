"""Transcripts. `Change` adds to them, in the write that stores a message or a letter.

transcript:<id>             lines, and later news of a letter's delivery, oldest first
wrote-in:<tenant>/<person>  the rooms and threads whose transcripts hold their words
quoted-in:<id>              the conversations whose transcripts quote this one
"""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic_core import from_json

from gateway.store.change import Change
from gateway.store.keys import key, session_id
from gateway.transcript import TranscriptLine

_LAST_ROWS = 4


class Transcripts:
    def __init__(self, client: Any) -> None:
        self._client = client

    async def read(self, tenant: str, session: str) -> list[TranscriptLine]:
        return _lines(await self._client.lrange(_key(tenant, session), 0, -1))

    async def ends(self, tenant: str, sessions: Sequence[str]) -> dict[str, list[TranscriptLine]]:
        """The last few lines of each."""
        pipeline = self._client.pipeline(transaction=False)
        for session in sessions:
            pipeline.lrange(_key(tenant, session), -_LAST_ROWS, -1)
        return dict(zip(sessions, map(_lines, await pipeline.execute()), strict=True))

    async def rooms(self, tenant: str, person: str) -> set[str]:
        return set(await self._client.smembers(key("wrote-in", f"{tenant}/{person}")))

    @staticmethod
    def leave(change: Change, tenant: str, person: str, room: str) -> Change:
        return change.command("SREM", key("wrote-in", f"{tenant}/{person}"), room)

    async def drop(self, change: Change, tenant: str, session: str, ids: Collection[str]) -> None:
        """By value, here and below, since lines may be added and trimmed meanwhile."""
        name = _key(tenant, session)
        for row in await self._rows(name, "id", ids):
            change.command("LREM", name, 1, row)

    async def withhold(
        self, change: Change, tenant: str, session: str, references: Collection[str]
    ) -> None:
        """Take the words out of these messages' lines."""
        await self._withhold(change, _key(tenant, session), "id", references)

    async def unquote(self, change: Change, tenant: str, session: str) -> None:
        """Take the words out of all that others were told of this conversation."""
        others = key("quoted-in", session_id(tenant, session))
        for other in await self._client.smembers(others):
            await self._withhold(change, _key(tenant, other), "quotes", [session])
            change.command("SREM", others, other)

    async def _withhold(
        self, change: Change, name: str, field: str, among: Collection[str]
    ) -> None:
        for row in await self._rows(name, field, among):
            wordless = TranscriptLine.model_validate_json(row).withheld()
            stored = wordless.model_dump_json(exclude_defaults=True)
            change.command("LINSERT", name, "AFTER", row, stored).command("LREM", name, 1, row)

    async def _rows(self, name: str, field: str, among: Collection[str]) -> list[str]:
        rows = await self._client.lrange(name, 0, -1)
        return [row for row in rows if from_json(row).get(field) in among]


def _key(tenant: str, session: str) -> str:
    return key("transcript", session_id(tenant, session))


def _lines(rows: Sequence[str]) -> list[TranscriptLine]:
    """A letter that was sent again has its latest place."""
    found: dict[str, dict[str, Any]] = {}
    for fields in map(from_json, rows):
        if "at" in fields:
            found.pop(fields["id"], None)
            found[fields["id"]] = fields
        elif fields["id"] in found:
            found[fields["id"]] |= fields
    return [TranscriptLine.model_validate(fields) for fields in found.values()]
