"""Transcripts are bounded, and hold nothing that erasure, retention, export or a backup misses."""

import json
from unittest.mock import ANY
from zipfile import ZipFile

import pytest

from channels.messages import Address, Reply
from gateway.core.session_files import present_path
from gateway.records import Letter, Target
from gateway.store.change import Change
from tests.fakes.model import Failure
from tests.gateway.features.memory.remembering import forget, holders, in_redis, stored
from tests.gateway.features.tools.obedient import do, heard, obey
from tests.site import ADA, MEMBER
from tests.waiting import until

SECRET = "zqxjkvw"
DAY = 24 * 3600
KEY = "pg:transcript:acme/person:ada"


@pytest.fixture(autouse=True)
def scripted(model):
    model.answer_with(obey)


async def lines(site, session="person:ada"):
    return await site.gateway.store.transcripts.read("acme", session)


async def texts(site, session="person:ada"):
    return [line.reply.text for line in await lines(site, session)]


def anywhere(site, redis, text):
    return [*in_redis(redis.client, text), *holders(site.data_dir, text)]


async def have_rejected(site, person, text, **where):
    """It joins no history, so only the transcript has it."""
    site.model.will(Failure(400, "The prompt was refused."))
    assert "Sorry" in await site.ask(person, text, fails=True, **where)
    await site.drain()


async def test_words_that_only_the_transcript_holds_are_found_and_erased(site, redis):
    await site.start()
    await site.ask(ADA, "Keep this")
    await have_rejected(site, ADA, f"My password is {SECRET}")
    assert in_redis(redis.client, SECRET) == [KEY]

    await forget(site, ADA, SECRET)

    assert anywhere(site, redis, SECRET) == []
    left = await texts(site)
    assert left[:2] == ["Keep this", "echo: Keep this"]
    assert not any("Sorry" in text for text in left)


async def test_the_words_of_a_forget_that_finds_nothing_are_not_kept(site, redis):
    await site.start()

    assert "No message or memory" in await site.ask(ADA, f"/forget {SECRET}")

    assert anywhere(site, redis, SECRET) == []
    assert [line.is_withheld for line in await lines(site)] == [True, False]


async def test_what_came_of_forgotten_words_goes_too(site, telegram):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    await site.ask(ADA, "Diagnosis: " + do("write", path=SECRET, content="x"))
    await site.ask(ADA, "/approve")
    await heard(telegram, telegram.user(ADA), "Wrote")
    await site.ask(ADA, "Keep this")

    await forget(site, ADA, "diagnosis")

    assert not any(SECRET in text for text in [*await texts(site), *await stored(site)])
    assert "echo: Keep this" in await texts(site)


@pytest.mark.parametrize("by", ["/forget", "pulsegate erase"])
async def test_an_erased_person_is_in_no_transcript(site, redis, telegram, by):
    site.tenant["tools"] = {"ask": ["write"]}
    member, room = telegram.user(MEMBER), telegram.room(1)
    await site.start()
    await site.ask(ADA, "Ada's own", room=room)
    await site.ask(MEMBER, f"/status {SECRET}", room=room)
    await have_rejected(site, MEMBER, SECRET, room=telegram.room(2))
    await site.ask(MEMBER, do("write", path="note", content=SECRET))
    await site.ask(MEMBER, f"/human {SECRET}")
    await heard(telegram, telegram.user(ADA), "asks for a person")
    await telegram.press(telegram.user(ADA), "Take over")
    await heard(telegram, member, "is here now")
    await site.ask(ADA, "/take")
    await telegram.say(telegram.user(ADA), f"So it is {SECRET}")
    await heard(telegram, member, f"So it is {SECRET}")
    await site.drain()
    # The approval's request, the call for a person, and what she was shown on taking over.
    assert len([text for text in await texts(site) if SECRET in text]) == 3

    if by == "/forget":
        await forget(site, MEMBER)
    else:
        assert (await site.run("erase", f"telegram:{member}", "--yes")).status == 0
        await site.drain()

    assert anywhere(site, redis, SECRET) == []
    assert not await site.gateway.names.latest.get("acme", f"telegram:{member}")
    assert (await texts(site, f"room:telegram:{room}"))[0] == "Ada's own"
    assert len(await lines(site, f"room:telegram:{room}")) == 2


async def test_a_room_is_forgotten_with_a_thread_that_has_no_history(site, redis, telegram):
    await site.start()
    await have_rejected(site, MEMBER, SECRET, room=telegram.room(1), thread=telegram.thread(1))
    assert in_redis(redis.client, SECRET)

    await forget(site, ADA, room=telegram.room(1))

    assert anywhere(site, redis, SECRET) == []


async def test_retention_reaches_a_conversation_that_has_no_history(site, redis, clock):
    site.tenant["retention"] = "10d"
    await site.start()
    await have_rejected(site, ADA, SECRET)
    clock.advance(6 * DAY)
    await have_rejected(site, ADA, "Newer")

    clock.advance(6 * DAY)
    await until(lambda: not anywhere(site, redis, SECRET))
    assert (await texts(site))[0] == "Newer"

    clock.advance(6 * DAY)
    await until(lambda: not anywhere(site, redis, "Newer"))


