"""A Redis and a Sentinel on each of three hosts, and the faults that only those can have."""

import asyncio
import signal
import time
from contextlib import asynccontextmanager, suppress

import redis.asyncio

from tests.chaos.database import Database
from tests.chaos.network import HOSTS, partition
from tests.chaos.record import Blow
from tests.redis_sentinel import SERVICE, Configured
from tests.waiting import until

_PORT, _SENTINEL_PORT = 6379, 26379
_SPLIT_SECONDS = 3
"""For so long there are two primaries, each with a daemon that the platforms reach."""
_SENDING_SECONDS = 0.5
"""From the replicas' answer until the platform has the part."""


class _OnHost(Configured):
    def __init__(self, host, port, lines, *options):
        listening = ("--bind", host.address, "--port", str(port), "--protected-mode", "no")
        super().__init__(lines, *options, *listening)
        self.host = host

    def command(self):
        return [*self.host.prefix, *super().command()]


class Replicated(Database):
    url = f"redis+sentinel://{','.join(host.address for host in HOSTS)}/{SERVICE}"

    def __init__(self, stack):
        first = f"{HOSTS[0].address} {_PORT}"
        durable = ["appendonly yes", "appendfsync always", "repl-diskless-sync-delay 0"]
        watching = [
            f"sentinel monitor {SERVICE} {first} 2",
            f"sentinel down-after-milliseconds {SERVICE} 2000",
            f"sentinel failover-timeout {SERVICE} 6000",
        ]
        self.servers, self.sentinels = {}, {}
        for host in HOSTS:
            lines = durable if host is HOSTS[0] else [*durable, f"replicaof {first}"]
            self.servers[host] = stack.enter_context(_OnHost(host, _PORT, lines))
        for host in HOSTS:
            sentinel = _OnHost(host, _SENTINEL_PORT, watching, "--sentinel")
            self.sentinels[host] = stack.enter_context(sentinel)
        self._clients = {
            host: redis.asyncio.Redis.from_url(server.url, decode_responses=True, socket_timeout=2)
            for host, server in self.servers.items()
        }

    @property
    def client(self):
        return self._clients[self.primary]

    @property
    def primary(self):
        """Its host, by the Sentinel that knows of the latest failover."""
        latest = max(self._views(), key=lambda view: view["config-epoch"])
        return next(host for host in HOSTS if host.address == latest["ip"])

    def is_whole(self):
        """The Sentinels know each other and agree, and both replicas follow the primary."""
        primary = self.primary
        seen = {(v["ip"], v["flags"], v["num-other-sentinels"]) for v in self._views()}
        known = [each.client.sentinel_slaves(SERVICE) for each in self.sentinels.values()]
        links = [(r["flags"], r["master-host"], r["master-link-status"]) for k in known for r in k]
        is_linked = links == [("slave", primary.address, "ok")] * 6
        return is_linked and seen == {(primary.address, "master", 2)}

    async def close(self):
        for client in self._clients.values():
            await client.aclose()

    def _views(self):
        alive = (each for each in self.sentinels.values() if each.process.poll() is None)
        return [each.client.sentinel_master(SERVICE) for each in alive]


async def kill_primary(stage):
    async with _failover(stage) as (host, replaced):
        stage.database.servers[host].kill()
        await replaced()
        await asyncio.to_thread(stage.database.servers[host].start)


async def cut_off_primary(stage):
    async with _failover(stage) as (host, replaced):
        with partition(host):
            await replaced()
            await asyncio.sleep(_SPLIT_SECONDS)


async def lose_primarys_host(stage):
    """Its network fails, and then its power."""
    async with _failover(stage) as (host, replaced):
        servers = stage.database.servers[host], stage.database.sentinels[host]
        with partition(host):
            await asyncio.sleep(_SPLIT_SECONDS)
            for server in servers:
                server.kill()
            for member in stage.fleet.members:
                if member.host is host:
                    member.signal(signal.SIGKILL)
            await replaced()
        for server in servers:
            await asyncio.to_thread(server.start)


async def ask_for_failover(stage):
    async with _failover(stage) as (_, replaced):
        stage.database.sentinels[stage.dice.choice(HOSTS)].client.sentinel_failover(SERVICE)
        await replaced()


async def cut_off_replica(stage):
    others = [host for host in HOSTS if host is not stage.database.primary]
    async with _failover(stage):
        with partition(stage.dice.choice(others)):
            await asyncio.sleep(2 * _SPLIT_SECONDS)


async def until_whole(database):
    for _ in range(600):
        with suppress(redis.RedisError):
            if database.is_whole():
                return
        await asyncio.sleep(0.2)
    raise AssertionError("the Sentinels did not put the three servers together again")


@asynccontextmanager
async def _failover(stage):
    """Give the primary's host, and a way to wait until there is another."""
    database, began = stage.database, time.monotonic()
    host = database.primary

    def struck():
        """Replies wait for replicas, so only a send that was under way can lose its receipt."""
        stage.record.blows.append(Blow("failover", began, time.monotonic() + _SENDING_SECONDS))

    asyncio.get_running_loop().call_soon(struck)  # Each fault is in place by its first `await`.
    yield host, lambda: until(lambda: database.primary is not host, 90)
    await until_whole(database)


FAILOVERS = {
    "primary killed": kill_primary,
    "primary cut off": cut_off_primary,
    "primary's host lost": lose_primarys_host,
    "SENTINEL FAILOVER": ask_for_failover,
    "replica's host cut off": cut_off_replica,
}
