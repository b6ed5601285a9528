"""Transcripts are bounded, and hold nothing that erasure, retention, export or a backup misses."""

import json
from zipfile import ZipFile

import pytest

from channels.messages import Address, Reply
from gateway.records import Letter, Target
from gateway.store.change import Change
from tests.fakes.model import Failure
from tests.gateway.memory.remembering import forget, in_redis
from tests.gateway.tools.obedient import do, heard, obey
from tests.site import ADA, MEMBER
from tests.waiting import until

SECRET = "zqxjkvw"
DAY = 24 * 3600


@pytest.fixture(autouse=True)
def scripted(model):
    model.answer_with(obey)


async def lines(site, session="person:ada"):
    return await site.gateway.store.transcripts.read("acme", session)


async def texts(site, session="person:ada"):
    return [line.reply.text for line in await lines(site, session)]


async def have_rejected(site, person, text, **where):
    """It joins no history, so only the transcript has it."""
    site.model.will(Failure(400, "The prompt was refused."))
    assert "Sorry" in await site.ask(person, text, **where)
    await site.drain()


async def test_words_that_only_the_transcript_holds_are_found_and_erased(site, redis):
    await site.start()
    await site.ask(ADA, "Keep this")
    await have_rejected(site, ADA, f"My password is {SECRET}")
    assert in_redis(redis.client, SECRET) == ["pg:transcript:acme/person:ada"]

    await forget(site, ADA, SECRET)

    assert in_redis(redis.client, SECRET) == []
    left = await texts(site)
    assert left[:2] == ["Keep this", "echo: Keep this"]
    assert not any("Sorry" in text for text in left)


async def test_the_words_of_a_forget_that_finds_nothing_are_not_kept(site, redis):
    await site.start()

    assert "No message or memory" in await site.ask(ADA, f"/forget {SECRET}")

    assert in_redis(redis.client, SECRET) == []
    assert [line.is_withheld for line in await lines(site)] == [True, False]


async def test_what_came_of_forgotten_words_goes_too(site, redis, telegram):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    await site.ask(ADA, "Diagnosis: " + do("write", path=SECRET, content="x"))
    await site.ask(ADA, "/approve")
    await heard(telegram, telegram.user(ADA), "Wrote")
    await site.ask(ADA, "Keep this")

    await forget(site, ADA, "diagnosis")

    assert "pg:transcript:acme/person:ada" not in in_redis(redis.client, SECRET)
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

    assert in_redis(redis.client, SECRET) == []
    assert not await site.gateway.names.latest.get("acme", f"telegram:{member}")
    assert (await texts(site, f"room:telegram:{room}"))[0] == "Ada's own"
    assert len(await lines(site, f"room:telegram:{room}")) == 2


async def test_a_room_is_forgotten_with_a_thread_that_has_no_history(site, redis, telegram):
    await site.start()
    await have_rejected(site, MEMBER, SECRET, room=telegram.room(1), thread=telegram.thread(1))
    assert in_redis(redis.client, SECRET)

    await forget(site, ADA, room=telegram.room(1))

    assert in_redis(redis.client, SECRET) == []


async def test_retention_reaches_a_conversation_that_has_no_history(site, redis, clock):
    site.tenant["retention"] = "10d"
    await site.start()
    await have_rejected(site, ADA, SECRET)
    clock.advance(6 * DAY)
    await have_rejected(site, ADA, "Newer")

    clock.advance(6 * DAY)
    await until(lambda: not in_redis(redis.client, SECRET))
    assert (await texts(site))[0] == "Newer"

    clock.advance(6 * DAY)
    await until(lambda: not in_redis(redis.client, "Newer"))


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
    assert file.path.is_relative_to(site.folder / "new")
    assert file.path.read_text() == "Hello"


@pytest.mark.parametrize(("length", "kept"), [(10, 600), (50_000, 10), (150_000, 5)])
async def test_only_the_latest_is_kept_and_not_for_ever(site, redis, length, kept):
    store = (await site.start()).store
    to = Target(address=Address(channel="web", chat="ada"))
    for number in range(kept + 3):
        reply = Reply(text=f"{number} ".ljust(length, "x"))
        letter = Letter(tenant="acme", to=to, reply=reply, conversation="person:ada")
        await store.commit(Change().send(letter))

    found = await lines(site)

    assert [int(line.reply.text.split()[0]) for line in found] == list(range(3, kept + 3))
    assert found[0].is_cut == (length > 100_000)
    assert 29 * DAY < redis.client.ttl("pg:transcript:acme/person:ada") <= 30 * DAY
