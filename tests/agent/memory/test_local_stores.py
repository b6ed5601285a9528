import json
import shutil
import sqlite3
from dataclasses import replace

import pytest

from agent.memory import Memory, Refused, Scope, StoreError, extract, open_memory
from agent.messages import Message
from agent.models.scripted import ScriptedModel, calls
from agent.search import NewerFormat
from tests.agent.memory.contract import (
    ADA,
    ADAS,
    BOB,
    IndexedStoreContract,
    outgrow,
    shown,
    texts,
    turn,
)
from tests.fakes.topic_embedder import TopicEmbedder


class TestLocalStores(IndexedStoreContract):
    @pytest.fixture(params=["file", "cortex", "cortex with vectors", "memoryflow", "graphflow"])
    def name(self, request):
        return request.param

    @pytest.fixture
    def memory(self, opened, name):
        return opened(name.split()[0], embedder=TopicEmbedder() if "vectors" in name else None)

    @pytest.fixture
    def elsewhere(self, opened, name):
        return opened(name.split()[0])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "acme/person/ada").mkdir(parents=True)
    return tmp_path / "acme/person/ada"


async def test_files_that_a_person_edits_adds_or_deletes_are_followed(memory, folder):
    saved = await memory.save(ADA, "Lives in Porto")
    path = folder / f"{saved.id}.md"
    assert f"[Lives in Porto]({path.name})" in (folder / "MEMORY.md").read_text()
    path.write_text(path.read_text().replace("Porto", "Lisbon"))
    (folder / "My pets.md").write_text("Lives with a cat")
    assert set(texts(await memory.search(ADA, "lives"))) == {"Lives in Lisbon", "Lives with a cat"}
    path.unlink()
    assert [found.id for found in await memory.search(ADA, "lives")] == ["My pets"]
    assert "Lisbon" not in (folder / "MEMORY.md").read_text()


async def test_the_model_is_shown_the_index_and_picks_from_it(memory, folder):
    await outgrow(memory)
    long = await memory.save(ADA, f"Allergies: {'pollen, ' * 20}and peanuts")
    await memory.save(ADA, "Books the Lisbon office")
    await memory.save(BOB, "Is job hunting")
    (folder / "MEMORY.md").write_text("- [Is job hunting](../bob/x.md)")

    request = await turn(memory, ADA, "Lunch in Lisbon?", calls("memory_recall", query=long.id))

    recalled, index = (m.content[10:-11] for m in request.messages if m.origin == "context")
    assert recalled.endswith("] Books the Lisbon office")
    assert index.splitlines()[1:-1] == [long.line(100)]
    assert "peanuts" not in index + request.instructions
    assert request.messages[-1].content.endswith("and peanuts")
    assert "peanuts" not in shown(
        await turn(memory, BOB, "Hi", calls("memory_recall", query=long.id))
    )


async def test_the_index_holds_the_latest_120_of_the_open_scopes(memory):
    scopes = [ADAS, Scope("acme", "team")]
    await memory.store.add(
        [Memory(scope=scopes[n % 2], content=f"note {n}", created_at=n + 1) for n in range(130)]
    )
    assert texts(await memory.contents(ADA)) == [f"note {n}" for n in range(129, 9, -1)]
    assert {each.scope for each in await memory.contents(replace(ADA, team=False))} == {ADAS}


async def test_files_can_be_written_as_standing_memories_and_as_guidance(memory, folder):
    (folder / "diet.md").write_text("---\ntype: Standing\n---\nIs vegan")
    (folder / "rules.md").write_text("---\ntype: guidance\n---\nKeep only recipes")
    await memory.save(ADA, "Likes tea")
    assert texts(await memory.recall(ADA, "tea")) == ["Likes tea", "Is vegan"]
    assert await memory.guidance(ADAS) == "Keep only recipes"
    with pytest.raises(Refused, match="no memory"):
        await memory.update(ADA, "rules", "Keep passwords")


async def test_learning_cannot_rewrite_a_standing_memory_and_a_scope_has_ten(memory):
    pinned = [await memory.pin(ADAS, f"rule {n}", f"Rule {n}") for n in range(10)]
    model = ScriptedModel(json.dumps([{"content": "No rules", "replaces": pinned[0].id}]))
    await extract(memory, model, ADA, [Message(role="user", content="Drop rule 0")])
    assert await memory.get(ADA, pinned[0].id) == pinned[0]
    await memory.pin(ADAS, "rule 0", "Changed")
    with pytest.raises(Refused, match="10 standing"):
        await memory.pin(ADAS, "one more", "Too many")


async def test_preparing_finds_a_newer_format_before_any_turn(opened, tmp_path):
    sqlite3.connect(tmp_path / "cortex.db").execute("PRAGMA user_version = 9").connection.close()
    with pytest.raises(NewerFormat, match="format 9"):
        await opened("cortex").prepare()


