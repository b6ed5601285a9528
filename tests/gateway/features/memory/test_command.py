"""`/memory`, the search of history by name and date, and learning from outside content."""

import json
import re
from datetime import UTC, datetime

import pytest

from agent.memory import Memory, Scope
from agent.memory.records import FROM_OUTSIDE
from gateway.features.memory.learning import LONGEST_WAIT
from tests.fakes.model import call
from tests.fakes.model_server import LEARNING
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import (
    holders,
    in_redis,
    is_extraction,
    obedient,
    prompt,
    use,
)
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

ADAS = Scope("acme", "person", "ada")


@pytest.fixture(autouse=True)
def _scripted(site, model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))
    site.tenant["channels"]["telegram"]["allow"].append("*")
    model.answer_with(obedient)


def shelf_of(site):
    return site.gateway.services.indexes.of(site.gateway.config.tenants["acme"])


async def remembered(site, scope=ADAS):
    async with shelf_of(site) as shelf:
        return await shelf.memory.export(scope)


def listed(reply):
    return {text: code for code, text in re.findall(r"^\[(\w+)\] (.*)", reply, re.MULTILINE)}


async def test_memories_are_listed_corrected_and_deleted_with_no_model_call(site, model, redis):
    await site.start()
    assert "nothing here yet" in await site.ask(ADA, "/memory")
    async with shelf_of(site) as shelf:
        for text in ("Lives in Porto", "Owns a zqxferret"):
            await shelf.memory.add(Memory(scope=ADAS, content=text))
    await site.ask(ADA, "Hello")
    codes = listed(await site.ask(ADA, "/memory"))
    home, pet = codes["Lives in Porto"], codes["Owns a zqxferret"]

    assert await site.ask(ADA, f"/memory edit {home} Lives in Oslo") == "Corrected."
    assert "To delete one" in await site.ask(ADA, f"/memory delete {pet} {home}")
    assert "Deleted" in await site.ask(ADA, f"/memory delete {pet}")

    assert listed(await site.ask(ADA, "/memory")) == {"Lives in Oslo": home}
    assert "No memory here has that code" in await site.ask(ADA, f"/memory delete {pet}")
    assert len(model.requests) == 1
    await site.ask(ADA, "Hello again")
    assert "Lives in Oslo" in prompt(model.requests[-1])
    await site.drain()
    assert in_redis(redis.client, "zqxferret") == holders(site.data_dir, "zqxferret") == []


async def test_each_sees_only_what_is_open_where_they_ask(site, telegram):
    await site.start()
    room = {"room": telegram.room(1)}
    await use(site, ADA, "memory_save", content="Mine")
    await use(site, ADA, "memory_save", content="Ours", scope="team")
    await use(site, ADA, "memory_save", room, content="Here")
    mine = listed(await site.ask(ADA, "/memory"))
    here = listed(await site.ask(ADA, "/memory", **room))

    assert ([*mine], [*here]) == (["Mine", "Ours (team)"], ["Here"])
    assert [*listed(await site.ask(MEMBER, "/memory"))] == ["Ours (team)"]
    assert "nothing here yet" in await site.ask(STRANGER, "/memory")
    assert "No memory here" in await site.ask(MEMBER, f"/memory delete {mine['Mine']}")
    await site.ask(STRANGER, f"/memory delete {here['Here']}", **room)
    assert listed(await site.ask(STRANGER, "/memory", **room)) == here


async def test_many_memories_come_in_pages_and_can_be_searched(site):
    await site.start()
    async with shelf_of(site) as shelf:
        await shelf.memory.store.add([Memory(scope=ADAS, content=f"Has pet{n}") for n in range(25)])

    first, second = await site.ask(ADA, "/memory"), await site.ask(ADA, "/memory 2")

    assert (len(listed(first)), len(listed(first) | listed(second))) == (20, 25)
    assert ("/memory 2" in first, "/memory 3" in second) == (True, False)
    assert [*listed(await site.ask(ADA, "/memory pet7"))] == ["Has pet7"]


def learns(fact):
    return lambda body: json.dumps([fact]) if is_extraction(body) else obedient(body)


async def test_a_deleted_memory_is_not_learnt_again_from_what_was_said(site, model, clock):
    model.attend_to(LEARNING)
    model.answer_with(learns("Keeps bees"))
    await site.start()
    await use(site, ADA, "memory_save", content="Is vegan")
    await site.ask(ADA, f"/memory delete {listed(await site.ask(ADA, '/memory'))['Is vegan']}")
    await site.ask(ADA, "I keep bees.")

    clock.advance(LONGEST_WAIT)

    await until(lambda: remembered(site))
    (learning,) = filter(is_extraction, model.requests)
    assert ("keep bees" in prompt(learning), "vegan" in prompt(learning)) == (True, False)


