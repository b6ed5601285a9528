"""The confirmation says what will go and what will stay, and "Erased" is true when it is said."""

import io
import os
import signal

import psutil
import pytest
import redis as redis_library

from agent.memory import Scope
from gateway.core.people.people import Paired
from gateway.core.personal_data import having
from gateway.features.approvals.hosts import allowed_hosts, set_hosts
from gateway.features.privacy import orders, words
from gateway.features.schedules.service import list_schedules
from gateway.store.change import Change
from tests.admin import TOKENS, fetch, give_tokens
from tests.agent.documents.samples import pdf, png, saved, word
from tests.fakes.model import Failure
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    obedient,
    stored,
    use,
)
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

SECRET = "zqxjkvw"


@pytest.fixture(autouse=True)
def _obeys(model):
    model.answer_with(obedient)


async def test_words_go_from_every_kind_of_file_and_the_list_says_which(site, redis):
    gateway = await site.start()
    await use(site, ADA, "write", path="draft.txt", content=f"first {SECRET}")
    await use(site, ADA, "rag_ingest", path="draft.txt")
    await use(site, ADA, "send_file", path="draft.txt")
    await site.drain()
    await use(site, ADA, "write", path="draft.txt", content="second")
    await use(site, ADA, "bash", command="seq 9999; echo zqxj''kvw; seq 9999")
    await site.drain()  # Its answer has many parts, which would pass for the next ones' replies.
    await site.ask(ADA, "See this", file=Upload("a.pdf", "application/pdf", pdf(f"My {SECRET}")))
    await use(site, ADA, "schedule", text=f"Ring {SECRET}", delay="2h")
    await use(site, ADA, "schedule", text="Ring Bob", delay="2h")
    await site.drain()
    workspace = gateway.config.workspace("acme", "person:ada")
    doomed = {
        "letter.docx": saved(word(f"Dear {SECRET.upper()}")),
        "wide.txt": f"é {SECRET}".encode("utf-16"),
        "data.json": f'{{"a": "one\\n{SECRET}"}}'.encode(),
        f"of_{SECRET}.md": b"Nothing",
    }
    for name, data in (doomed | {"photo.png": png(), "other.txt": f"{SECRET}s".encode()}).items():
        (workspace / name).write_bytes(data)

    going, staying = (await site.ask(ADA, f"/forget {SECRET}")).split("What will stay")

    for name in (*doomed, "a.pdf", ".versions/", "documents/draft.txt", "sent/", f"Ring {SECRET}"):
        assert name in going
    assert ("photo.png" in staying, "other.txt" in going) == (True, False)
    assert "Erased" in await site.ask(ADA, "/forget yes")
    left = {path.name for path in workspace.rglob("*") if path.is_file()}
    assert left == {"draft.txt", "other.txt", "photo.png"}
    assert holders(site.data_dir, SECRET) == [workspace / "other.txt"]
    assert in_redis(redis.client, SECRET) == []
    assert [job.text for job in await list_schedules(gateway, "acme")] == ["Ring Bob"]
    assert "No document" in await use(site, ADA, "rag_query", query="first")


async def test_no_file_has_the_words_when_it_says_so(site):
    site.use_private_redis()
    gateway = await site.start()
    with redis_library.Redis.from_url(gateway.store.url) as client:
        client.config_set("rdbcompression", "no")
    await use(site, ADA, "memory_save", content=f"Ours is {SECRET}", scope="team")
    await use(site, ADA, "write", path="a.txt", content=f"Mine is {SECRET}")
    await use(site, ADA, "rag_ingest", path="a.txt")
    assert SECRET in await use(site, MEMBER, "memory_recall", query="ours")
    assert SECRET in await use(site, ADA, "search-session-memory", query="mine")
    await forget(site, MEMBER)

    assert "a.txt" in await site.ask(ADA, f"/forget {SECRET}")
    assert "Erased" in await site.ask(ADA, "/forget yes")

    assert holders(site.data_dir, SECRET) == []


async def test_words_that_are_only_in_a_file_are_found(site):
    gateway = await site.start()
    await use(site, ADA, "write", path="a.txt", content="Nothing")
    (file := gateway.config.workspace("acme", "person:ada") / "a.txt").write_text(SECRET)
    await forget(site, ADA, SECRET)
    assert not file.exists()


