"""Small records and passing values, for features that need no structure of their own."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from gateway.store.change import EXPIRY, Change
from gateway.store.clients import Script
from gateway.store.keys import key, milliseconds

R = TypeVar("R", bound=BaseModel)


class Table(Generic[R]):
    """Records of one type by id, in scopes. A scope is a tenant's name, or starts with one."""

    def __init__(self, client: Any, name: str, record: type[R]) -> None:
        self._client, self._name, self._record = client, name, record

    async def get(self, scope: str, name: str) -> R | None:
        stored = await self._client.hget(self._key(scope), name)
        return None if stored is None else self._record.model_validate_json(stored)

    async def all(self, scope: str) -> dict[str, R]:
        return self._records(await self._client.hgetall(self._key(scope)))

    async def all_of(self, scopes: Sequence[str]) -> list[dict[str, R]]:
        """`all` of each, in one round trip."""
        pipeline = self._client.pipeline(transaction=False)
        for scope in scopes:
            pipeline.hgetall(self._key(scope))
        return await asyncio.to_thread(list, map(self._records, await pipeline.execute()))

    async def sift(self, scopes: Sequence[str], text: str, enough: int) -> list[dict[str, R]]:
        """Of each scope, the rows with the text, until there are `enough`. See lua/sift.lua."""
        script, spelt = Script(self._client, 0, "sift"), to_json(text).decode()[1:-1]
        found: dict[str, dict[str, str]] = {self._key(scope): {} for scope in scopes}
        left = [(table, "0") for table in found]
        while left:
            pages = await script(tables=left, text=spelt)
            for (table, _), (cursor, rows) in zip(left[: len(pages)], pages, strict=True):
                found[table].update(rows)
                left += [(table, cursor)] if cursor != "0" and len(found[table]) < enough else []
            del left[: len(pages)]
        return await asyncio.to_thread(list, map(self._records, found.values()))

    async def some(self, scope: str, names: Collection[str]) -> dict[str, R]:
        rows = await self._client.hmget(self._key(scope), list(names)) if names else []
        found = zip(names, rows, strict=True)
        return {name: self._record.model_validate_json(row) for name, row in found if row}

    def put(self, change: Change, scope: str, name: str, record: R) -> Change:
        return change.command("HSET", self._key(scope), name, record.model_dump_json())

    def delete(self, change: Change, scope: str, name: str) -> Change:
        return change.command("HDEL", self._key(scope), name)

    def require(self, change: Change, scope: str, name: str, *, present: bool) -> Change:
        """Refuse the change, with the table's name as the reason, unless that is so."""
        exists = ("HEXISTS", self._key(scope), name)
        return change.require(self._name, exists, equals=str(int(present)))

    def require_unchanged(self, change: Change, scope: str, name: str, was: R | None) -> Change:
        """Refuse the change unless the record is still as it was read."""
        stored = ("HGET", self._key(scope), name)
        if was is None:
            return change.require(self._name, stored, equals="")
        # A row from before its record gained a field holds only the fields that were read from it.
        as_read = was.model_dump_json(exclude_unset=True)
        return change.require(self._name, stored, equals=was.model_dump_json(), or_equals=as_read)

    def require_fewer(self, change: Change, scope: str, than: int) -> Change:
        return change.require("full", ("HLEN", self._key(scope)), below=than)

    def _records(self, rows: dict[str, str]) -> dict[str, R]:
        return {name: self._record.model_validate_json(row) for name, row in rows.items()}

    def _key(self, scope: str) -> str:
        return key("table", f"{self._name}/{scope}")


class Flags:
    """Values that expire."""

    def __init__(self, client: Any) -> None:
        self._client = client

    async def get(self, name: str) -> str | None:
        value: str | None = await self._client.get(key("flag", name))
        return value

    @staticmethod
    def set(change: Change, name: str, seconds: float, value: str = "1") -> Change:
        return change.command("SET", key("flag", name), value).expire(key("flag", name), seconds)

    @staticmethod
    def clear(change: Change, name: str) -> Change:
        return change.command("DEL", key("flag", name)).clear_timer(EXPIRY, key("flag", name))

    @staticmethod
    def require_unchanged(change: Change, name: str, was: str | None) -> Change:
        return change.require("changed", ("GET", key("flag", name)), equals=was or "")

    @staticmethod
    def once(change: Change, name: str, seconds: float) -> Change:
        """Refuse the change as "again" if one of that name was made in the last so many seconds."""
        change.require("again", ("EXISTS", key("flag", name)), equals="0")
        return Flags.set(change, name, seconds)

    @staticmethod
    def count(
        change: Change, reason: str, name: str, limit: int, seconds: float, weight: int = 1
    ) -> Change:
        """Refuse the change once those made within `seconds` of the first weigh `limit`."""
        counter = key("flag", name)
        change.require(reason, ("GET", counter), below=limit)
        return change.create(counter, 0, seconds).command("INCRBY", counter, weight)

    @staticmethod
    def share(change: Change, charge: Change, name: str, among: int, seconds: float) -> Change:
        """Include `charge` once in a row of changes. The next is in the row if within `seconds`."""
        credit = key("flag", name)
        change.include_unless(charge.command("SET", credit, -among), ("GET", credit), below=0)
        return change.command("INCR", credit).command("PEXPIRE", credit, milliseconds(seconds))
