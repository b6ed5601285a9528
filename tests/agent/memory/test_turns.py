import asyncio
import time
from dataclasses import replace

import pytest

from agent.loop import run_loop
from agent.memory import (
    Memory,
    MemoryService,
    MemoryStore,
    RecallHook,
    Scope,
    Unsupported,
    consolidate,
    open_memory,
    own_scope,
    register_store,
    unregister_store,
)
from agent.messages import Message
from agent.models.scripted import ScriptedModel, calls
from agent.run import Identity, Run
from tests.agent.memory.contract import ADA, ADA_IN_OPS, ADAS, BOB, outgrow, shown, texts, turn
from tests.fakes.topic_embedder import TopicEmbedder
from tests.waiting import until

TEAM = Scope("acme", "team")
GUEST = Identity(tenant="acme", person="gus", team=False)


async def result(memory, identity, name, **arguments):
    return (await turn(memory, identity, "Go", calls(name, **arguments))).messages[-1]


async def test_the_four_tools_save_find_change_and_forget(memory):
    await result(memory, ADA, "memory_save", content="Likes tea")
    (saved,) = await memory.export(ADAS)
    await result(memory, ADA, "memory_update", id=saved.id, content="Likes mint tea")
    found = (await result(memory, ADA, "memory_recall", query="mint")).content
    assert saved.id in found
    assert "Likes mint tea" in found
    await result(memory, ADA, "memory_delete", id=saved.id)
    assert await memory.export(ADAS) == []


@pytest.mark.parametrize(
    ("who", "arguments"),
    [
        (ADA_IN_OPS, {"scope": "person"}),
        (ADA, {"scope": "group"}),
        (GUEST, {"scope": "team"}),
        (Identity(tenant="acme"), {}),
        (ADA, {"content": " "}),
        (ADA, {"content": "x" * 4001}),
        (ADA, {"person": "bob"}),
    ],
)
async def test_a_save_that_is_not_allowed_writes_nothing(memory, who, arguments):
    answer = await result(memory, who, "memory_save", **{"content": "tea"} | arguments)
    assert answer.status == "error"
    assert await memory.store.scopes("acme") == []


async def test_each_identity_is_shown_only_its_own_scopes(memory):
    await memory.save(ADA, "private tea")
    await memory.save(ADA_IN_OPS, "group tea")
    await memory.save(ADA, "team tea", "team")
    for who, expected in [
        (ADA, {"private tea", "team tea"}),
        (replace(ADA_IN_OPS, person="bob"), {"group tea", "team tea"}),
        (ADA_IN_OPS, {"group tea", "team tea"}),
        (Identity(tenant="acme"), {"team tea"}),
        (GUEST, set()),
    ]:
        lines = shown(await turn(memory, who, "tea")).splitlines()[1:]
        assert {line.partition("] ")[2] for line in lines} == expected


async def test_team_memory_changes_only_on_purpose(memory):
    saved = await memory.save(ADA, "Standup at nine", "team")
    refusal = await result(memory, BOB, "memory_update", id=saved.id, content="Bob is ill")
    assert 'scope="team"' in refusal.content
    await result(memory, BOB, "memory_update", id=saved.id, content="At ten", scope="team")
    assert texts(await memory.export(TEAM)) == ["At ten"]


async def test_recall_searches_once_in_a_run_by_meaning_and_adds_no_model_call(opened):
    embedder = TopicEmbedder()
    memory = opened(embedder=embedder)
    for text in ("Has a puppy", "Drives a car"):
        await memory.save(ADA, text)
    model = ScriptedModel(calls("anything"), "Done.")
    run = Run(model=model, identity=ADA, hooks=[RecallHook(memory)])
    await run_loop(run, [Message(role="user", content="my dog")])
    first, second = model.requests
    assert second.notes == ()
    assert first.notes[0] in second.messages[1].content
    assert first.notes[0].splitlines()[1].endswith("] Has a puppy")
    assert embedder.texts.count("my dog") == 1


async def test_empty_scopes_cost_no_embedding_and_no_note(opened):
    embedder = TopicEmbedder()
    assert (await turn(opened(embedder=embedder), ADA, "my dog")).notes == ()
    assert embedder.texts == []


async def test_with_no_match_the_five_latest_are_shown(memory):
    await outgrow(memory)
    for n in range(7):
        await memory.save(ADA, f"fact {n}")
    assert texts(await memory.recall(ADA, "dinner?")) == [f"fact {n}" for n in (6, 5, 4, 3, 2)]