@pytest.mark.parametrize("before", range(-12, 2))
def test_words_are_found_where_a_file_is_read_in_two_pieces(monkeypatch, before):
    monkeypatch.setattr(words, "_PIECE_BYTES", 100)
    text = f"{'.' * (100 + before)}blue\nmoon\n{'.' * 200}".encode()
    verdicts = [words._has_as_text(io.BytesIO(text), having(w)) for w in ("blue moon", "moo")]
    assert verdicts == [True, False]


async def test_the_team_memories_that_one_saved_go_and_those_of_others_are_named(site, telegram):
    await site.start()
    room = {"room": telegram.room(1)}
    await use(site, ADA, "memory_save", content="I take insulin", scope="team")
    await use(site, ADA, "memory_save", room, content="I take the bus", scope="team")
    await use(site, MEMBER, "memory_save", room, content="We take Ada to lunch", scope="team")

    going, staying = (await site.ask(ADA, "/forget")).split("What will stay")

    assert ["insulin" in going, "the bus" in going, "lunch" in going] == [True, True, False]
    assert "Team memories that name you, and that others saved: 1" in staying
    assert "Erased" in await site.ask(ADA, "/forget yes")
    recalled = await use(site, MEMBER, "memory_recall", query="take")
    assert ["insulin" in recalled, "bus" in recalled, "lunch" in recalled] == [False, False, True]
    await forget(site, ADA, "Ada")
    assert "Nothing is remembered" in await use(site, MEMBER, "memory_recall", query="take")


async def test_a_guest_can_neither_see_nor_erase_the_teams_memory(site, telegram):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    await site.start()
    room = {"room": telegram.room(1)}
    await use(site, ADA, "memory_save", room, content=f"The safe is {SECRET}", scope="team")

    assert "No message" in await site.ask(STRANGER, "/forget safe")
    in_room = await site.ask(ADA, "/forget safe", **room)
    assert ("Team memories: 1" in in_room, SECRET in in_room) == (True, False)


async def test_ones_own_words_in_rooms_go_before_it_says_so(site, telegram, model):
    await site.start()
    room, session = {"room": telegram.room(1)}, f"room:telegram:{telegram.room(1)}"
    await site.ask(ADA, f"Mine is {SECRET}", **room)
    await site.ask(ADA, "Other words", **room)
    assert "cannot be undone" in await site.ask(ADA, f"/forget {SECRET}")
    model.hold()
    await telegram.say(telegram.user(MEMBER), f"Whose is {SECRET}?", **room)
    await until(lambda: model.in_flight)

    await telegram.say(telegram.user(ADA), "/forget yes")

    await until(lambda: orders.Orders(site.gateway.store).pending.all("acme"))
    assert "forget" in await site.ask(ADA, "/help")
    assert not any("Erased" in reply for reply in telegram.replies(telegram.user(ADA)))
    model.release()
    await until(lambda: "Erased" in telegram.replies(telegram.user(ADA))[-1])
    said = " ".join(await stored(site, session))
    assert ["Mine" in said, "Other words" in said, "Whose" in said] == [False, True, True]


async def test_what_a_sub_agent_was_told_in_a_room_goes_with_who_asked(site, telegram, redis):
    await site.start()
    room = {"room": telegram.room(1)}
    for person, prompt in ((ADA, SECRET), (MEMBER, "the member's errand")):
        assert "Noted" in await use(
            site, person, "task", room, prompt=prompt, agent_name="assistant"
        )
    assert any("~sub-" in key for key in in_redis(redis.client, SECRET))

    await forget(site, ADA)

    assert in_redis(redis.client, SECRET) == []
    assert any("~sub-" in key for key in in_redis(redis.client, "errand"))


async def test_it_does_not_say_erased_when_a_room_could_not_be(site, telegram, monkeypatch):
    await site.start()
    await site.ask(ADA, SECRET, room=telegram.room(1))
    await site.ask(ADA, "/forget")

    async def full(turn):
        raise OSError("No space left on device")

    monkeypatch.setitem(site.gateway.entries, orders.KIND, full)
    assert "Not everything was erased" in await site.ask(ADA, "/forget yes", fails=True)


