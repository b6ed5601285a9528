"""redis-py's connection pools, made fair, and quick to follow a failover."""

import asyncio
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import redis
import redis.asyncio

from agent.shares import Party, Places, current_party

_ASKING_SECONDS = 1
"""How often the Sentinels are asked. redis-py asks only once a connection has broken, but a primary
that was replaced may hang, or go on taking writes that it will later throw away."""


class FairPool(redis.asyncio.ConnectionPool):
    """Tenants and people take turns. In redis-py's blocking pool, newcomers overtake everyone."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        kind: Any = self.connection_class
        self.connection_class = _cancellable(kind)
        self._places = Places(self.max_connections, keeps_room=False)
        self._lent: dict[Any, Party] = {}

    @property
    def lent(self) -> int:
        return len(self._lent)

    async def get_connection(self, *_: Any, **__: Any) -> Any:
        party = current_party()
        try:
            async with asyncio.timeout(30):
                await self._places.take(party)
        except TimeoutError:
            raise redis.ConnectionError("No connection is free.") from None
        try:
            connection = await super().get_connection()  # type: ignore[no-untyped-call]
        except BaseException:
            self._places.give_back(party)
            raise
        self._lent[connection] = party
        return connection

    async def release(self, connection: Any) -> None:
        try:
            await super().release(connection)
        finally:
            if connection in self._lent:
                self._places.give_back(self._lent.pop(connection))


class SentinelPool(FairPool, redis.asyncio.SentinelConnectionPool):
    _following: asyncio.Task[None] | None = None

    async def get_connection(self, *_: Any, **__: Any) -> Any:
        self._following = self._following or asyncio.create_task(self._follow())
        return await super().get_connection()

    async def aclose(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await super().aclose()
        await self.sentinel_manager.aclose()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(_ASKING_SECONDS)
            with suppress(redis.RedisError):
                await self.get_master_address()  # type: ignore[no-untyped-call]
                for connection in list(self._lent):
                    if not self.owns_connection(connection):
                        await connection.disconnect(nowait=True)


class BlockingSentinelPool(redis.SentinelConnectionPool):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="sentinel", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        super().close()

    def _follow(self) -> None:
        with self.sentinel_manager:
            while not self._closed.wait(_ASKING_SECONDS):
                with suppress(redis.RedisError):
                    was = self.master_address
                    if was and self.get_master_address() != was:  # type: ignore[no-untyped-call]
                        self.disconnect()


@cache
def _cancellable(kind: Any) -> Any:
    """redis-py times a send with `asyncio.wait_for`, which before Python 3.12 costs a task for each
    command and can drop a cancel."""

    async def send_packed_command(self: Any, *args: Any, **options: Any) -> None:
        seconds, self.socket_timeout = self.socket_timeout, None
        try:
            async with asyncio.timeout(seconds):
                await kind.send_packed_command(self, *args, **options)
        except TimeoutError:
            raise redis.TimeoutError("Timeout writing to socket") from None
        finally:
            # Two sends overlap on a pub/sub connection, and the later one found None.
            self.socket_timeout = seconds or self.socket_timeout

    return type(kind.__name__, (kind,), {"send_packed_command": send_packed_command})
