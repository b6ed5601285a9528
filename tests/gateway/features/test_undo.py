import pytest

from gateway.features.privacy.erase import Eraser
from gateway.store.clients import StoreError
from tests.fakes.model import Failure, call, last_user_text
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import forget, in_redis, prompt, stored
from tests.gateway.features.tools.obedient import heard, id_in
from tests.site import ADA, MEMBER
from tests.waiting import until


async def replies_to(site, text, person=ADA, **where):
    chat = where.get("room") or site.platform.user(person)
    before = len(site.platform.replies(chat))
    await site.ask(person, text, **where)
    await site.drain()
    return site.platform.replies(chat)[before:]


async def test_undo_goes_back_one_message_at_a_time(site, model):
    await site.start()
    assert "no message to go back to" in await site.ask(ADA, "/undo")
    for text in ("One", "Two", "Three"):
        await site.ask(ADA, text)

    assert "no other words" in await site.ask(ADA, "/undo 2")
    assert '"Three"' in await site.ask(ADA, "/undo")
    assert '"Two"' in await site.ask(ADA, "/undo")

    assert len(model.requests) == 3
    assert await site.ask(ADA, "Four") == "echo: Four"
    assert [*filter(None, await stored(site))] == ["One", "echo: One", "Four", "echo: Four"]
    await site.ask(ADA, "/new")
    assert "no message to go back to" in await site.ask(ADA, "/retry")


async def test_both_name_what_acted_and_not_what_only_looked(site, model):
    await site.start()
    steps = call("write", path="a.txt", content="Hi"), call("read", path="a.txt"), call("nonsense")
    model.will(*steps, "First.", "Second.")
    await site.ask(ADA, "Write it")
    stands = "I cannot take back what was already done with: write."

    assert await replies_to(site, "/retry") == ["Second.", stands]
    assert "what it did with write still stands" in prompt(model.requests[-1])
    (undone,) = await replies_to(site, "/undo")
    assert undone.splitlines()[1:] == [stands]


async def test_undo_says_where_to_find_what_stands_and_the_model_hears_of_it(site, model):
    await site.start()
    steps = call("schedule", text="Resign", delay="1d"), call("memory_save", content="Is leaving")
    await site.ask(ADA, "Hello")
    model.will(*steps, "Noted.")
    await site.ask(ADA, "I hate my job. " * 9)
    await heard(site.platform, site.platform.user(ADA), "Noted.")

    (undone,) = await replies_to(site, "/undo")

    quoted, schedules, memories = undone.splitlines()
    assert 'my job. I h…"' in quoted
    assert (schedules[-11:], memories[-8:]) == ("/schedules.", "/memory.")
    assert '"Hello"' in await site.ask(ADA, "/undo")
    model.will(call("schedules", action="list"), "There is one.")
    await site.ask(ADA, "What is left of all that?")
    assert "with schedule, memory_save still stands" in prompt(model.requests[-1])
    assert "hate" not in prompt(model.requests[-1])
    assert "/schedules" not in await site.ask(ADA, "/undo"), "it only looked"


async def test_retry_asks_again_with_the_same_file_and_tools_and_no_old_answer(site, model):
    await site.start()
    model.will("Wrong.", "Still wrong.", call("profile", name="Ada"), "Right.")
    await site.ask(ADA, "Sum it up", file=Upload("a.txt", "text/plain", b"A walrus"))

    assert await replies_to(site, "/retry") == ["Still wrong."]
    assert await replies_to(site, "/retry") == ["Right."]

    asked = prompt(model.requests[2])
    assert (asked.count("Sum it up"), "A walrus" in asked, "rong." in asked) == (1, True, False)
    assert "profile is now" in prompt(model.requests[-1])
    inbox = site.gateway.config.workspace("acme", "person:ada") / "inbox"
    assert [file.read_text() for file in inbox.iterdir()] == ["A walrus"]
    await site.ask(ADA, "/undo")
    assert [*inbox.iterdir()] == []


async def test_a_message_that_failed_is_retried_and_one_that_was_not_kept_is_named(site, model):
    await site.start()
    model.will(Failure(401), "Better.", Failure(400))
    await site.ask(ADA, "One", fails=True)
    assert await site.ask(ADA, "/retry") == "Better."
    assert last_user_text(model.requests[-1]) == "One"

    await site.ask(ADA, "Two", fails=True)

    assert "send it again" in await site.ask(ADA, "/retry")
    assert "taken nothing back" in await site.ask(ADA, "/undo")
    assert '"One"' in await site.ask(ADA, "/undo")


async def test_in_a_room_each_goes_back_only_over_their_own(site, telegram):
    await site.start()
    room = {"room": telegram.room(1)}
    await site.ask(MEMBER, "Mine", **room)

    for command in ("/undo", "/retry"):
        assert "someone else's" in await site.ask(ADA, command, **room)
    assert "Mine" in await site.ask(MEMBER, "/undo", **room)


async def test_a_call_that_waits_for_approval_goes_with_its_message(site, model):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    model.will(call("write", path="a.txt", content="Hi"))
    request = await site.ask(ADA, "Write it")

    assert len(await replies_to(site, "/undo")) == 1

    assert id_in(request)
    assert await site.gateway.services.approvals.waiting("acme") == []


@pytest.mark.parametrize(
    ("command", "left"), [("/undo", []), ("/retry", ["Two", "echo: Two"])], ids=["undo", "retry"]
)
async def test_a_try_after_a_crash_takes_no_second_message(
    site, redis, monkeypatch, caplog, command, left
):
    await site.start()
    for text in ("One", "Two"):
        await site.ask(ADA, text)
    take_back = Eraser.take_back

    async def then_cut_off(*arguments):
        await take_back(*arguments)
        monkeypatch.setattr(Eraser, "take_back", take_back)
        raise StoreError("Timeout reading from socket")

    monkeypatch.setattr(Eraser, "take_back", then_cut_off)
    await site.platform.say(site.platform.user(ADA), command)
    await until(lambda: "turn left for another try" in caplog.text)
    redis.move_clock(11)
    await site.gateway.store.tick()
    await until(lambda: len(site.platform.replies(site.platform.user(ADA))) == 3)

    assert [*filter(None, await stored(site))] == ["One", "echo: One", *left]


@pytest.mark.parametrize("command", ["/undo", "/retry"])
async def test_words_that_were_taken_back_can_still_be_forgotten(site, redis, command):
    await site.start()
    await site.ask(ADA, "My zqxjkvw")
    await site.ask(ADA, command)

    await forget(site, ADA, "zqxjkvw")

    assert in_redis(redis.client, "zqxjkvw") == []
