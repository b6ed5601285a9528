"""Connections to Redis, and the scripts that run there."""

import time
from functools import cache
from importlib.resources import files
from typing import Any

import redis
import redis.asyncio
from pydantic_core import to_json
from redis.connection import parse_url

from agent.messages import new_id
from gateway.config.redis_url import parse_redis_url
from gateway.problem import OperatorError
from gateway.store.keys import milliseconds
from gateway.store.pools import BlockingSentinelPool, FairPool, SentinelPool

StoreError = redis.RedisError
"""Redis is away, full or refusing. Whatever was being done must be tried again."""

# Commands are never retried blindly: a write whose answer was lost may have been applied.
_OPTIONS: dict[str, Any] = {"protocol": 2, "socket_timeout": 10, "socket_connect_timeout": 10}
_SENTINEL_OPTIONS = _OPTIONS | {"socket_timeout": 1, "socket_connect_timeout": 1}


def connect(url: str, connections: int) -> redis.asyncio.Redis:
    options = {"max_connections": connections, "decode_responses": True}
    pool = _pool(url, FairPool, SentinelPool, redis.asyncio.Sentinel, options)
    return redis.asyncio.Redis.from_pool(pool)


def connect_blocking(url: str) -> redis.Redis:
    """For RQ, which runs in threads."""
    pool = _pool(url, redis.ConnectionPool, BlockingSentinelPool, redis.Sentinel, {})
    return redis.Redis.from_pool(pool)


def _pool(url: str, direct: Any, managed: Any, sentinels: Any, options: dict[str, Any]) -> Any:
    where, options = parse_redis_url(url), _OPTIONS | options
    try:
        pool = direct.from_url(where.plain, **options)
        # An option that redis-py does not know would otherwise fail at the first command.
        pool.connection_class(**pool.connection_kwargs)
    except (TypeError, ValueError, StoreError) as error:
        raise OperatorError(
            f"gateway.redis_url has an option that cannot be used: {error}"
        ) from None
    if not where.sentinels:
        return pool
    options |= parse_url(where.plain)  # type: ignore[no-untyped-call]
    options["ssl"] = options.pop("connection_class", None) is not None
    tls = {name: value for name, value in options.items() if name.startswith("ssl")}
    asking = _SENTINEL_OPTIONS | tls | where.sentinel_login
    manager = sentinels(where.sentinels, sentinel_kwargs=asking)
    return managed(service_name=where.service, sentinel_manager=manager, **options)


@cache
def _source(names: tuple[str, ...]) -> str:
    folder = files(__package__) / "lua"
    return "\n".join((folder / f"{name}.lua").read_text("utf-8") for name in ("shared", *names))


class Script:
    """Files from lua/, joined in order. Arguments arrive there as the table `input`."""

    def __init__(self, client: redis.asyncio.Redis, lease_seconds: float, *names: str) -> None:
        self._script = client.register_script(_source(names))
        self._lease_ms = milliseconds(lease_seconds)

    def new_token(self) -> str:
        """The `nonce` for a call that may grant a lease."""
        return f"{self._lease_ms}-{new_id()}"

    async def __call__(self, nonce: str = "", **arguments: Any) -> Any:
        given = {"now": milliseconds(time.time()), "lease_ms": self._lease_ms}
        return await self._script(args=[to_json(given | arguments | {"nonce": nonce or new_id()})])