@pytest.mark.parametrize(
    "worse",
    [{"created_at": time.time() - 90 * 86400}, {"importance": 0.1}, {"content": "tea b"}],
)
async def test_recency_importance_and_length_settle_equal_matches(memory, worse):
    better = await memory.add(Memory(scope=ADAS, content=f"tea {'a' * 50}"))
    await memory.add(Memory(**{"scope": ADAS, "content": f"tea {'b' * 50}"} | worse))
    assert (await memory.search(ADA, "tea"))[0] == better


async def test_use_settles_equal_matches(memory):
    used = await memory.save(ADA, "tea one")
    await memory.save(ADA, "tea two")
    assert (await memory.search(ADA, "tea"))[0] != used
    await memory.recall(ADA, "one")

    async def rose():
        return (await memory.search(ADA, "tea"))[0] == used

    await until(rose)


async def test_a_store_that_supports_nothing_breaks_no_turn():
    memory = open_memory(store=MemoryStore())
    request = await turn(memory, ADA, "tea", calls("memory_save", content="tea"))
    assert request.notes == ()
    assert "cannot save" in request.messages[-1].content


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("prepare", ()),
        ("add", ([],)),
        ("get", (ADAS, "id")),
        ("replace", (None, None)),
        ("delete", (ADAS, ["id"])),
        ("clear", (ADAS,)),
        ("delete_session", (ADAS, "ada")),
        ("all", (ADAS,)),
        ("of_type", (ADAS, "fact", 5)),
        ("search", ("tea", [ADAS], 5)),
        ("nearest", ([1.0], [ADAS], 5)),
        ("count_use", ([],)),
        ("pin", (None,)),
        ("guide", (ADAS, "text")),
        ("reflect", (ADAS,)),
    ],
)
async def test_the_base_store_says_unsupported(operation, arguments):
    with pytest.raises(Unsupported, match="this memory store cannot"):
        await getattr(MemoryStore(), operation)(*arguments)


async def test_a_store_that_reflects_for_itself_costs_no_model_call():
    class Reflecting(MemoryStore):
        async def reflect(self, scope):
            return [Memory(scope=scope, content="Likes games", type="observation")]

    memory, model = open_memory(store=Reflecting()), ScriptedModel("[]")
    await memory.prepare()
    assert texts(await consolidate(memory, model, ADA)) == ["Likes games"]
    assert model.requests == []


async def test_a_careless_store_that_only_lists_is_searched_and_leaks_nothing():
    class Everything(MemoryStore):
        async def all(self, scope):
            owners = [(ADAS, "green tea"), (ADAS, "jam"), (own_scope(BOB), "tea")]
            return [Memory(scope=owner, content=text) for owner, text in owners]

    memory = open_memory(store=Everything())
    assert texts(await memory.search(replace(ADA, team=False), "teas")) == ["green tea"]


async def test_a_store_that_hangs_does_not_hold_the_reply():
    class Hanging(MemoryStore):
        async def search(self, query, scopes, limit):
            await released.wait()
            return []

    released = asyncio.Event()
    hook = RecallHook(open_memory(store=Hanging()), timeout=0.01)
    run = Run(model=ScriptedModel("Hi."), identity=ADA, hooks=[hook])
    assert (await run_loop(run, [Message(role="user", content="Hello")])).text == "Hi."
    released.set()


def test_a_service_wins_over_a_store_which_wins_over_a_name():
    service, store = MemoryService(MemoryStore()), MemoryStore()
    assert open_memory("nope", service=service, store=store) is service
    assert open_memory("nope", store=store).store is store
    with pytest.raises(ValueError, match="Choose from: file, cortex"):
        open_memory("nope")


def test_a_registered_store_is_opened_by_name_until_it_is_unregistered():
    configs = []
    register_store(" Mine ", lambda config: configs.append(config) or MemoryStore())
    for name, factory in [("", dict), ("FILE", dict), ("mine", dict), ("other", None)]:
        with pytest.raises(ValueError, match="memory store"):
            register_store(name, factory)
    open_memory("MINE", dsn="somewhere", options={"a": "b"})
    unregister_store("mine")
    assert [(c.name, c.dsn, c.options) for c in configs] == [("mine", "somewhere", {"a": "b"})]
    with pytest.raises(ValueError, match="no memory store named 'mine'"):
        open_memory("mine")
