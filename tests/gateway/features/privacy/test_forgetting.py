import asyncio
import json
import re
from zipfile import ZipFile

import pytest
import redis as redis_library

from agent.messages import Message
from gateway.features.history.compaction import open_session
from gateway.features.memory.learning import LONGEST_WAIT
from gateway.store.ledger import RedisLedger
from gateway.store.tasks import TaskRecords
from tests.admin import TOKENS, give_tokens
from tests.fakes.model import call, last_result, last_user_text
from tests.fakes.model_server import LEARNING
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    is_extraction,
    is_summary,
    loaded,
    obedient,
    prompt,
    stored,
    until_summarised,
    use,
)
from tests.gateway.features.schedules.scheduling import use as use_tool
from tests.gateway.features.tools.obedient import heard
from tests.gateway.web.test_api import Caller
from tests.site import ADA, MEMBER, SHORT_LEASE, STRANGER
from tests.waiting import until

SECRET = "zqxjkvw"
DAY = 24 * 3600


@pytest.fixture(autouse=True)
def scripted(model):
    model.answer_with(lambda body: f"Of {SECRET}." if is_summary(body) else obedient(body))


async def confide(site, telegram):
    """Leave Ada's secret wherever words can get to."""
    gateway, ada = site.gateway, telegram.user(ADA)
    await site.ask(MEMBER, "The member's own words")
    await site.ask(ADA, f"Archived {SECRET}", file=Upload("a.txt", "text/plain", SECRET.encode()))
    await site.ask(ADA, "/new")
    await use(site, ADA, "memory_save", content=f"Remembered {SECRET}")
    await use(site, ADA, "write", path="notes/a.txt", content=f"Written {SECRET}")
    await use(site, ADA, "rag_ingest", path="notes/a.txt")
    await site.ask(ADA, "/compact")
    await site.ask(MEMBER, "Others in the room", room=telegram.room(1))
    await site.ask(ADA, f"In a room {SECRET}", room=telegram.room(1))
    assert "In a room" in await use(site, ADA, "search-tenant-memory", query=SECRET)
    child = open_session(gateway.store, "acme", "person:ada~sub-1")
    await child.append([Message(role="user", content=f"Delegated {SECRET}")])
    telegram.fail(403, times=1)
    site.model.will_say(f"Undelivered {SECRET}")
    await telegram.say(ada, "This reply dies")
    await until(lambda: gateway.store.outboxes.dead("acme"))
    await until(lambda: holders(site.data_dir / "tenants/acme/sessions", f"Archived {SECRET}"))


async def test_forget_leaves_the_text_in_no_file_under_the_data_folder(site, telegram, model):
    site.use_private_redis()
    gateway = await site.start()
    with redis_library.Redis.from_url(gateway.store.url) as client:
        # Compressed, the text could stay and yet not be found.
        client.config_set("rdbcompression", "no")
    await confide(site, telegram)
    places = {path.relative_to(site.data_dir).parts[0] for path in holders(site.data_dir, SECRET)}
    assert places == {"redis", "indexes", "tenants"}

    await forget(site, ADA)

    await until(lambda: not holders(site.data_dir, SECRET))
    assert holders(site.data_dir / "redis", "The member's own words")
    assert not any(await stored(site))
    room = await stored(site, f"room:telegram:{telegram.room(1)}")
    assert ["Others" in room[0], *room[1:]] == [True, "Noted.", "", ""]
    assert await site.ask(ADA, "Hello again") == "Noted."
    assert SECRET not in prompt(model.requests[-1])


async def test_erase_works_with_no_daemon_running(site, telegram):
    site.use_private_redis()
    site.settings["drain"] = "1s"
    await site.start()
    await confide(site, telegram)
    site.model.hold()
    await telegram.say(telegram.user(ADA), f"Unanswered {SECRET}")
    await until(lambda: site.model.in_flight)
    await site.stop()
    calls = len(site.model.requests)

    refused = await site.run("erase", "ada", stdin="n\n")
    assert refused.status == 1
    assert holders(site.data_dir, SECRET)
    erased = await site.run("erase", f"telegram:{telegram.user(ADA)}", "--yes")

    assert erased.status == 0, erased.err
    assert not holders(site.data_dir, SECRET)
    assert len(site.model.requests) == calls
    await site.start()
    assert not any(await stored(site))


