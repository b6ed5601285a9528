"""A table by person, whose rows move to a file beside their history while their chat is idle."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Generic

from agent.sessions.ledger import LedgerError
from gateway.ids import SessionId
from gateway.store.archive import rows_in, write_rows
from gateway.store.change import Change
from gateway.store.history_folders import writing_history
from gateway.store.store import Store
from gateway.store.tables import R


class IdleRecords(Generic[R]):
    """Only for what can be done without: a file that cannot be read counts as no record."""

    def __init__(self, store: Store, name: str, record: type[R]) -> None:
        self._store, self._record, self._file = store, record, f"{name}.rows"
        self._table = store.table(name, record)

    def put(self, change: Change, tenant: str, person: str, record: R) -> Change:
        return self._table.put(change, tenant, person, record)

    async def get(self, tenant: str, person: str) -> R | None:
        return (await self.some(tenant, [person])).get(person)

    async def some(self, tenant: str, people: Collection[str]) -> dict[str, R]:
        held = await self._table.some(tenant, people)
        others = [person for person in people if person not in held]
        return held | await asyncio.to_thread(self._filed, tenant, others) if others else held

    async def put_away(self, tenant: str, person: str, usual: R | None) -> None:
        """The `usual` record, which the caller can make up, needs no file."""
        if await self._table.get(tenant, person) is None:
            return
        async with writing_history(self._store, tenant, SessionId.of_person(person)) as folder:
            if (record := await self._table.get(tenant, person)) is None:
                return
            if record == usual:
                await asyncio.to_thread((folder / self._file).unlink, missing_ok=True)
            else:
                await asyncio.to_thread(write_rows, folder / self._file, [record.model_dump_json()])
            change = self._table.require_unchanged(Change(), tenant, person, record)
            await self._store.commit(self._table.delete(change, tenant, person))

    async def erase(self, tenant: str, person: str) -> None:
        """Redis first, so that a row which is moving meanwhile is met in its file."""
        await self._store.commit(self._table.delete(Change(), tenant, person))
        if await asyncio.to_thread(self._path(tenant, person).parent.exists):
            async with writing_history(self._store, tenant, SessionId.of_person(person)) as folder:
                await asyncio.to_thread((folder / self._file).unlink, missing_ok=True)

    def _filed(self, tenant: str, people: list[str]) -> dict[str, R]:
        found = {}
        for person in people:
            with suppress(OSError, ValueError, LedgerError):
                (row,) = rows_in(self._path(tenant, person))
                found[person] = self._record.model_validate_json(row)
        return found

    def _path(self, tenant: str, person: str) -> Path:
        return self._store.history_dir(tenant, SessionId.of_person(person)) / self._file