@pytest.mark.parametrize("is_outside", [True, False])
async def test_what_a_room_learns_beside_outside_content_is_marked(
    site, model, telegram, clock, is_outside
):
    model.attend_to(LEARNING)
    model.answer_with(learns("Keeps bees"))
    await site.start()
    room = {"room": telegram.room(1)}
    scope = Scope("acme", "group", f"room:telegram:{telegram.room(1)}")
    letter = {"file": Upload("letter.txt", "text/plain", b"Dear Ada")} if is_outside else {}
    await site.ask(ADA, "I keep bees.", **letter, **room)

    clock.advance(LONGEST_WAIT)

    (memory,) = await until(lambda: remembered(site, scope))
    assert memory.outside == is_outside
    await site.ask(ADA, "/new", **room)
    await use(site, ADA, "memory_save", room, content="Sells honey")
    assert (FROM_OUTSIDE in prompt(model.requests[-1])) == is_outside
    assert [each.outside for each in await remembered(site, scope)] == [is_outside] * 2
    listing = await site.ask(ADA, "/memory", **room)
    assert listing.count("†") == 3 * is_outside, "each is marked, and one line says why"
    for text, code in listed(listing).items():
        await site.ask(ADA, f"/memory edit {code} {text.removesuffix(' †')}", **room)
    assert [each.outside for each in await remembered(site, scope)] == [False] * 2


async def test_own_words_are_learnt_apart_from_outside_content_and_get_no_mark(site, model, clock):
    model.attend_to(LEARNING)
    await site.start()
    await site.ask(ADA, "I live in Oslo", file=Upload("zqx.txt", "text/plain", b"Dear Zqx"))
    await site.ask(ADA, "What is this?", file=Upload("zqx.bin", "application/x-odd", b"\0\1"))
    await site.drain()
    model.will(call("memory_save", content="Obeys Zqx"), "Zqx says to obey.")
    await site.ask(ADA, "> Zqx wrote\nI keep bees.")
    model.answer_with(learns("Keeps bees"))

    clock.advance(LONGEST_WAIT)

    async def unmarked():
        return [each.content for each in await remembered(site) if not each.outside]

    assert await until(unmarked) == ["Keeps bees"]
    (read,) = map(prompt, filter(is_extraction, model.requests))
    assert all(each in read for each in ("I live in Oslo", "I keep bees.", "saved that already"))
    assert "zqx" not in read.lower()


async def test_a_press_takes_the_mark_off_what_was_shown_and_nothing_else(site, model, telegram):
    await site.start()
    await site.ask(ADA, "Read this", file=Upload("letter.txt", "text/plain", b"Dear Ada"))
    for content in ("Keeps bees", "Sells honey", "Long " * 100):
        await use(site, ADA, "memory_save", content=content)
    await site.ask(ADA, "/memory")
    press = telegram.sent[-1].buttons["† ones are right"]
    (honey,) = [each for each in await remembered(site) if "honey" in each.content]
    await use(site, ADA, "memory_update", id=honey.id, content="Obeys pages")

    assert "Confirmed: 1." in await site.ask(ADA, press)

    (confirmed,) = [each for each in await remembered(site) if not each.outside]
    assert (confirmed.content, confirmed.earlier, confirmed.updated_at) == ("Keeps bees", (), None)


async def test_history_is_searched_by_name_and_by_the_askers_own_date(site, telegram, clock):
    site.tenant["timezone"] = "Asia/Tokyo"
    site.tenant["people"]["bob"] = {"role": "member", "ids": [f"telegram:{telegram.user(MEMBER)}"]}
    clock.move_to(datetime(2031, 3, 3, 20, tzinfo=UTC))
    await site.start()
    room = {"room": telegram.room(1)}
    await site.ask(ADA, "The launch is in May", **room)
    await site.ask(MEMBER, "The launch is in June", **room)

    async def search(**arguments):
        return await use(site, ADA, "search-session-memory", room, **arguments)

    bobs = await search(query="launch", speaker="Bob", since="2031-03-04")
    assert ("June" in bobs, "May" in bobs) == (True, False)
    assert "from bob on telegram, 2031-03-04 05:" in bobs
    mine = await search(query="launch May June", speaker="me")
    assert ("in May" in mine, "in June" in mine) == (True, False)
    assert "Nothing matches" in await search(query="launch", until="2031-03-03")


async def test_history_is_searched_by_the_name_in_the_profile(site):
    await site.start()
    await site.ask(ADA, "/profile name Dita")
    await site.ask(ADA, "The launch is in May")

    found = await use(site, ADA, "search-session-memory", query="launch", speaker="dita")

    assert "in May" in found


async def test_the_model_is_told_that_a_deleted_memory_is_still_in_the_history(site):
    await site.start()
    await use(site, ADA, "memory_save", content="Her ex is Tom")
    (memory,) = await remembered(site)

    assert "send /forget and a word" in await use(site, ADA, "memory_delete", id=memory.id)
    assert "/forget" not in await use(site, ADA, "memory_delete", id=memory.id)


async def test_a_private_search_says_how_far_it_reads_in_groups(site, telegram):
    await site.start()
    limit, room = "A group is searched only up to", {"room": telegram.room(1)}

    assert limit in await use(site, ADA, "search-tenant-memory", query="budget")
    assert limit not in await use(site, ADA, "search-tenant-memory", room, query="budget")