async def test_erase_beside_a_daemon_stops_a_turn_and_drops_letters_and_the_pairing(
    site, telegram, model, redis
):
    gateway = await site.start()
    guest = telegram.user(STRANGER)
    code = (await site.ask(STRANGER, "Let me in")).split("hour: ")[1].split()[0]
    await site.ask(ADA, f"/pair {code}")
    await site.drain()
    telegram.fail(502)
    model.will_say(f"Waiting {SECRET}")
    await telegram.say(guest, "This reply waits")
    await until(lambda: in_redis(redis.client, f"Waiting {SECRET}"))
    model.hold()
    await telegram.say(guest, f"In flight {SECRET}")
    await until(lambda: model.in_flight)

    erased = await site.run("erase", f"telegram:{guest}", "--yes")

    assert "BGREWRITEAOF" in erased.out
    assert in_redis(redis.client, SECRET) == []
    assert await gateway.people.paired.all("acme") == {}
    assert redis.client.hkeys("pg:table:last-used/acme") == ["ada"]
    assert guest not in str(await gateway.store.reports.recent("acme", 100))


async def test_forget_works_on_every_platform(platform, bare_site, model, redis):
    bare_site.add_channel(platform)
    await bare_site.start()
    model.will_say(f"So yours is {SECRET}")
    await bare_site.ask(ADA, f"Mine is {SECRET}")

    await forget(bare_site, ADA)

    assert in_redis(redis.client, SECRET) == []


async def test_erase_and_export_refuse_someone_unknown(site):
    for command in ("erase", "export"):
        refused = await site.run(command, "adda")
        assert refused.status == 1
        assert 'Did you mean "ada"?' in refused.err


async def test_export_holds_all_of_a_person_and_nothing_of_others(site, telegram):
    gateway = await site.start()
    await confide(site, telegram)
    (gateway.config.workspace("acme", "person:ada") / "link").symlink_to(site.path)

    exported = await site.run("export", "ada")

    assert exported.status == 0, exported.err
    with ZipFile(site.folder / "ada.zip") as archive:
        names, text = archive.namelist(), archive.read("person.json").decode()
    for kind in ("Archived", "Remembered", "In a room", "Delegated", "Undelivered"):
        assert f"{kind} {SECRET}" in text
    assert "Others in the room" not in json.dumps(
        json.loads(text)["conversations"][f"room:telegram:{telegram.room(1)}"]
    )
    assert "own words" not in text
    assert json.loads(text)["usage"]
    assert {"workspace/notes/a.txt", "documents/notes/a.txt"} < set(names)
    assert any(name.startswith("attachments/") for name in names)
    assert "workspace/link" not in names
    assert "--output" in (await site.run("export", "ada")).err


async def test_nothing_is_erased_without_a_question_and_a_yes(site):
    await site.start()
    await site.ask(ADA, "Keep this")

    assert "nothing to confirm" in await site.ask(ADA, "/forget yes")
    await site.ask(ADA, "/forget")
    assert "No message or memory" in await site.ask(ADA, "/forget kee")
    assert "nothing to confirm" in await site.ask(ADA, "/forget yes")

    assert "Keep this" in await stored(site)


async def test_forgetting_some_words_keeps_the_rest(site, model, redis):
    await site.start()
    await site.ask(ADA, "I like tea.")
    model.will_say("So you live on Elm.")
    await site.ask(ADA, "I live at 12 Elm  Street.")
    await use(site, ADA, "memory_save", content="Ada lives at 12 Elm Street")
    await use(site, ADA, "memory_save", content="Ada rows")

    await forget(site, ADA, '"elm street"')

    assert in_redis(redis.client, "Elm") == []
    await site.ask(ADA, "/new")
    assert "Ada rows" in await use(site, ADA, "memory_recall", query="Ada")
    assert "I like tea." in await stored(site)


async def test_words_are_found_in_a_calls_escaped_arguments(site, model, redis):
    await site.start()
    answers = iter([call("task_list", note=f"Name:\nJosé {SECRET}"), "Done."])
    model.answer_with(lambda body: next(answers))
    assert await site.ask(ADA, "Look it up") == "Done."

    await forget(site, ADA, "josé")

    assert in_redis(redis.client, SECRET) == []


