from collections import defaultdict
from datetime import datetime

import pytest

from agent.loop import run_loop
from agent.messages import Message
from agent.models.scripted import ScriptedModel, calls
from agent.run import Identity, Run
from agent.search import IndexEntry, SearchIndex
from agent.sessions import Compactor, MemoryLedger, Session, erase
from agent.sessions.rows import tombstone
from agent.sessions.search import HistorySearch
from agent.sessions.search_tools import MORE, NOTHING
from tests.agent.sessions.contract import chat, exchange

ADA = Identity(tenant="acme", session="ada", person="ada")


class Pets:
    """An embedder that knows that a puppy is a dog."""

    name = "pets"

    def __init__(self):
        self.seen = []

    async def embed(self, texts):
        self.seen += texts
        return [[1, 0] if "puppy" in text or "dog" in text else [0, 1] for text in texts]


class World:
    def __init__(self, index):
        self.ledgers = defaultdict(MemoryLedger)
        self.history = HistorySearch(index, lambda *key: self.ledgers[key], self.visible)

    async def visible(self, who):
        return ["lobby", *([who.person] if who.person else [])]

    def session(self, name, tenant="acme"):
        return Session(self.ledgers[tenant, name], tenant=tenant, name=name)

    async def found(self, query, who=ADA, **options):
        return [hit.text for hit in await self.history.search(who, query, **options)]

    async def use(self, name, who=ADA, **arguments):
        model, session = ScriptedModel(calls(name, **arguments), "ok"), self.session(who.session)
        run = Run(model=model, identity=who, journal=session, tools=self.history.tools())
        await session.append((await run_loop(run, chat(f"find {arguments}"))).unsaved)
        return model.requests[-1].messages[-1].content


@pytest.fixture
async def world(tmp_path):
    index = SearchIndex(tmp_path / "index.db")
    yield World(index)
    await index.close()


async def test_compacted_history_is_found_once_with_its_id_kind_and_origin(world):
    said = Message(role="user", origin="slack", content="The locker is number 41", created_at=0)
    session = world.session("ada")
    await session.append([said, *chat(*["filler"] * 30), *exchange("locker audit passed")])
    await Compactor().compact(session, ScriptedModel("Talk of a locker."))

    result = await world.use("search-session-memory", query="locker number")

    first, second = result.split("\n\n")
    assert (
        first
        == f"1. [id {said.id}, episodic, from slack, 1970-01-01 00:00] The locker is number 41"
    )
    assert "instrumental, from tool" in second
    assert "2." not in await world.use("search-session-memory", query="locker number", topK=1)


def said_at(text, moment, role="user"):
    return Message(
        role=role, content=text, created_at=datetime.fromisoformat(f"{moment}Z").timestamp()
    )


def texts_in(result):
    return [line.rpartition("] ")[2] for line in result.split("\n\n")]


async def test_what_was_said_ranks_above_any_amount_of_tool_output(world):
    session = world.session("ada")
    await session.append(chat("After some thought, and a long walk, we settled the budget at nine"))
    await session.append([m for n in range(300) for m in exchange(f"budget budget {n}")])

    first, second, more = texts_in(await world.use("search-session-memory", query="budget", topK=2))

    assert (first[-7:], second[:13], more) == ("at nine", "budget budget", MORE)


async def test_dates_and_speakers_narrow_a_search_before_it_ranks(world):
    await world.session("ada").append(
        [
            said_at("lunch was soup, as it is so often", "2026-03-02T00:00"),
            said_at("Soup is a fine lunch", "2026-03-02T23:59", "assistant"),
            *(said_at("lunch", "2026-03-03T00:00") for _ in range(300)),
        ]
    )
    monday = {"since": "2026-03-02", "until": "2026-03-02"}
    asked, answered = "lunch was soup, as it is so often", "Soup is a fine lunch"

    async def found(**arguments):
        return texts_in(await world.use("search-session-memory", **arguments))

    assert await found(**monday) == [asked, answered]
    assert await found(query="lunch", speaker="user", **monday) == [asked]
    assert await found(query="lunch", speaker="assistant") == [answered]
    assert await found(query="lunch", until="2026-03-01") == [NOTHING]
    assert "no date" in (await found(since="last week"))[0]
    assert "Nobody is called" in (await found(speaker="Zed"))[0]


