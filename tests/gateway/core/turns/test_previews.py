import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from gateway.core.turns import previews
from gateway.store.clients import StoreError
from tests.fakes.model import Reply
from tests.site import ADA, MEMBER
from tests.waiting import until

SLOW = " ".join(f"word{number}" for number in range(30))


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(previews, "PREVIEW_AFTER", 0.05)
    monkeypatch.setattr(previews, "TYPING_AFTER", 0.01)


async def test_a_quick_reply_is_not_previewed(site, telegram):
    await site.start()

    assert await site.ask(ADA, "Hello") == "echo: Hello"

    assert telegram.previews == []


async def test_a_slow_reply_is_previewed_and_then_stands_once(eager, platform, bare_site, model):
    bare_site.add_channel(platform)
    gateway = await bare_site.start()
    model.will_say(SLOW, pause=0.03)

    await platform.say(platform.user(ADA), "Go on")
    await until(lambda: SLOW in platform.replies(platform.user(ADA)))
    await bare_site.drain()

    capabilities = gateway.bots.capabilities("acme", platform.name)
    assert platform.replies(platform.user(ADA)) == [SLOW]
    assert bool(platform.previews) == bool(capabilities.preview_interval)
    assert bool(model.requests[0].get("stream")) == bool(capabilities.preview_interval)


async def test_a_slow_turn_shows_typing(eager, site, telegram, model):
    await site.start()
    model.hold()

    await telegram.say(telegram.user(ADA), "Think hard")

    await until(lambda: telegram.acknowledgements)


async def test_a_rate_limited_preview_is_dropped_and_the_answer_kept(eager, site, telegram, model):
    await site.start()
    room = telegram.room(1)
    model.will_say(SLOW, pause=0.03)
    telegram.fail(429, times=1, retry_after=2)

    assert await site.ask(ADA, "Go on", room=room) == SLOW
    assert telegram.attempts == 2


async def test_a_stopped_turn_leaves_no_half_answer(eager, site, telegram, model):
    await site.start()
    room = telegram.room(1)
    model.will_say(SLOW, pause=0.5)
    await site.ask(ADA, "Go on", room=room)

    await telegram.say(telegram.user(ADA), "/stop", room=room)

    await until(lambda: telegram.replies(room) == ["Stopped."])


async def leave_a_preview(site, person, model, redis):
    model.will_say("word " * 600, pause=0.1)
    await site.platform.say(site.platform.user(person), "Go on")
    await until(lambda: stored_previews(redis))


def stored_previews(redis):
    sessions = redis.client.keys("pg:session:*")
    return [found for each in sessions if (found := redis.client.hget(each, "setting:preview"))]


async def take_over(site, redis):
    redis.move_clock(11)
    await site.gateway.store.tick()


async def test_an_apology_replaces_the_preview_that_a_dead_worker_left(
    eager, slack, bare_site, model, redis
):
    site, ada = bare_site, slack.user(ADA)
    site.add_channel(slack)
    await site.start()
    await leave_a_preview(site, ADA, model, redis)

    redis.client.hset("pg:session:acme/person:ada", "attempts", 3)
    await take_over(site, redis)

    # Slack is sent the apology first, and then told to delete the preview.
    await until(lambda: [reply[:5] for reply in slack.replies(ada)] == ["Sorry"])
    assert await site.ask(ADA, "Again") == "echo: Again"
    assert len(slack.replies(ada)) == 2


async def test_a_preview_whose_id_cannot_be_stored_is_taken_back(
    eager, site, telegram, model, redis
):
    site.settings["drain"] = "1s"
    await site.start()
    room, asked = telegram.room(1), asyncio.Event()

    def fill_redis_and_answer(body):
        redis.client.config_set("maxmemory", 1)
        asked.set()
        return Reply(SLOW, pause=0.5)

    model.will(fill_redis_and_answer)
    try:
        await telegram.say(telegram.user(ADA), "Go on", room=room)
        await asked.wait()
        await until(lambda: telegram.called("deleteMessage"))
    finally:
        redis.client.config_set("maxmemory", 0)

    assert telegram.called("sendMessage")


async def test_a_dead_workers_preview_is_not_kept_for_a_later_turn_to_write_into(
    eager, slack, bare_site, model, redis
):
    site, member = bare_site, slack.user(MEMBER)
    channel = site.add_channel(slack)
    await site.start()
    await leave_a_preview(site, MEMBER, model, redis)

    channel["allow"] = []
    await site.reload()
    await take_over(site, redis)
    await site.drain()

    assert stored_previews(redis) == []
    await until(lambda: slack.replies(member) == [])


async def test_a_worker_that_was_cut_off_does_not_take_back_the_next_ones_reply(
    eager, slack, bare_site, model, redis, monkeypatch, caplog
):
    site, ada = bare_site, slack.user(ADA)
    site.add_channel(slack)
    store = (await site.start()).store
    commit = store.commit

    async def stored_but_unanswered(change):
        is_done = await commit(change)
        if any("setting:preview" in step for step in change.steps):
            monkeypatch.setattr(store, "commit", commit)
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            raise StoreError("Timeout reading from socket")
        return is_done

    monkeypatch.setattr(store, "commit", stored_but_unanswered)
    await leave_a_preview(site, ADA, model, redis)
    await take_over(site, redis)
    await until(lambda: "turn left for another try" in caplog.text)
    await site.drain()

    assert slack.replies(ada) == ["echo: Go on"]


async def test_a_preview_that_became_an_approval_request_is_not_written_over_by_the_next_turn(
    eager, site, telegram, model
):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    ada, room = telegram.user(ADA), telegram.room(1)
    model.will(Reply(SLOW, [("write", {"path": "a.txt", "content": "Hi"})], pause=0.03))
    await telegram.say(ada, "Go on", room=room)
    await until(lambda: "a.txt" in "".join(telegram.replies(room)))
    await site.drain()
    before = telegram.replies(room)

    await telegram.say(ada, "Again", room=room)
    await until(lambda: "Again" in "".join(telegram.replies(room)))

    assert telegram.replies(room)[:-1] == before


async def test_a_drafts_stop_button_stops_the_turn(eager, site, telegram, model):
    await site.start()
    model.will_say("word " * 600, pause=0.1)
    await telegram.say(telegram.user(ADA), "Go on")
    await until(lambda: telegram.previews)

    await telegram.stop_draft()

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["Stopped."])


async def test_a_draft_is_renewed_while_a_tool_runs_even_after_a_passing_fault(
    eager, site, telegram, model
):
    channel = (await site.start()).bots.get("acme", "telegram").channel
    assert channel.capabilities.preview_lifetime == 30
    channel.capabilities = replace(
        channel.capabilities, preview_interval=0.02, preview_lifetime=0.3
    )
    model.will(Reply("Looking.", [("bash", {"command": "sleep 60"})]))
    await telegram.say(telegram.user(ADA), "Go on")
    await until(lambda: telegram.previews)

    telegram.fail(502, times=1, everything=True)
    await until(lambda: [draft.text for draft in telegram.previews].count("Looking.") > 3)

    assert len({draft.id for draft in telegram.previews}) == 1
    assert await site.ask(ADA, "/stop")