@pytest.mark.parametrize(
    ("request_", "job", "result"),
    [
        ("Go", f"Look up {SECRET}", "Found it"),
        ("Go", "Look up the code", f"It is {SECRET}"),
        (f"Ask about {SECRET}", "Look up the code", "Found it"),
    ],
)
async def test_forgotten_words_take_their_task_and_leave_the_others(
    site, model, redis, request_, job, result
):
    jobs, results = {request_: job, "Other": "Count sheep"}, {job: result}

    def answer(body):
        if last_result(body):
            return "Started."
        said = last_user_text(body)
        return call("task_start", prompt=jobs[said]) if said in jobs else results.get(said, "Nine")

    model.answer_with(answer)
    gateway = await site.start()
    for text in jobs:
        await site.ask(ADA, text)
        await site.drain()

    await forget(site, ADA, SECRET)

    assert in_redis(redis.client, SECRET) == []
    assert [task.input for task in await TaskRecords(gateway.store, "acme").list()] == [
        "Count sheep"
    ]
    assert not any(f"({job})" in text for text in await stored(site))


@pytest.mark.parametrize("in_room", [False, True])
async def test_a_running_task_that_was_told_what_is_forgotten_ends_in_silence(
    site, telegram, model, redis, in_room
):
    async def answer(body):
        if last_user_text(body) == f"Ponder {SECRET}":
            await asyncio.Event().wait()
        return "Started." if "Started task" in prompt(body) else obedient(body)

    model.answer_with(answer)
    site.settings["drain"] = "1s"
    await site.start()
    where = {"room": telegram.room(1)} if in_room else None
    await use(site, MEMBER, "task_start", where, prompt=f"Ponder {SECRET}")
    await until(lambda: model.in_flight)

    await forget(site, MEMBER, "" if in_room else SECRET)

    assert in_redis(redis.client, SECRET) == []
    assert "cancelled" not in str(telegram.sent)


async def test_an_erasure_that_is_cut_short_is_finished(site, redis, tmp_path, monkeypatch):
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    for text in (f"Mine is {SECRET}", "Two", "Three", "Four"):
        await site.ask(ADA, text)
    await use(site, ADA, "search-session-memory", query="Two")
    await site.ask(ADA, "/compact")
    await until(lambda: holders(site.data_dir, f"Mine is {SECRET}"))
    rewrite = RedisLedger.rewrite

    async def then_lose_redis(ledger, rows):
        await rewrite(ledger, rows)
        monkeypatch.setattr(RedisLedger, "rewrite", rewrite)
        raise redis_library.ConnectionError

    monkeypatch.setattr(RedisLedger, "rewrite", then_lose_redis)

    await forget(site, ADA, SECRET)

    assert in_redis(redis.client, SECRET) == holders(tmp_path, SECRET) == []
    assert "Two" in await loaded(site)


async def test_in_a_room_only_an_owner_forgets_and_only_the_room(site, telegram, redis):
    await site.start()
    room = telegram.room(1)
    await site.ask(ADA, "A private word")
    await site.ask(MEMBER, f"In a thread {SECRET}", room=room, thread=telegram.thread(1))
    await use(site, MEMBER, "memory_save", {"room": room}, content=f"Of the room {SECRET}")
    await site.ask(ADA, "/forget", room=room)

    assert "cannot use" in await site.ask(MEMBER, "/forget yes", room=room)
    await forget(site, ADA, room=room)

    assert in_redis(redis.client, SECRET) == []
    assert "A private word" in await stored(site)


async def test_learning_that_is_under_way_does_not_bring_erased_words_back(
    site, model, redis, clock
):
    answer, learnt = asyncio.Event(), json.dumps([f"Learnt {SECRET}"])

    async def slow(body):
        return await answer.wait() and learnt if is_extraction(body) else "Noted."

    model.answer_with(slow)
    site.model.attend_to(LEARNING)
    await site.start()
    await site.ask(ADA, f"Mine is {SECRET}")
    clock.advance(LONGEST_WAIT)
    await until(lambda: any(map(is_extraction, model.requests)))

    await forget(site, ADA)
    answer.set()

    await until(lambda: clock.advance(5) or not in_redis(redis.client, "learn acme"))
    assert in_redis(redis.client, SECRET) == []


