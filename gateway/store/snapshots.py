"""All of our keys as they were at one moment, in a form that any Redis or Valkey takes back.

RQ's keys are left out: the sweeper wakes every session that has work waiting.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import aclosing
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

import redis
from pydantic import BaseModel, Field, model_validator

from gateway.problem import OperatorError
from gateway.store import keys
from gateway.store.change import Change
from gateway.store.clients import Script, connect, connect_blocking
from gateway.store.migrations import current_format
from gateway.store.private_redis import PrivateRedis
from gateway.store.store import Store

log = logging.getLogger(__name__)

READ_IN_PLACE_BYTES = 16 << 20
"""Reading this much in one script holds Redis up for a fraction of a second."""

_WRITERS = {"string": "SET", "hash": "HSET", "list": "RPUSH", "set": "SADD", "zset": "ZADD"}
_WORDS_A_COMMAND = 1000
_PATIENCE = 600


class SavedKey(BaseModel):
    name: str = Field(pattern="^pg:")
    kind: Literal["string", "hash", "list", "set", "zset"]
    words: list[str] = Field(min_length=1)
    """A hash's fields and a sorted set's members are each followed by their value."""
    expires_ms: int | None = Field(default=None, gt=0, lt=2**53)
    goes_on: bool = False
    """It is a further piece of the key before it."""

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        """Redis does not undo a transaction in which one command fails."""
        count = len(self.words)
        if {"string": count > 1, "hash": count % 2, "zset": count % 2}.get(self.kind):
            raise ValueError(f"{self.name} has the wrong number of values")
        if self.kind == "zset" and any(math.isnan(float(score)) for score in self.words[1::2]):
            raise ValueError(f"{self.name} has a score that is no number")
        return self

    @property
    def fields(self) -> dict[str, str]:
        """Of a hash."""
        return dict(zip(self.words[::2], self.words[1::2], strict=False))

    def commands(self) -> Iterator[tuple[Any, ...]]:
        words: list[Any] = list(self.words)
        if self.kind == "zset":
            words[::2], words[1::2] = map(float, words[1::2]), words[::2]
        if not self.goes_on:
            yield "DEL", self.name
        for start in range(0, len(words), _WORDS_A_COMMAND):
            yield _WRITERS[self.kind], self.name, *words[start : start + _WORDS_A_COMMAND]
        if self.expires_ms:
            yield "PEXPIREAT", self.name, self.expires_ms


async def snapshot(store: Store, scratch: Path) -> AsyncGenerator[list[SavedKey], None]:
    """A large Redis forks a copy, as it does for a replica, and we read that at leisure."""
    copy = PrivateRedis(scratch)
    try:
        is_large = (await store.client.info("memory"))["used_memory"] > READ_IN_PLACE_BYTES
        if is_large and await _started(copy, store.url):
            database = store.client.connection_pool.connection_kwargs.get("db") or 0
            stored = pages(f"{copy.url}?db={database}")
        else:
            stored = pages(store.url, whole=True)
        async with aclosing(stored):
            async for page in stored:
                yield page
    finally:
        copy.stop()


async def holds_data(store: Store) -> bool:
    async for name in store.client.scan_iter("pg:*", 1000):
        if name not in (keys.FORMAT, keys.SETTINGS, keys.ROSTER, keys.key("table", "clock/all")):
            return True
    return False


def load(url: str, saved: Iterable[SavedKey], first: Change | None = None) -> None:
    """Write all of the keys or, if anything is raised or we are killed, none.

    `first` is a part of that write. It may have only plain commands and timers.
    """
    with connect_blocking(url) as client:
        connection: Any = client.connection_pool.get_connection()
        try:
            _send(connection, [("MULTI",)])
            batch = list(map(_as_command, first.steps if first else ()))
            for each in saved:
                if each.name == keys.FORMAT and int(each.words[0]) > current_format():
                    raise OperatorError(
                        "The backup is from a newer Pulsegate. Upgrade Pulsegate first."
                    )
                batch += each.commands()
                if len(batch) > 500:
                    _send(connection, batch)
                    batch = []
            _send(connection, batch)
            connection.send_command("EXEC")
            connection.can_read(timeout=_PATIENCE)
            connection.read_response()
        finally:
            connection.disconnect()


def _as_command(step: tuple[Any, ...]) -> tuple[Any, ...]:
    return ("ZADD", keys.DUE, step[2], step[1]) if step[0] == "timer" else step[1:]


def _send(connection: Any, commands: list[tuple[Any, ...]]) -> None:
    connection.send_packed_command(connection.pack_commands(commands))
    for _ in commands:
        connection.read_response()


async def pages(url: str, *, whole: bool = False) -> AsyncGenerator[list[SavedKey], None]:
    """With `whole`, all is read at one moment. Without, a large hash or set comes in pieces."""
    async with connect(url, connections=1) as client:
        client.connection_pool.connection_kwargs["socket_timeout"] = _PATIENCE
        export, cursor = Script(client, 0, "export"), None
        while cursor != "0":
            now = keys.milliseconds(time.time())
            cursor, found = await export(cursor=cursor or "0", whole=whole)
            page = []
            for name, kind, ms, words in found:
                head = {"name": name, "kind": kind, "expires_ms": now + ms if ms >= 0 else None}
                if words:
                    page.append(SavedKey(words=words, **head))
                    continue
                async for piece in _pieces(export, head):
                    yield [piece]
            yield page


async def _pieces(export: Script, head: dict[str, Any]) -> AsyncIterator[SavedKey]:
    cursor, goes_on = None, False
    while cursor != "0":
        cursor, words = await export(cursor=cursor or "0", **head)
        if words:
            yield SavedKey(words=words, goes_on=goes_on, **head)
            goes_on = True


async def _started(copy: PrivateRedis, url: str) -> bool:
    """False where the server lets nobody replicate it, or ours cannot read its format."""
    try:
        # An append-only file may begin with a snapshot, and so may be nothing else.
        with (copy.folder / "appendonly.aof").open("wb") as file:
            await asyncio.to_thread(_replicate, url, file)
        copy.take()
        await copy.wait_until_ready()
    except (OperatorError, redis.RedisError, OSError) as error:
        log.warning("Redis cannot be copied, so it pauses while it is read: %s", error)
        return False
    return True


def _replicate(url: str, file: BinaryIO) -> None:
    with connect_blocking(url) as client:
        connection: Any = client.connection_pool.get_connection()
        # With "eof" the server streams the snapshot, and leaves no file of it on its own disk.
        _send(connection, [("REPLCONF", "capa", "eof")])
        connection.send_command("SYNC")
        # The client library has no way to read a reply in pieces.
        with connection._sock.makefile("rb") as stream:
            while (head := stream.readline()) == b"\n":
                pass
            if not head.startswith(b"$"):
                raise redis.ResponseError(head.decode(errors="replace").strip())
            _, marked, mark = head.strip().partition(b"EOF:")
            size, tail = math.inf if marked else int(head[1:]), b""
            while file.tell() < size and not (marked and tail == mark):
                if not (chunk := stream.read1(min(1 << 20, size - file.tell()))):
                    raise redis.ConnectionError("the snapshot broke off")
                file.write(chunk)
                tail = (tail + chunk[-len(mark) :])[-len(mark) :] if marked else b""
            file.truncate(file.tell() - len(mark))
