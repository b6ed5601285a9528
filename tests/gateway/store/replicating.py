"""A site on a real primary and its replica, and ways to part the two."""

import signal
from contextlib import contextmanager

import pytest

from gateway.store import replicas
from gateway.store.server_info import replication_fault
from tests.redis_sentinel import Trio, plain
from tests.waiting import until


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """Whatever must succeed is tried until it does, as a platform would."""
    monkeypatch.setattr(replicas, "WAIT_SECONDS", 0.1)


@pytest.fixture
def impatient(monkeypatch):
    """Turns and replies go on as soon as too few answer."""
    monkeypatch.setattr(replicas, "PATIENCE_SECONDS", 0)


@pytest.fixture
async def trio(bare_site, monkeypatch):
    """The site reaches the primary itself, so that no Sentinel can replace it."""
    monkeypatch.setattr(replicas, "PATIENCE_SECONDS", replicas.PATIENCE_SECONDS * 100)
    with Trio(plain) as trio:
        trio.sentinel.kill()
        bare_site.settings |= {"redis_url": f"redis://127.0.0.1:{trio.ports[0]}", "replicas": 1}
        yield trio
        await bare_site.close()


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def cut_off(trio):
    """The replica copies nothing more."""
    trio.replica.client.replicaof("NO", "ONE")


async def fail_over(trio):
    """After `cut_off`. The primary's address then has only what the replica had."""
    primary, replica = trio.primary.client, trio.replica.client
    primary.replicaof("127.0.0.1", trio.ports[1])
    await until(lambda: primary.info("replication")["master_link_status"] == "up")
    primary.replicaof("NO", "ONE")
    replica.replicaof("127.0.0.1", trio.ports[0])


def waits(server):
    return server.client.info("commandstats").get("cmdstat_wait", {}).get("calls", 0)


def history(trio):
    ledgers = trio.primary.client.keys("pg:ledger:*")
    return str([trio.primary.client.lrange(each, 0, -1) for each in ledgers])


async def until_replicated(store):
    async def is_replicated():
        return not await replication_fault(store)

    await until(is_replicated)


async def until_it_waits(trio):
    """For long enough that whatever did not wait would have happened."""
    before = waits(trio.primary)
    await until(lambda: waits(trio.primary) > before + 3)


async def until_a_tool_waits(trio):
    await until(lambda: "Miso" in history(trio))
    await until_it_waits(trio)