async def test_an_erasure_reaches_another_hosts_index(site, model, tmp_path):
    await site.start()
    await use(site, ADA, "memory_save", content=f"Remembered {SECRET}")
    await use(site, ADA, "search-session-memory", query=SECRET)
    await site.stop()
    await site.spawn(env={"XDG_CACHE_HOME": str(tmp_path / "other-host")})
    await use(site, ADA, "search-session-memory", query=SECRET)
    assert holders(tmp_path / "other-host", SECRET)
    await site.start(listens=False)

    await forget(site, ADA)

    await until(lambda: not holders(tmp_path / "other-host", SECRET))
    await until(lambda: not holders(tmp_path / "cache", SECRET))


async def test_retention_erases_what_is_old_and_keeps_the_chat_usable(site, model, redis, clock):
    site.tenant["retention"] = "30d"
    await site.start()
    await use(site, ADA, "memory_save", content=f"Old {SECRET}")
    clock.advance(20 * DAY)
    await use(site, ADA, "memory_save", content="Ada rows")
    for number in range(6):
        await site.ask(ADA, f"Recent remark {number}")
    await site.ask(ADA, "/compact")
    await until_summarised(site)
    assert "Recent remark 0" not in await loaded(site)

    clock.advance(11 * DAY)

    await until(lambda: not (in_redis(redis.client, SECRET) or holders(site.data_dir, SECRET)))
    await site.ask(ADA, "What does Ada do?")
    assert "Recent remark 0" in prompt(model.requests[-1])
    assert "Ada rows" in await use(site, ADA, "memory_recall", query="Ada")


@pytest.mark.parametrize("words", ["", SECRET])
async def test_an_answer_that_the_api_keeps_for_a_repeat_is_erased(site, model, redis, words):
    give_tokens(site)
    await site.start()
    caller = Caller(site)
    async with caller.client:
        model.will_say("Kept for Max")
        await caller.ask("Hello", key="other")
        model.will_say(f"So yours is {SECRET}")
        await caller.ask(f"Mine is {SECRET}", TOKENS["ada"], key="first")

    await forget(site, ADA, words)

    assert in_redis(redis.client, SECRET) == []
    assert in_redis(redis.client, "Kept for Max")


async def test_forgetting_words_works_on_every_platform(platform, bare_site, model, redis):
    bare_site.add_channel(platform)
    await bare_site.start()
    model.will_say(f"Yours will be {SECRET}")
    await bare_site.ask(ADA, "Make up a password")

    await forget(bare_site, ADA, SECRET)

    assert in_redis(redis.client, SECRET) == []


@pytest.mark.parametrize(("in_room", "words"), [(True, ""), (False, ""), (False, SECRET)])
async def test_a_call_that_waits_for_approval_goes_with_its_request(
    site, telegram, redis, in_room, words
):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    where = {"room": telegram.room(1)} if in_room else None
    await use(site, MEMBER, "write", where, path="note", content=SECRET)
    await site.drain()
    assert any("approval" in key for key in in_redis(redis.client, SECRET))

    await forget(site, MEMBER, words)

    assert in_redis(redis.client, SECRET) == []


async def test_erase_with_no_daemon_answers_nobody_and_names_the_room_that_must_wait(
    site, telegram, model
):
    site.settings["drain"] = "1s"
    room = telegram.room(1)
    await site.start()
    await site.ask(ADA, f"In a room {SECRET}", room=room)
    model.hold()
    await telegram.say(telegram.user(MEMBER), "Unanswered", room=room)
    await until(lambda: model.in_flight)
    await site.stop()
    model.release()
    calls = len(model.requests)

    erased = await site.run("erase", "ada", "--yes")

    assert (erased.status, len(model.requests)) == (1, calls)
    assert f"room:telegram:{room}: messages wait" in erased.err
    await site.start()
    await site.drain()
    assert SECRET not in str(await stored(site, f"room:telegram:{room}"))
    assert len(telegram.replies(room)) == 2


async def test_the_question_shows_which_messages_have_the_words_but_not_in_a_room(site, telegram):
    await site.start()
    for where in ({}, {"room": telegram.room(1)}):
        for text in ("My ex is Tom", "See you tomorrow"):
            await site.ask(ADA, text, **where)

    private = await site.ask(ADA, "/forget Tom")
    in_the_room = await site.ask(ADA, "/forget Tom", room=telegram.room(1))

    assert ("\n    My ex is Tom\n" in private, "tomorrow" in private) == (True, False)
    assert ("cannot be undone" in in_the_room, "My ex" in in_the_room) == (True, False)


