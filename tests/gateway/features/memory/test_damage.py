"""A tenant's search index is damaged, in a running daemon or a stopped one."""

import sqlite3
from contextlib import closing

import pytest

from tests.gateway.features.memory.remembering import forget, holders, obedient, prompt, use
from tests.site import ADA, MEMBER
from tests.waiting import until

SECRET = "zanzibar"


def overwrite(path, start, size=None):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * (size or path.stat().st_size - start))


def overwrite_table(name):
    def damage(path):
        with closing(sqlite3.connect(path)) as db:
            query = "SELECT rootpage FROM sqlite_schema WHERE name = ?"
            (page,) = db.execute(query, (name,)).fetchone()
        overwrite(path, (page - 1) * 4096, 100)

    return damage


DAMAGE = {
    "header": lambda path: overwrite(path, 0, 100),
    "all but the first page": lambda path: overwrite(path, 4096),
    "entries": overwrite_table("entries"),
    "terms": overwrite_table("words_data"),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:10_000]),
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


@pytest.fixture
async def index(site, model, telegram):
    """It holds a document, a memory and a history."""
    site.use_private_redis()
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(MEMBER)}"}
    model.answer_with(obedient)
    (folder := site.data_dir / "tenants/acme/knowledge").mkdir(parents=True)
    (folder / "refunds.md").write_text("Refunds take 14 days.")
    await site.start()
    await use(site, ADA, "memory_save", content=f"Ada's boat is called {SECRET}")
    await site.ask(ADA, "The mooring is number 77")
    await use(site, ADA, "search-session-memory", query="mooring")
    await site.ask(ADA, "/new")
    return site.data_dir / "indexes/acme.db"


@each_damage
async def test_the_first_turn_has_its_knowledge_and_memories(site, model, telegram, index, damage):
    await site.stop()
    damage(index)
    await site.start()

    await site.ask(ADA, "A refund for my boat?")

    assert "14 days" in prompt(model.requests[-1])
    assert SECRET in prompt(model.requests[-1])
    assert "number 77" in await use(site, ADA, "search-session-memory", query="mooring")
    (notice,) = await until(lambda: telegram.replies(telegram.user(MEMBER)))
    assert "index of acme" in notice


@pytest.mark.parametrize(
    "damage",
    [DAMAGE["all but the first page"], lambda path: path.unlink(), lambda p: p.write_bytes(b"")],
    ids=["overwritten", "deleted", "emptied"],
)
async def test_a_running_daemon_recovers_too(site, model, index, damage):
    damage(index)

    assert "14 days" in await use(site, ADA, "rag_query", query="refund")
    assert SECRET in await use(site, ADA, "memory_recall", query="boat")
    assert "number 77" in await use(site, ADA, "search-session-memory", query="mooring")


@each_damage
async def test_erasure_goes_through(site, index, damage):
    await site.stop()
    damage(index)
    await site.start()

    await forget(site, ADA)

    await until(lambda: not holders(site.data_dir, SECRET))


async def test_damage_that_no_query_meets_is_seen_by_the_doctor_and_the_sweep(site, index):
    await site.stop()
    overwrite_table("by_space")(index)

    report = await site.run("doctor")
    assert report.status == 1
    assert f"index acme: {index} is damaged" in report.out

    gateway = await site.start()
    async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
        await shelf.sweep()
    assert "14 days" in await use(site, ADA, "rag_query", query="refund")
    assert "indexes: none is damaged" in (await site.run("doctor")).out