async def test_an_export_has_their_transcript_and_only_their_own_words_of_a_room(site, telegram):
    await site.start()
    await have_rejected(site, ADA, SECRET)
    await site.ask(ADA, "/status", room=(room := telegram.room(1)))
    await site.ask(MEMBER, "Someone else's", room=room)

    assert (await site.run("export", "ada")).status == 0

    with ZipFile(site.folder / "ada.zip") as archive:
        found = json.loads(archive.read("person.json"))["transcripts"]
    said = {name: [line["reply"]["text"][:7] for line in its] for name, its in found.items()}
    assert said == {"person:ada": [SECRET, "Sorry, "], f"room:telegram:{room}": ["/status"]}


async def test_a_backup_brings_it_back_and_its_files_follow_the_folder(site, redis):
    await site.start()
    await site.ask(ADA, do("write", path="note", content="Hello"))
    await site.ask(ADA, do("send_file", path="note"))
    await site.drain()
    before = await texts(site)
    assert (await site.run("backup", "backup.zip")).status == 0
    await site.stop()
    redis.client.flushall()
    site.settings["data_dir"] = str(site.folder / "new")

    assert (await site.run("restore", "backup.zip")).status == 0

    await site.start()
    assert await texts(site) == before
    (file,) = [file for line in await lines(site) for file in line.reply.files]
    path = present_path(site.gateway.config, "acme", file)
    assert path.is_relative_to(site.folder / "new")
    assert path.read_text() == "Hello"


def letter(text):
    to = Target(address=Address(channel="web", chat="ada"))
    return Letter(tenant="acme", to=to, reply=Reply(text=text), conversation="person:ada")


@pytest.mark.parametrize(("length", "kept"), [(10, 1000), (50_000, 19), (150_000, 9)])
async def test_only_the_latest_is_kept(site, length, kept):
    store, change = (await site.start()).store, Change()
    for number in range(kept + 3):
        change.send(letter(f"{number} ".ljust(length, "x")))
    await store.commit(change)

    await store.transcripts.archive("acme", "person:ada")

    found = await lines(site)
    assert [int(line.reply.text.split()[0]) for line in found] == list(range(3, kept + 3))
    assert found[0].is_cut == (length > 100_000)


@pytest.mark.parametrize(("length", "count", "wait"), [(9, 1, DAY), (9000, 1, 60), (9, 200, 0)])
async def test_it_leaves_redis_by_itself(site, redis, clock, length, count, wait):
    store, change = (await site.start()).store, Change()
    for _ in range(count):
        change.send(letter("x" * length))
    await store.commit(change)

    clock.advance(wait + 1)

    await until(lambda: not redis.client.exists(KEY))
    assert await texts(site) == ["x" * length] * count


async def test_new_moves_it_out_of_redis_and_loses_no_line(site, redis):
    await site.start()
    await have_rejected(site, ADA, SECRET)
    await site.ask(ADA, "Hello")
    afresh = await site.ask(ADA, "/new")
    await until(lambda: not in_redis(redis.client, SECRET))
    await site.ask(ADA, "Again")
    await site.drain()

    question, _, *rest = await texts(site)
    assert [question, *rest] == [SECRET, "Hello", "echo: Hello", "/new", afresh, "Again", ANY]
    assert [line.state for line in await lines(site)] == [None, "delivered"] * 4


async def test_news_of_a_letter_reaches_its_line_in_the_file(site):
    store, sent = (await site.start()).store, letter("Hello")
    await store.commit(Change().send(sent))
    await store.transcripts.archive("acme", "person:ada")

    await store.commit(Change().follow(sent, "dead", "blocked"))

    assert [(line.state, line.detail) for line in await lines(site)] == [("dead", "blocked")]
    last = await store.transcripts.last_lines("acme", ["person:ada", "person:nobody"])
    assert {session: line.reply.text for session, line in last.items()} == {"person:ada": "Hello"}


async def test_rows_that_a_crash_or_a_backup_left_in_both_places_show_once(site, redis):
    store = (await site.start()).store
    await store.commit(Change().send(letter("First")))
    older = redis.client.lrange(KEY, 0, -1)
    await store.commit(Change().send(letter("Second")))
    await store.transcripts.archive("acme", "person:ada")

    redis.client.rpush(KEY, *older)

    assert await texts(site) == ["First", "Second"]


@pytest.mark.parametrize("words", ["", SECRET])
async def test_erasure_reaches_the_files(site, redis, telegram, words):
    store, room = (await site.start()).store, telegram.room(1)
    await site.ask(ADA, "Ada's own")
    await have_rejected(site, MEMBER, SECRET, room=room)
    await site.ask(MEMBER, f"/human {SECRET}")
    await heard(telegram, telegram.user(ADA), "asks for a person")
    await site.drain()
    for session in (
        "person:ada",
        f"person:telegram:{telegram.user(MEMBER)}",
        f"room:telegram:{room}",
    ):
        await store.transcripts.archive("acme", session)
    assert len([p for p in holders(site.data_dir, SECRET) if p.name == "transcript.rows"]) == 3

    await forget(site, MEMBER, words)

    assert anywhere(site, redis, SECRET) == []
    assert (await texts(site))[0] == "Ada's own"


async def test_an_export_gives_no_note_as_their_words(site):
    await site.start()
    await site.ask(ADA, "Hello")
    assert len(await stored(site, notes=True)) == 3

    assert (await site.run("export", "ada")).status == 0

    with ZipFile(site.folder / "ada.zip") as archive:
        found = json.loads(archive.read("person.json"))["conversations"]["person:ada"]
    assert [each["content"] for each in found] == ["Hello", "echo: Hello"]