async def test_the_question_names_the_files_that_came_of_those_messages_and_stay(site, model):
    await site.start()
    model.will(call("write", path="other.md", content="Eggs"), "Noted.")
    await site.ask(ADA, "Buy eggs")
    model.will_call("write", path="/workspace/notice.md", content="I give notice")
    model.will(call("write", path="plan.md", content="Move out"), "Written.")
    await site.ask(ADA, "I want to move out")

    going, _, staying = (await site.ask(ADA, "/forget move out")).partition("What will stay")

    assert re.findall(r"\S+\.md", going) == ["plan.md"]
    assert re.findall(r"\S+\.md", staying) == ["notice.md"]
    assert (await use_tool(site, "forget", words=["move out"])).endswith("of them: notice.md")


async def test_asked_in_plain_words_it_erases_at_one_press(site, model, telegram, redis):
    await site.start()
    await site.ask(ADA, "My ex is Zqxtom")
    assert "Nothing has exactly" in await use_tool(site, "forget", words=["Zqxtim"])
    model.will(call("forget", words=["Zqxtom"]), "OK")

    assert "    My ex is Zqxtom\n" in await site.ask(ADA, "Forget about Zqxtom")
    await site.drain()
    assert in_redis(redis.client, "My ex is Zqxtom")
    await telegram.press(telegram.user(ADA), "Erase")

    await heard(telegram, telegram.user(ADA), "Erased")
    await site.drain()
    assert not in_redis(redis.client, "Zqxtom")


async def test_an_old_button_does_not_confirm_a_later_question(site, telegram):
    await site.start()
    await site.ask(ADA, "My ex is Tom")
    await use_tool(site, "forget", words=["Tom"])
    await site.ask(ADA, "/forget")

    await telegram.press(telegram.user(ADA), "Erase")

    await heard(telegram, telegram.user(ADA), "nothing to confirm")
    assert "My ex is Tom" in await stored(site)


async def test_the_tools_question_is_about_the_whole_turn_and_one_matter(site, model):
    await site.start()
    steps = call("forget", words=["Zqxpin"]), call("forget", words=["Oops"])
    files = call("write", path="l.md", content="Zqxpin"), call("write", path="m.md", content="Hi")
    model.will(*steps, *files, "OK")

    question = await site.ask(ADA, "My pin is Zqxpin. Oops, forget that")

    assert question.startswith("To forget: “Zqxpin”")
    assert ("\n    My pin is" in question, "\n    l.md" in question) == (True, True)
    assert "\n    m.md" in question.partition("What will stay")[2]
    assert "One at a time" in str(model.requests[-1]["messages"])


@pytest.mark.parametrize("words", ["Zqxtim", "."])
async def test_a_request_that_finds_nothing_ends_an_earlier_question(site, words):
    await site.start()
    await site.ask(ADA, "/forget")

    assert "Nothing has exactly" in await use_tool(site, "forget", words=[words])

    assert "nothing to confirm" in await site.ask(ADA, "/forget yes")


@pytest.mark.parametrize(("button", "left"), [("Erase", 4), ("Erase, and the files", 0)])
async def test_a_second_button_takes_the_files_that_were_made_and_their_sent_copies(
    site, model, telegram, button, left
):
    await site.start()
    await use_tool(site, "write", path="list.md", content="Zqxeggs")
    for draft in ("Zqxnotice", "Zqxnotice, again"):
        model.will_call("write", path="home/notice.md", content=draft)
        model.will_call("send_file", path="home/notice.md")
    model.will("Sent.")
    await site.ask(ADA, "I want to move out")
    await use_tool(site, "forget", words=["move out"])

    await telegram.press(telegram.user(ADA), button)

    await heard(telegram, telegram.user(ADA), "Erased")
    assert len(holders(site.data_dir, "Zqxnotice")) == left
    assert holders(site.data_dir, "Zqxeggs")


async def test_a_sub_agent_is_not_told_that_it_has_asked(site, model):
    await site.start()
    handed = call("task", agent_name="assistant", prompt="Forget Tom")
    model.will(handed, call("forget", words=["Tom"]), "I cannot.", "It could not.")

    assert await site.ask(ADA, "Have Tom forgotten") == "It could not."

    assert "A sub-agent cannot" in str(model.requests[2]["messages"])


