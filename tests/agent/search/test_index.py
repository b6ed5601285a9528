import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agent.search import IndexEntry, NewerFormat, SearchIndex


@pytest.fixture
async def index(tmp_path):
    index = SearchIndex(tmp_path / "index.db")
    yield index
    await index.close()


def entries(*texts, scope="ada", source=""):
    return [IndexEntry(id=text, scope=scope, source=source, text=text) for text in texts]


async def found(index, query, scopes=("ada",), limit=5):
    return [hit.entry.text for hit in await index.search(query, scopes, limit)]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Meet at the Café São João", "cafe sao"),
        ("plain resume", "RÉSUMÉ"),
        ("she was running", "runs"),
        ("我明天去北京开会", "北京"),
        ("猫が好きです", "猫"),
        ("서울에서 만나요", "서울"),
        ("मुझे किताब पसंद है", "किताब"),
        ("Łódź Straße", "lodz strasse"),
        ("to be or not to be", "to be"),
        ("near and far", 'NEAR("x" OR) terms:* -^ \' \x00 \ud83d'),
    ],
)
async def test_text_is_found_as_people_type_it(index, text, query):
    await index.add(entries(text, "something else", "他在上海"))
    assert await found(index, query) == [text]


async def test_an_entry_comes_back_whole_and_a_later_one_replaces_it(index):
    new = IndexEntry(id="1", scope="ada", source="chat", text="green tea", payload={"page": 2})
    await index.add([IndexEntry(id="1", scope="ada", text="black tea")])
    await index.add([new, IndexEntry(id="1", scope="bob", text="mint tea")])
    assert [(hit.entry, hit.score) for hit in await index.search("tea", ["ada"])] == [(new, 1)]


@pytest.mark.parametrize("own", [1, 20])
async def test_other_scopes_neither_crowd_out_nor_reorder_results(index, own):
    scopes = [f"ada{n}" for n in range(own)]
    for scope in scopes:
        await index.add(entries("tea cup", "tea pot", "jam jar", scope=scope))
        await index.add(entries("tea jam", scope=f"beside {scope}"))
    before = await index.search("tea jam", scopes, 100)
    await index.add(entries(*(f"jam jam {n}" for n in range(500)), scope="beside ada0"))
    assert await index.search("tea jam", scopes, 100) == before
    assert (len(before), before[0].entry.text) == (3 * own, "jam jar")
    assert await index.search("tea", []) == []


async def test_an_old_entry_with_every_word_beats_thousands_of_newer_ones(index):
    common = [f"w{n}" for n in range(24)]
    halves = [" ".join(common[:12]), " ".join(common[12:])]
    await index.add(entries(" ".join(common), *(f"{halves[n % 2]} {n}" for n in range(2500))))
    assert await found(index, " ".join(common), limit=1) == [" ".join(common)]


async def test_the_question_at_the_end_of_a_long_message_is_searched_for(index):
    await index.add(entries("the wifi password is on the fridge"))
    assert await found(index, " ".join(f"chat{n}" for n in range(9000)) + " wifi?")


async def test_a_source_moves_its_cursor_with_its_entries(index):
    await index.advance("ada", "faq", "v1", entries("old tea", "kept tea", source="faq"))
    await index.advance("ada", "chat", "7", entries("chat tea", source="chat"))
    await index.advance("ada", "faq", "v2", entries("kept tea", source="faq"), replace=True)
    assert sorted(await found(index, "tea")) == ["chat tea", "kept tea"]
    assert await index.cursors("ada") == {"faq": "v2", "chat": "7"}
    assert await index.cursor("bob", "faq") is None
    assert (await index.scopes("a"), await index.scopes("b")) == (["ada"], [])
    await index.delete_source("ada", "faq")
    assert (await found(index, "tea"), await index.cursors("ada")) == (["chat tea"], {"chat": "7"})