async def test_a_session_that_was_indexed_without_dates_is_indexed_again(tmp_path):
    world = World(index := SearchIndex(tmp_path / "index.db"))
    await world.session("ada").append(chat("walrus"))
    scope, seal = '["history", "acme", "ada"]', (await world.session("ada").ledger.read(0))[-1]
    old = IndexEntry(id="0:0", scope=scope, source="ada", text="walrus")
    await index.advance(scope, "ada", f"1 {seal}", [old])

    assert await world.found("walrus", speakers=["user"]) == ["walrus"]
    await index.close()


async def test_nothing_private_is_found_by_another_person_a_group_or_a_tenant(world):
    for tenant, name in [("acme", "ada"), ("acme", "bob"), ("acme", "lobby"), ("globex", "ada")]:
        await world.session(name, tenant).append(chat(f"secret of {tenant} {name}"))
    in_group = Identity(tenant="acme", session="ops", person="ada", group="ops")

    assert await world.found("secret") == ["secret of acme ada"]
    assert sorted(await world.found("secret", everywhere=True)) == [
        "secret of acme ada",
        "secret of acme lobby",
    ]
    assert await world.found("secret", in_group, everywhere=True) == ["secret of acme lobby"]
    assert "acme lobby" in await world.use("search-tenant-memory", query="secret")
    assert "Bad arguments" in await world.use("search-tenant-memory", query="x", tenant="globex")


async def test_search_by_meaning_embeds_each_message_once(tmp_path):
    pets = Pets()
    index = SearchIndex(tmp_path / "index.db", pets)
    world = World(index)
    await world.session("ada").append(chat("We got a puppy", "Lovely"))
    assert pets.seen == []
    await world.history.catch_up("acme", "ada")
    await world.session("ada").append(chat("Lunch?"))

    assert await world.found("dog") == ["We got a puppy"]
    assert sorted(pets.seen) == ["Lovely", "Lunch?", "We got a puppy", "dog"]
    await index.close()


async def test_a_long_message_is_found_by_the_part_that_matches(world):
    await world.session("ada").append(chat("Plain words. " * 900 + "The walrus is here."))

    [text] = await world.found("walrus")
    assert text.endswith("The walrus is here.")
    assert len(text) <= 1_200


async def test_erased_text_leaves_the_index_and_old_search_results(world, tmp_path):
    secret = chat("my diagnosis is xylophonia", "noted")
    await world.session("ada").append(secret)
    assert "xylophonia" in await world.use("search-session-memory", query="diagnosis")

    await erase(world.session("ada"), ids=[secret[0].id])
    await world.history.sweep()

    assert not any(b"xylophon" in file.read_bytes() for file in tmp_path.glob("index.db*"))
    assert "xylophonia" not in "".join(await world.session("ada").ledger.read(0))
    assert await world.found("noted") == ["noted"]


async def test_an_erasure_that_was_cut_short_still_hides_the_text(world):
    session = world.session("ada")
    await session.append(chat("walrus"))
    assert await world.found("walrus") == ["walrus"]

    await session.ledger.rewrite({0: tombstone((await session.ledger.read(0))[0])})

    assert await world.found("walrus") == []


async def test_a_session_that_was_deleted_and_begun_again_is_indexed_afresh(world):
    await world.session("ada").append(chat("old walrus"))
    await world.found("walrus")
    world.ledgers.clear()
    await world.session("ada").append(chat("new walrus"))

    assert await world.found("walrus") == ["new walrus"]
