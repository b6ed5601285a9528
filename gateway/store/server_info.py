"""What a Redis says of itself, for `pulsegate doctor` and the operator."""

import time
from contextlib import suppress
from dataclasses import dataclass

from redis import ResponseError

from gateway.store.replicas import NotReplicated
from gateway.store.store import Store


@dataclass(frozen=True, slots=True)
class RedisFacts:
    version: tuple[int, ...]
    append_only: bool
    fsync: str | None
    """None where CONFIG is disabled, as it is on most hosted servers."""
    eviction: str
    is_cluster: bool
    is_replica: bool
    replicas: int
    """Those that are linked to it. A frozen one counts for a minute."""
    replication_fault: str
    seconds_ahead: float
    """Of its clock, against ours."""


async def redis_facts(store: Store) -> RedisFacts:
    client, fsync = store.client, None
    info = await client.info()
    with suppress(ResponseError):
        fsync = (await client.config_get("appendfsync")).get("appendfsync")
    asked = time.time()
    seconds, microseconds = await client.time()
    return RedisFacts(
        version=tuple(map(int, str(info["redis_version"]).split(".")[:2])),
        append_only=bool(info.get("aof_enabled")),
        fsync=fsync,
        eviction=info.get("maxmemory_policy", "noeviction"),
        is_cluster=bool(info.get("cluster_enabled")),
        is_replica=info.get("role") == "slave",
        replicas=info.get("connected_slaves", 0),
        seconds_ahead=seconds + microseconds / 1e6 - (asked + time.time()) / 2,
        replication_fault=await replication_fault(store),
    )


async def replication_fault(store: Store) -> str:
    """Why a write would not count as replicated now, or ""."""
    try:
        await store.confirm_writes()
    except NotReplicated as error:
        return str(error).rstrip(".")
    return ""