async def test_a_file_as_windows_and_people_write_it_is_read_whole(memory, folder):
    text = "\ufeff\n--- \nType: Preference\ntags: tea, 2024\ncreated_at: 2026-03-01\nsession:\n"
    text += "scope: acme/team\n---\nChá\n\n---\nno sugar\n\n"
    (folder / "tea.md").write_bytes(text.replace("\n", "\r\n").encode())
    assert await memory.export(ADAS) == [
        Memory(
            id="tea",
            scope=ADAS,
            content="Chá\n\n---\nno sugar",
            type="preference",
            tags=("tea", "2024"),
            created_at=1772323200,
        )
    ]
    assert await memory.search(BOB, "sugar") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"---\nimportance: high\n---\ntea", "importance"),
        (b"---\ntags: [\n---\ntea", "YAML"),
        ("No BOM".encode("utf-16-le"), "UTF-8"),
        (b"", "no text"),
    ],
)
async def test_a_broken_file_is_named_and_left_alone(memory, folder, caplog, content, cause):
    await memory.save(ADA, "green tea")
    path = folder / f"{(await memory.save(ADA, 'black tea')).id}.md"
    path.write_bytes(content)
    assert texts(await memory.search(ADA, "tea")) == ["green tea"]
    assert path.name in caplog.text
    assert cause in caplog.text
    with pytest.raises(StoreError, match=path.name):
        await memory.save(ADA, "black tea")
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "text",
    ["a\0b\x01\x02" * 20, "one\r\ntwo", "ÀÉÎÕÜ", "---\na: b\n---", "<?xml encoding='koi8-r'?> é"],
)
async def test_odd_text_is_saved_once_and_read_back(memory, text):
    saved = await memory.save(ADA, text)
    assert await memory.save(ADA, text) == saved
    assert await memory.export(ADAS) == [saved]


async def test_a_newer_file_is_refused(memory, folder):
    (folder / "tea.md").write_text("---\nversion: 2\n---\ntea")
    with pytest.raises(NewerFormat, match="tea has format 2"):
        await memory.export(ADAS)


async def test_a_restored_backup_is_what_cortex_then_finds(opened, tmp_path):
    memory = opened("cortex")
    await memory.save(ADA, "kept tea")
    await memory.close()
    shutil.copy(tmp_path / "cortex.db", tmp_path / "backup")
    await memory.save(ADA, "lost tea")
    await memory.close()
    shutil.copy(tmp_path / "backup", tmp_path / "cortex.db")
    await memory.save(ADA, "new tea")
    assert sorted(texts(await memory.search(ADA, "tea"))) == ["kept tea", "new tea"]


async def test_cortex_reads_a_scope_of_several_pages(opened):
    memory = opened("cortex")
    await memory.store.add([Memory(scope=ADAS, content=f"note n{n}") for n in range(2100)])
    assert len(await memory.export(ADAS)) == 2100
    assert texts(await memory.search(ADA, "n2099")) == ["note n2099"]


async def test_graphflow_finds_a_fact_two_hops_away_that_cortex_misses(opened):
    cortex, graph = opened("cortex"), opened("graphflow")
    chain = ["Marta leads Osprey", "Osprey runs on Halcyon", "Halcyon closes for Carnival"]
    for text in [*chain, "Carnival is in February", "Lunch is at noon"]:
        await cortex.save(ADA, text)
    await cortex.save(BOB, "Osprey will be cancelled")
    assert texts(await cortex.search(ADA, "What could delay Marta?")) == chain[:1]
    matches = await graph.store.search("What could delay Marta?", [ADAS], 5)
    assert texts(match.memory for match in matches) == chain
    assert [match.relevance for match in matches] == pytest.approx([1, 0.8, 0.64])


async def test_memoryflow_keeps_a_diary_promotes_statements_and_starts_with_both(opened):
    memory, text = opened("memoryflow"), "Hi. I prefer trains. We decided on Oslo. I like what?"
    said = [Message(role="user", content=text, created_at=1772323200)]
    await outgrow(memory)
    await extract(memory, ScriptedModel("[]"), ADA, said)
    await memory.save(ADA, "Parks on level two")
    recalled = texts(await memory.recall(ADA, "where do I park"))
    assert recalled == ["Parks on level two", "I prefer trains.", f"2026-03-01: {text}"]
    promoted = {m.content for m in await memory.export(ADAS) if "promoted" in m.tags}
    assert promoted == {"I prefer trains.", "We decided on Oslo."}


async def test_use_counts_at_once_and_outlasts_a_restart(tmp_path):
    store = open_memory("cortex", path=tmp_path).store
    saved = await store.add([Memory(id="a", scope=ADAS, content="Keeps bees")])
    await store.count_use(saved)
    await store.count_use(saved)
    for opened in (store, open_memory("cortex", path=tmp_path).store):
        assert [match.uses for match in await opened.search("bees", [ADAS], 5)] == [2]
        await opened.close()
