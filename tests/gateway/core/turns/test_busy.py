"""Messages that arrive during a turn."""

import json

import pytest

from gateway.core.turns import restarts
from tests.fakes.model import last_user_text
from tests.site import ADA, MEMBER
from tests.waiting import until


@pytest.fixture
def while_busy(site, telegram, model, monkeypatch):
    """Say the first text, and the others while the model has not answered it yet."""

    monkeypatch.setattr(restarts, "MOMENT_SECONDS", 0)  # They come too late to be of one act.

    async def say(mode, first, *others):
        site.tenant["while_busy"] = mode
        await site.start()
        model.hold()
        await telegram.say(telegram.user(ADA), first)
        await until(lambda: model.requests)
        for text in others:
            await telegram.say(telegram.user(ADA), text)
        await until(lambda: not telegram.pending)

    return say


async def test_by_default_they_are_collected_into_the_next_turn(while_busy, site, telegram, model):
    await while_busy("collect", "One", "Two", "Three")
    model.release()
    await site.drain()

    assert len(telegram.sent) == len(model.requests) == 2
    assert "Two" in json.dumps(model.requests[1])
    assert "Three" in last_user_text(model.requests[1])


async def test_queue_answers_each_in_order(while_busy, site, telegram, model):
    await while_busy("queue", "One", "Two", "Three")
    model.release()
    await site.drain()

    assert telegram.replies(telegram.user(ADA)) == ["echo: One", "echo: Two", "echo: Three"]


async def test_steer_joins_the_running_turn_at_its_next_round(while_busy, site, telegram, model):
    model.will_call("read", path="notes.txt")
    await while_busy("steer", "Read my notes", "Only the first line")
    model.release()
    await site.drain()

    assert telegram.replies(telegram.user(ADA)) == ["echo: Only the first line"]


async def test_interrupt_drops_the_running_turn_and_keeps_its_words(
    while_busy, site, telegram, model
):
    await while_busy("interrupt", "Book Monday", "No, Tuesday")
    await until(lambda: len(model.requests) == 2)
    model.release()
    await site.drain()

    assert telegram.replies(telegram.user(ADA)) == ["echo: No, Tuesday"]
    assert "Book Monday" in json.dumps(model.requests[-1])


async def test_stop_cancels_all_before_it_and_nothing_after(while_busy, site, telegram, model):
    await while_busy("collect", "One", "Two", "/stop", "Three")
    await until(lambda: len(model.requests) == 2)
    model.release()
    await site.drain()

    assert telegram.replies(telegram.user(ADA)) == ["Stopped.", "echo: Three"]


async def test_status_is_answered_while_a_turn_runs(while_busy, site):
    await while_busy("collect", "One", "Two")

    assert "still working on: 2" in await site.ask(ADA, "/status")


async def test_in_a_room_two_senders_never_share_a_turn(site, telegram, model):
    await site.start()
    room = telegram.room(1)
    model.hold()
    for person, text in [(ADA, "One"), (MEMBER, "Two"), (ADA, "Three")]:
        await telegram.say(telegram.user(person), text, room=room)
    await until(lambda: not telegram.pending)

    model.release()
    await site.drain()

    assert [reply.split()[-1] for reply in telegram.replies(room)] == ["One", "Two", "Three"]


async def test_an_album_is_one_turn(site, telegram, model, unhurried):
    await site.start()
    for text in ("First half", "Second half"):
        await telegram.say_with(telegram.user(ADA), text, media_group_id="album-1")
        await until(lambda: not telegram.pending)

    await until(lambda: telegram.sent)
    await site.drain()

    assert len(model.requests) == 1
    assert "First half" in json.dumps(model.requests[0])


async def test_an_owner_switches_a_chats_model(site, model):
    site.tables["models"]["Cheap"] = model.settings("openai/cheap-model")
    site.tables["models"]["other"] = model.settings("openai/not-offered")
    site.tenant["models"] = ["Cheap"]
    await site.start()

    assert "default, Cheap" in await site.ask(ADA, "/model other")
    assert await site.ask(ADA, "/model cheap") == "This chat now uses Cheap."
    assert await site.ask(MEMBER, "/model cheap") == "You cannot use that command here."
    await site.ask(ADA, "Hello")
    await site.ask(MEMBER, "Hello")

    assert [request["model"] for request in model.requests] == ["cheap-model", "fake-model"]