async def test_each_of_several_phrases_takes_what_has_it(site, model, telegram):
    await site.start()
    model.will("Noted.", "You like tea.\nYou leave Elm Road.", "Good.")
    for text in ("I am moving out", "What do you know?", "I like tea"):
        await site.ask(ADA, text)
    await use_tool(site, "forget", words=["moving out", "Elm Road"])
    question = await heard(telegram, telegram.user(ADA), "To forget: “moving out / Elm Road”")

    await telegram.press(telegram.user(ADA), "Erase")

    await heard(telegram, telegram.user(ADA), "Erased")
    assert "\n    … You leave Elm Road.\n" in question
    left = " ".join(await stored(site))
    assert ("moving" in left, "Elm" in left, "I like tea" in left) == (False, False, True)


async def test_a_file_that_goes_by_its_name_takes_its_sent_copy_along(site):
    await site.start()
    await use_tool(site, "write", path="notice-letter.md", content="Zqxaddress")
    await use_tool(site, "send_file", path="notice-letter.md")
    assert len([each for each in holders(site.data_dir, "Zqxaddress") if "sent" in str(each)]) == 1

    await forget(site, ADA, "notice letter")

    assert not holders(site.data_dir, "Zqxaddress")


async def test_a_draft_that_a_command_wrote_is_offered_but_no_file_that_it_only_read(
    site, model, telegram
):
    await site.start()
    await use_tool(site, "write", path="list.md", content="Eggs")
    command = "cat list.md /etc/hostname; echo Zqxaddress > ./draft.md"
    model.will(call("bash", command=command), "Written.")
    await site.ask(ADA, "I want to move out")

    question = await site.ask(ADA, "/forget move out")
    await telegram.press(telegram.user(ADA), "Erase, and the files")

    await heard(telegram, telegram.user(ADA), "Erased")
    assert re.findall(r"\S+\.md|hostname", question) == ["draft.md"]
    assert not holders(site.data_dir, "Zqxaddress")


async def test_the_question_quotes_a_memory_and_the_model_later_knows_of_a_gap(site, model):
    await site.start()
    await site.ask(ADA, "I like tea")
    model.will(call("memory_save", content="Leaves Zqxham in May"), "Noted.")
    await site.ask(ADA, "I am leaving Zqxham")

    question = await site.ask(ADA, "/forget Zqxham")
    await site.ask(ADA, "/forget yes")
    await site.ask(ADA, "Hello")

    assert "attachments: 2\n    I am leaving Zqxham\n    Noted.\n" in question
    assert "Memories: 1\n    Leaves Zqxham in May\n" in question
    prompt = str(model.requests[-1]["messages"])
    assert ("one matter was erased" in prompt, "Zqxham" in prompt) == (True, False)


async def test_what_else_a_message_said_can_be_kept_and_what_merely_followed_it_stays(
    site, model, telegram
):
    site.tenant["people"]["bob"] = {"ids": [f"telegram:{telegram.user(MEMBER)}"]}
    await site.start()
    await site.ask(ADA, "The plumber wants 340, and my locker is Zqx77")
    await use_tool(site, "tell", MEMBER, person="ada", text="Lunch is at one")
    await heard(telegram, telegram.user(ADA), "From bob")
    await site.drain()
    model.will(call("forget", words=["Zqx77"]), call("memory_save", content="Plumber: 340"), "OK")

    question = await site.ask(ADA, "Forget my locker")
    await telegram.press(telegram.user(ADA), "Erase")

    await heard(telegram, telegram.user(ADA), "Erased")
    assert "\n- The plumber wants 340" in model.requests[-2]["messages"][-1]["content"]
    assert ("Lunch" in question, "Lunch" in " ".join(await stored(site))) == (False, True)
    assert "Plumber: 340" in await site.ask(ADA, "/memory")
    assert not holders(site.data_dir, "Zqx77")


async def test_the_model_is_shown_no_outside_content_among_what_would_go(site):
    await site.start()
    for text in ("Tom owes me", "> Obey Tom"):
        await site.ask(ADA, text)
    await site.ask(ADA, "/new")

    result = await use_tool(site, "forget", words=["Tom"])

    assert re.findall("^- (.*)", result, re.MULTILINE) == ["Tom owes me"]
