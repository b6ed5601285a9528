"""redis-py's connection pools, made fair, and quick to follow a failover."""

import asyncio
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import redis
import redis.asyncio

from agent.shares import Party, Places, current_party
from gateway.background import Background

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
            await self._places.take(party, patience=30)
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
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._background = Background()
        self._following: asyncio.Task[None] | None = None
        self._silent: dict[Any, asyncio.Task[Any]] = {}
        """The Sentinels that failed to answer, and the latest try to reach each."""

    async def get_connection(self, *_: Any, **__: Any) -> Any:
        self._following = self._following or self._background.spawn(self._follow())
        return await super().get_connection()

    async def aclose(self) -> None:
        await self._background.close()
        await super().aclose()
        await self.sentinel_manager.aclose()

    async def is_being_replaced(self, primary: tuple[str, int]) -> bool:
        """Every Sentinel is asked, since at first only the one that leads a failover knows of it.

        One that has missed a failover is not believed, and one that is silent is not waited for.
        """
        for sentinel, tried in self._silent.items():
            if tried.done():
                self._silent[sentinel] = self._background.spawn(self._view_of(sentinel))
        heard = (each for each in self.sentinel_manager.sentinels if each not in self._silent)
        asked = {each: self._background.spawn(self._view_of(each)) for each in heard}
        views = [view for view in await asyncio.gather(*asked.values()) if view]
        self._silent |= {each: tried for each, tried in asked.items() if not tried.result()}
        latest = max((view["config-epoch"] for view in views), default=0)
        return self.master_address != primary or any(
            (view["ip"], view["port"]) != primary or "failover_in_progress" in view["flags"]
            for view in views
            if view["config-epoch"] == latest
        )

    async def _view_of(self, sentinel: Any) -> Any:
        """What it says of the primary, or None."""
        with suppress(redis.RedisError):
            view = (await sentinel.sentinel_masters()).get(self.service_name)
            self._silent.pop(sentinel, None)
            return view
        return None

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