async def test_an_api_caller_is_answered_once_it_is_done(site, redis):
    give_tokens(site)
    await site.start()
    for text in (SECRET, "/forget", "/forget yes"):
        body = {"model": "acme", "messages": [{"role": "user", "content": text}]}
        url = f"{site.admin_url}/v1/chat/completions"
        status, answer = await fetch(url, TOKENS["max"], "POST", json=body)
    assert (status, "Erased" in answer, in_redis(redis.client, SECRET)) == (200, True, [])


async def test_the_draft_of_a_rewrite_that_was_killed_goes_too(site):
    site.use_private_redis()
    gateway = await site.start()
    await site.ask(ADA, f"{SECRET} " * 500)
    with redis_library.Redis.from_url(gateway.store.url) as client:
        client.config_set("rdbcompression", "no", "rdb-key-save-delay", 20_000)
        client.mset({f"padding:{number}": "." * 5000 for number in range(100)})
        server = psutil.Process(client.info("server")["process_id"])
        drafts = []
        while not drafts:
            client.bgrewriteaof()
            await until(lambda: _drafts(site) or not _is_rewriting(client))
            drafts = _drafts(site)
        for process in (*server.children(), server)[::-1]:
            os.kill(process.pid, signal.SIGKILL)
    await site.stop()
    await site.start()
    assert _drafts(site)

    await site.ask(ADA, "/forget")
    assert "Erased" in await site.ask(ADA, "/forget yes")

    assert holders(site.data_dir / "redis", SECRET) == []


async def test_the_command_lists_what_will_go_before_it_asks(site):
    await site.start()
    await use(site, ADA, "write", path="notes/a.txt", content="Mine")
    await use(site, ADA, "memory_save", content="I take insulin", scope="team")
    asked = await site.run("erase", "ada", stdin="n\n")
    assert (asked.status, "notes/a.txt" in asked.err, "insulin" in asked.err) == (1, True, True)


def _drafts(site):
    return [path for path in holders(site.data_dir / "redis", SECRET) if "temp-" in path.name]


def _is_rewriting(client):
    return client.info("persistence")["aof_rewrite_in_progress"]


@pytest.mark.parametrize(
    ("typed", "text", "is_found"),
    [
        ("hunter2", "我的密码是hunter2啊", True),
        ("O'Brien", "Dr O\u2019Brien", True),
        ("555-0100", "555\u20110100", True),
        ("José", "Jose\u0301's", True),
        ("blue moon", "a **blue** `moon`", True),
        ("$500", "US$500", True),
        ("Иван", "Ивану", True),
        ("Zoë", "Zoëtrope", False),
        ("Ana", "Anaïs", False),
        ("New York", "America/New_York", True),
        ("new york", "new*york", False),
    ],
)
def test_words_are_found_as_people_see_them(typed, text, is_found):
    assert having(typed)(text) is is_found


@pytest.mark.parametrize("decision", ["/approve", "/deny"])
@pytest.mark.parametrize("typed", ["diagnosis", ""])
async def test_a_decided_call_goes_with_its_request(site, telegram, redis, decision, typed):
    site.tenant["tools"] = {"ask": ["memory_recall"]}
    room, session = {"room": telegram.room(1)}, f"room:telegram:{telegram.room(1)}"
    await site.start()
    await site.ask(ADA, f'Diagnosis: USE memory_recall {{"query": "{SECRET}"}}', **room)
    await site.ask(MEMBER, "Keep this", **room)
    await telegram.say(telegram.user(ADA), decision, **room)
    await site.drain()
    assert len(await stored(site, session)) == 8

    await forget(site, ADA, typed)

    assert in_redis(redis.client, SECRET) == []
    assert [*filter(None, await stored(site, session))] == ["Person 1002: Keep this", "Noted."]


@pytest.mark.parametrize("run", [False, True])
async def test_what_ones_schedule_said_in_a_room_goes_too(site, telegram, redis, clock, run):
    room = {"room": telegram.room(1)}
    await site.start()
    await use(site, ADA, "schedule", room, text=f"Take {SECRET}", delay="1h", run=run)
    await use(site, MEMBER, "schedule", room, text="Stand-up", delay="1h", run=run)
    await site.drain()
    count = len(telegram.replies(telegram.room(1)))
    clock.advance(3610)
    await until(lambda: len(telegram.replies(telegram.room(1))) == count + 2)
    await site.drain()

    await forget(site, ADA)

    assert in_redis(redis.client, SECRET) == []
    left = await stored(site, f"room:telegram:{telegram.room(1)}")
    assert any(text.endswith("Stand-up") for text in left)


