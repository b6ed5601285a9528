"""Erasure and retention cost what they erase, however many others there are."""

import asyncio
import time
from collections import Counter

import pytest

from agent.messages import Message
from agent.sessions import erase
from gateway.config.load import load_config
from gateway.features.history.compaction import open_session
from gateway.features.memory.indexes import TenantIndex
from gateway.store import log_rewrites
from gateway.store.ledger import RedisLedger
from gateway.store.open import open_store
from tests.gateway.features.memory.remembering import forget, holders
from tests.site import ADA
from tests.waiting import until

DAY = 24 * 3600
CHATS = 12


@pytest.fixture
def reads(monkeypatch):
    """How often each session's history is read."""
    counted, read = Counter(), RedisLedger.read

    async def counting(self, *bounds):
        counted[self._session] += 1
        return await read(self, *bounds)

    monkeypatch.setattr(RedisLedger, "read", counting)
    return counted


@pytest.fixture
def followed(monkeypatch):
    """The sessions whose erasure the index has followed."""
    sessions, follow = set(), TenantIndex.follow_erasures

    async def noting(self, erased):
        await follow(self, erased)
        sessions.update(who.session for who in erased)

    monkeypatch.setattr(TenantIndex, "follow_erasures", noting)
    return sessions


async def indexed_chats(gateway, word, first=0):
    sessions = [f"person:telegram:{number}" for number in range(first, first + CHATS)]
    async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
        for session in sessions:
            await open_session(gateway.store, "acme", session).append(
                [Message(role="user", content=word)]
            )
            await shelf.history.catch_up("acme", session)
    return sessions


async def test_forgetting_reads_nobody_elses_history(site, reads, followed):
    others = await indexed_chats(await site.start(), "figs")
    await site.ask(ADA, "Hello")
    reads.clear()

    await forget(site, ADA)
    await until(lambda: "person:ada" in followed)

    assert reads["person:ada"]
    assert reads.keys().isdisjoint(others)


async def test_retention_reads_only_the_chats_that_are_old(site, clock, reads, followed):
    site.use_private_redis()
    site.tenant["retention"] = {"history": "10d"}
    gateway = await site.start()
    old = await indexed_chats(gateway, "zqxjkvw")
    clock.advance(9 * DAY)
    young = await indexed_chats(gateway, "figs", first=CHATS)

    async def has_looked():
        due = await gateway.store.client.zscore("pg:due", "old-history acme")
        return due / 1000 > time.time() + DAY / 2

    await until(has_looked)
    reads.clear()

    clock.advance(2 * DAY)
    await until(lambda: followed.issuperset(old))
    await site.drain()
    clock.advance(600)

    await until(lambda: not holders(site.data_dir, "zqxjkvw"))
    assert reads.keys().isdisjoint(young)
    assert holders(site.data_dir, "figs")


async def test_a_sweep_reads_only_what_changed_and_gets_past_a_damaged_file(site, reads):
    gateway = await site.start()
    damaged, erased, *_ = await indexed_chats(gateway, "figs")
    for session in (damaged, erased):
        await erase(open_session(gateway.store, "acme", session))
        await RedisLedger(gateway.store, "acme", session).archive(whole=True)
    next(gateway.store.history_dir("acme", damaged).glob("0*")).unlink()
    reads.clear()

    async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
        await shelf.sweep()
        assert reads.keys() == {damaged, erased}
        reads.clear()
        await shelf.sweep()

    assert reads.keys() == {damaged}


async def test_rewrites_are_shared_and_rest_ten_times_as_long_as_they_took(site, monkeypatch):
    spans, is_running, may_end = [], asyncio.Event(), asyncio.Event()

    async def rewrite(store):
        began = time.monotonic()
        is_running.set()
        await may_end.wait()
        spans.append((began, time.monotonic()))

    monkeypatch.setattr(log_rewrites, "_rewrite", rewrite)
    async with open_store(load_config(site.write()).gateway) as store:
        first = asyncio.create_task(log_rewrites.rewrite_log(store))
        await is_running.wait()
        later = asyncio.gather(*(log_rewrites.rewrite_log(store) for _ in range(5)))

        async def all_wait():
            return await store.client.llen("pg:unrewritten") == 6

        await until(all_wait)
        may_end.set()
        await asyncio.gather(first, later)
        await log_rewrites.rewrite_if_owed(store)

    (began, ended), (next_began, _) = spans
    assert next_began - ended >= 10 * (ended - began) - 0.002