async def test_changes_read_before_another_process_moved_on_bring_nothing_back(index):
    await index.advance("ada", "chat", "2", delete=["tea"], after=None)
    await index.advance("ada", "chat", "1", entries("tea", source="chat"), after=None)
    assert (await found(index, "tea"), await index.cursor("ada", "chat")) == ([], "2")


@pytest.mark.parametrize(
    "erase",
    [
        lambda index: index.delete("ada", ["1"]),
        lambda index: index.delete_source("ada", "chat"),
        lambda index: index.delete_scope("ada"),
        lambda index: index.add([IndexEntry(id="1", scope="ada", text="nothing")]),
        lambda index: index.advance("ada", "chat", "2", replace=True),
    ],
)
async def test_deleted_text_leaves_the_files(index, tmp_path, erase):
    def on_disk():
        return any(b"qzxvkw" in path.read_bytes() for path in tmp_path.glob("index.db*"))

    await index.add([IndexEntry(id="1", scope="ada", source="chat", text="my code is zzqzxvkw")])
    for batch in range(10):
        await index.add(entries(*(f"note {batch} {n}" for n in range(50)), scope="bob"))
    other = SearchIndex(tmp_path / "index.db")
    assert await found(other, "zzqzxvkw")
    assert on_disk()
    await erase(index)
    assert not on_disk()
    assert not await found(other, "zzqzxvkw")
    assert await found(other, "note", ["bob"])
    await other.close()


async def test_a_newer_format_is_refused(index, tmp_path):
    sqlite3.connect(tmp_path / "index.db").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(NewerFormat, match=r"format 99.*Upgrade"):
        await index.search("tea", ["ada"])


WRITER = """
import asyncio, sys
from agent.search import IndexEntry, SearchIndex
async def main(path, name):
    index = SearchIndex(path)
    for n in range(20):
        await index.add([IndexEntry(id=f"{name}{n}", scope="ada", text="tea")])
    await index.delete("ada", [f"{name}0"])
    assert await index.search("tea", ["ada"])
    assert "numpy" not in sys.modules
asyncio.run(main(*sys.argv[1:]))
"""


async def test_processes_that_share_the_file_lose_nothing_and_need_no_numpy(index, tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "index.db"]
    await asyncio.gather(*(asyncio.to_thread(subprocess.check_call, [*command, n]) for n in "abc"))
    assert len(await found(index, "tea", limit=100)) == 57


async def crowded(index):
    scopes = [f"person {number}" for number in range(40)]
    await index.add([each for scope in scopes for each in entries(f"tea of {scope}", scope=scope)])
    await index.add(entries("zqxjkvw", scope=scopes[-1]))
    return scopes


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


async def test_an_erasure_rewrites_the_terms_of_only_a_few_scopes(index, tmp_path):
    scopes = await crowded(index)

    def terms():
        with closing(sqlite3.connect(tmp_path / "index.db")) as db:
            tables = db.execute("SELECT name FROM sqlite_schema WHERE name GLOB 'words*_data'")
            return {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in [*tables]}

    before = terms()
    await index.delete(scopes[-1], ["zqxjkvw"])

    assert [name for name, rows in terms().items() if rows != before[name]] == ["words3_data"]
    assert b"zqxjkvw" not in bytes_in(tmp_path)
    assert len(await found(index, "tea", scopes, 50)) == 40


async def test_a_file_of_format_1_keeps_its_entries_and_can_be_erased_from(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("agent.search.entries.VERSION", 1)
        patch.setattr("agent.search.term_tables.table_of", lambda scope: "words")
        scopes = await crowded(old := SearchIndex(tmp_path / "index.db"))
        await old.close()
    with closing(sqlite3.connect(tmp_path / "index.db")) as db:
        db.execute("DROP TABLE unmerged")

    index = SearchIndex(tmp_path / "index.db")

    assert len(await found(index, "tea", scopes, 50)) == 40
    await index.delete_scope(scopes[-1])
    assert b"zqxjkvw" not in bytes_in(tmp_path)
    await index.close()
