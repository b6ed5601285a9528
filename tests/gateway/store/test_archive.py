import asyncio
from unittest.mock import Mock

import pytest

from agent.sessions import Batch, LedgerError
from channels.messages import Address, InboundMessage, Sender
from gateway.records import NOBODY, Entry
from gateway.store.archive import Archive
from gateway.store.change import Change
from gateway.store.ledger import RedisLedger
from gateway.store.store import Store
from tests.agent.sessions.contract import LedgerContract


class EagerLedger(RedisLedger):
    async def append(self, batch):
        await super().append(batch)
        await self.archive()


class IdleLedger(RedisLedger):
    async def append(self, batch):
        await super().append(batch)
        await self.archive(whole=True)


@pytest.fixture
async def store(redis, tmp_path):
    store = Store(redis.url, data_dir=tmp_path)
    yield store
    await store.close()


@pytest.fixture
def ledger(store):
    return RedisLedger(store, "acme", "person:ada")


class TestArchivedLedger(LedgerContract):
    @pytest.fixture
    def open_ledger(self, store):
        return lambda name: EagerLedger(store, "default", name)


async def fill(ledger, start, stop, text="row"):
    for position in range(start, stop):
        await ledger.append(Batch(position, [f"{text} {position}"], window_start=position))


def snapshot(client):
    """Return what puts Redis back as it is now."""
    dumps = {key: client.dump(key) for key in client.scan_iter()}

    def restore():
        client.flushall()
        for key, dumped in dumps.items():
            client.restore(key, 0, dumped)

    return restore


async def test_files_that_are_ahead_of_redis_are_never_read_and_then_replaced(ledger, redis):
    """So it is after a crash in mid-move, and after a backup that took Redis before the files."""
    await fill(ledger, 0, 3)
    await ledger.archive()
    await fill(ledger, 3, 5)
    restore = snapshot(redis.client)
    for position in range(5, 9):
        await fill(ledger, position, position + 1, "lost")
        await ledger.archive()
    restore()

    assert await ledger.read(0) == [f"row {n}" for n in range(5)]
    await fill(ledger, 5, 12)
    await ledger.archive()
    assert await ledger.read(0) == [f"row {n}" for n in range(12)]
    assert redis.client.llen("pg:ledger:acme/person:ada") == 1


async def test_an_erasure_reaches_a_file_that_a_crash_left_behind(ledger, redis, tmp_path):
    await fill(ledger, 0, 3)
    restore = snapshot(redis.client)
    await ledger.archive()
    restore()

    await ledger.rewrite({0: "gone"})

    assert not [path for path in tmp_path.rglob("*.rows") if "row 0" in path.read_text()]


async def test_appends_moves_reads_and_erasures_at_once_lose_nothing(ledger):
    async def keep(work):
        while not writing.done():
            await work()

    async def check():
        rows = await ledger.read(0)
        assert [int(row.split()[1]) for row in rows] == list(range(len(rows)))

    async def write():
        for position in range(60):
            await fill(ledger, position, position + 1)
            if position % 10 == 9:
                await ledger.rewrite({position - 1: f"gone {position - 1}"})

    async def move():
        await ledger.archive()
        await asyncio.sleep(0.02)

    writing = asyncio.create_task(write())
    await asyncio.gather(writing, keep(move), keep(move), keep(check))

    assert await ledger.read(0) == [f"{'gone' if n % 10 == 8 else 'row'} {n}" for n in range(60)]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda path: path.unlink(), "Row 0 is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "Row 1 is missing"),
        (lambda path: path.write_text("pulsegate-history 2\n"), "format 2. Upgrade"),
    ],
)
async def test_a_bad_file_is_named_and_the_chat_goes_on(ledger, tmp_path, damage, complaint):
    await fill(ledger, 0, 3)
    await ledger.archive()

    damage(next(tmp_path.rglob("*.rows")))

    with pytest.raises(LedgerError, match=complaint):
        await ledger.read(0)
    assert (await ledger.window()).rows == ["row 2"]


async def wake(store):
    """As a message's turn does. Return the window's rows."""
    address = Address(channel="telegram", chat="1")
    message = InboundMessage(id="1", address=address, sender=Sender(id="1"), text="Hi")
    entry = Entry(
        kind="message", tenant="acme", session="person:ada", actor=NOBODY, message=message
    )
    await store.commit(Change().post(entry))
    claim = await store.mailboxes.claim("acme/person:ada")
    window = await RedisLedger(store, "acme", "person:ada", claim).window()
    await store.commit(store.mailboxes.finish(Change(), claim))
    return window.rows


class TestIdleLedger(LedgerContract):
    @pytest.fixture
    def open_ledger(self, store):
        return lambda name: IdleLedger(store, "default", name)


async def test_a_redis_from_any_moment_finds_its_rows_in_later_files(store, ledger, redis):
    """So it is after a kill at any step, after a failover, and in a backup."""
    rows, moments = [], []

    async def add(count, window_start=None):
        new = [f"row {len(rows) + n}" for n in range(count)]
        await ledger.append(Batch(len(rows), new, window_start))
        rows.extend(new)

    for step in (
        lambda: add(6),
        lambda: ledger.archive(whole=True),
        lambda: wake(store),
        lambda: add(2, window_start=3),
        ledger.archive,
        lambda: ledger.archive(whole=True),
        lambda: wake(store),
        lambda: ledger.archive(whole=True),
    ):
        await step()
        moments.append((snapshot(redis.client), list(rows), await ledger.window()))
    assert not redis.client.exists("pg:ledger:acme/person:ada")

    for restore, then, window in moments:
        restore()
        assert await ledger.read(0) == then
        assert await wake(store) == window.rows == then[window.start :]


async def test_an_erasure_that_dies_before_the_files_still_finds_the_words(
    store, ledger, monkeypatch
):
    await ledger.append(Batch(0, ["secret", "other"]))
    await ledger.archive(whole=True)
    await wake(store)
    with monkeypatch.context() as patch:
        patch.setattr(Archive, "rewrite", Mock(side_effect=OSError("killed")))
        with pytest.raises(OSError, match="killed"):
            await ledger.rewrite({0: "gone"})

    assert (await ledger.window()).rows == ["gone", "other"]
    assert await ledger.read(0) == ["secret", "other"]
