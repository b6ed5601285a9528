import asyncio
import random
import subprocess
import tracemalloc

import numpy as np
import pytest

from agent.search import IndexEntry, LocalVectors, NewerFormat, PgVectors, SearchIndex
from agent.search.merging import merge
from tests.fakes.postgres import find_binaries, postgres
from tests.fakes.topic_embedder import TOPICS, TopicEmbedder
from tests.waiting import until


@pytest.fixture(scope="module")
def dsn():
    with postgres() as address:
        yield address


@pytest.fixture(params=["local", "pgvector"])
async def vectors(request, tmp_path):
    local = request.param == "local"
    backend = LocalVectors(tmp_path / "v") if local else PgVectors(request.getfixturevalue("dsn"))
    yield backend
    for scope in ("ada", "bob"):
        await backend.delete(scope, None)
    await backend.close()


@pytest.fixture
def embedder():
    return TopicEmbedder()


@pytest.fixture
async def index(tmp_path, embedder, vectors):
    index = SearchIndex(tmp_path / "index.db", embedder, vectors, retry_after=0)
    yield index
    await index.close()


async def add(index, *texts, scope="ada"):
    await index.add([IndexEntry(id=text, scope=scope, text=text) for text in texts])
    await index.embed_pending()


async def found(index, query):
    return [hit.entry.text for hit in await index.search(query, ["ada"])]


async def test_keywords_and_meaning_are_merged_within_the_scope(index):
    await add(index, *(f"dog {n}" for n in range(60)), scope="bob")
    await add(index, "a puppy in a car", "my dog", "a vehicle")
    hits = await index.search("dog", ["ada"])
    assert [hit.entry.text for hit in hits] == ["my dog", "a puppy in a car"]
    assert hits[0].score == 1 > hits[1].score


async def test_only_ranks_count_so_second_in_both_beats_a_far_better_keyword_match(index):
    both = "red puppy in a car, and many more words than that"
    await add(index, "red kite red kite", both, "a puppy")
    assert await found(index, "red kite dog") == [both, "red kite red kite", "a puppy"]


def test_middling_ranks_in_both_lists_do_not_bury_the_first_of_either():
    assert merge([1, 2, 3, 4, 5, 99], [11, 12, 13, 14, 2, 99]) == [
        2,
        1,
        11,
        12,
        3,
        13,
        4,
        14,
        5,
        99,
    ]


async def test_a_failing_embedder_leaves_keywords_and_catches_up_by_itself(index, embedder):
    embedder.down = True
    await add(index, "a puppy")
    assert not await index.embed_pending()
    assert (await found(index, "puppy"), await found(index, "dog")) == (["a puppy"], [])
    embedder.down = False
    await until(lambda: found(index, "dog"))


async def test_one_refused_text_holds_up_no_other(index):
    await add(index, "poison", "a puppy")
    assert (await found(index, "dog"), await found(index, "poison")) == (["a puppy"], ["poison"])


@pytest.mark.parametrize(
    "changed", [("other", TOPICS[::-1]), ("topics", [*TOPICS[::-1], ("wider",)])]
)
async def test_a_changed_embedder_is_noticed(index, vectors, tmp_path, changed):
    await add(index, "a puppy", "a scheme")
    later = SearchIndex(tmp_path / "index.db", TopicEmbedder(*changed), vectors)
    assert await until(lambda: found(later, "dog")) == ["a puppy"]
    await later.close()


async def test_unchanged_text_is_not_embedded_again(index, embedder):
    await add(index, "a puppy")
    await add(index, "a puppy")
    assert embedder.texts == ["a puppy"]


async def test_a_deleted_entry_leaves_no_vector_even_while_being_embedded(index, embedder, vectors):
    async def slow(texts, embed=embedder.embed):
        began.set()
        await deleted.wait()
        return await embed(texts)

    began, deleted = asyncio.Event(), asyncio.Event()
    await add(index, "my dog")
    assert await vectors.nearest("topics|3|", ["ada"], [1, 0, 0], 5) == [("ada", "my dog")]
    embedder.embed = slow
    adding = asyncio.create_task(add(index, "a puppy"))
    await began.wait()
    await index.delete("ada", ["my dog", "a puppy"])
    deleted.set()
    await adding
    assert await vectors.nearest("topics|3|", ["ada"], [1, 0, 0], 5) == []


async def test_the_nearest_of_thousands_is_found_also_after_most_are_deleted(vectors):
    dice = random.Random(1)
    stored = {("ada", str(n)): [dice.gauss(0, 1) for _ in range(70)] for n in range(2500)}
    await vectors.put("space", stored)
    query = [value + dice.gauss(0, 0.5) for value in stored["ada", "7"]]
    assert await vectors.nearest("space", ["ada"], query, 1) == [("ada", "7")]
    await vectors.delete("ada", [str(n) for n in range(2450)])
    close = {k for k, v in list(stored.items())[2450:] if sum(map(float.__mul__, v, query)) > 0}
    assert set(await vectors.nearest("space", ["ada"], query, 50)) == close


async def test_a_newer_table_is_refused(dsn):
    import asyncpg

    backend, admin = PgVectors(dsn), await asyncpg.connect(dsn)
    await backend.delete("ada", None)
    await backend.close()
    await admin.execute("UPDATE pulsegate_vectors_format SET version = version + 1")
    try:
        with pytest.raises(NewerFormat):
            await backend.delete("ada", None)
    finally:
        await admin.execute("UPDATE pulsegate_vectors_format SET version = version - 1")
        await admin.close()


async def test_memory_does_not_grow_with_every_scope_that_was_ever_searched(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.search.vectors.SCOPES_KEPT", 5)
    vectors, vector, held = LocalVectors(tmp_path / "vectors.db"), [1.0] * 512, []
    tracemalloc.start()
    for scope in map(str, range(40)):
        await vectors.put("space", {(scope, str(number)): vector for number in range(100)})
        assert await vectors.nearest("space", [scope, "0"], vector, 1)
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        held.append(len(tracemalloc.take_snapshot().filter_traces([arrays]).traces))
    tracemalloc.stop()
    await vectors.close()

    assert held[-1] <= held[10]


def test_the_tests_server_runs_from_a_folder_that_only_its_owner_can_enter(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    (home / "bin").symlink_to(find_binaries())

    with postgres(home / "bin") as dsn:
        ask = [home / "bin/psql", dsn, "-qAtc", "CREATE EXTENSION vector; SELECT '[1]'::vector"]
        assert subprocess.check_output(ask, text=True) == "[1]\n"