async def team_of(site):
    async with site.gateway.services.indexes.of(site.gateway.config.tenants["acme"]) as shelf:
        return shelf.memory.store, await shelf.memory.export(Scope("acme", "team"))


async def test_a_team_memory_that_one_changed_goes_too(site):
    await site.start()
    await use(site, MEMBER, "memory_save", content="Lunch is at noon", scope="team")
    _, (saved,) = await team_of(site)
    await use(site, ADA, "memory_update", id=saved.id, content="I need insulin", scope="team")

    assert "insulin" in await site.ask(ADA, "/forget")
    assert "Erased" in await site.ask(ADA, "/forget yes")
    assert (await team_of(site))[1] == []


async def test_a_team_memory_from_format_1_is_traced_through_its_room(site, telegram):
    await site.start()
    room = {"room": telegram.room(1)}
    await use(site, ADA, "memory_save", room, content="I take insulin", scope="team")
    await use(site, MEMBER, "memory_save", room, content="We take the bus", scope="team")
    store, team = await team_of(site)
    for memory in team:
        assert await store.replace(memory, memory.model_copy(update={"authors": ()}))
    untraced = {"id": "old", "content": "Ada takes pills", "authors": ()}
    await store.add([team[0].model_copy(update=untraced)])

    going, staying = (await site.ask(ADA, "/forget")).split("What will stay")

    assert ["insulin" in going, "bus" in going, "pills" in going] == [True, False, False]
    assert ("no longer know by whom: 1" in staying, "others saved" in staying) == (True, False)
    assert "Erased" in await site.ask(ADA, "/forget yes")
    assert {m.content for m in (await team_of(site))[1]} == {"We take the bus", "Ada takes pills"}


async def test_a_request_that_is_repeated_for_its_decision_goes_too(site, telegram, redis):
    site.tenant["tools"] = {"ask": ["memory_recall"]}
    room = {"room": telegram.room(1)}
    await site.start()
    await site.ask(ADA, f'{SECRET}: USE memory_recall {{"query": "x"}}', **room)
    site.model.answer_with(lambda body: "Noted.")
    for text in (*(f"{number} " * 500 for number in range(4)), "/compact", "/approve"):
        await site.ask(ADA, text, **room)
        await site.drain()
    assert sum(SECRET in text for text in await stored(site, f"room:telegram:{room['room']}")) == 2

    await forget(site, ADA)

    assert in_redis(redis.client, SECRET) == []


async def test_words_go_from_an_error_that_quotes_them(site, model, redis):
    await site.start()
    model.will(Failure(400, f"The word {SECRET} is not allowed."))
    await site.ask(ADA, SECRET, fails=True)
    await site.drain()
    assert any(key.startswith("pg:message:") for key in in_redis(redis.client, SECRET))
    await forget(site, ADA, SECRET)
    assert in_redis(redis.client, SECRET) == []


async def test_words_go_from_the_hosts_that_one_has_allowed(site):
    store = (await site.start()).store
    set_hosts(store, change := Change(), "acme", "ada", [f"{SECRET}.example", "other.example"])
    await store.commit(change)
    await site.ask(ADA, SECRET)
    await forget(site, ADA, SECRET)
    assert await allowed_hosts(store, "acme", "ada") == ["other.example"]


async def test_a_pairing_stays_without_its_display_name(site, telegram, redis):
    gateway, own = await site.start(), f"telegram:{telegram.user(STRANGER)}"
    paired = gateway.people.paired
    await gateway.store.commit(paired.put(Change(), "acme", own, Paired(role="guest", name=SECRET)))
    await forget(site, STRANGER)
    assert in_redis(redis.client, SECRET) == []
    assert await site.ask(STRANGER, "Hello") == "Noted."


@pytest.mark.parametrize("typed", ["", SECRET])
async def test_what_is_held_for_an_owner_about_someone_goes(whatsapp, bare_site, redis, typed):
    site = bare_site
    site.add_channel(whatsapp)
    await site.start()
    await site.ask(MEMBER, f"/human {SECRET}")
    await site.ask(MEMBER, "/back")
    await until(lambda: any("pg:held:" in key for key in in_redis(redis.client, SECRET)))
    await site.drain()

    await forget(site, MEMBER, typed)

    assert in_redis(redis.client, SECRET) == []
