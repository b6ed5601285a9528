"""One act that arrives as several messages gets one answer, which saw all of it."""

import asyncio
import json
import re
from unittest.mock import AsyncMock

import pytest

from gateway.store.change import Change
from tests.fakes.model import Reply
from tests.fakes.platform import Upload
from tests.fakes.zoom import FakeZoom
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

PASTE = ["/var/ " * 682, "beta " * 819, "gamma " * 135]
FORWARD = {"forward_origin": {"type": "hidden_user", "sender_user_name": "Bo", "date": 1}}

pytestmark = pytest.mark.usefixtures("unhurried")


@pytest.fixture
def say(site, telegram):
    """Send a message in a poll of its own. All have one date."""

    async def send(text, room=None, mention=False, file=None, by=ADA, date=1000, **fields):
        event = telegram.write(telegram.user(by), text, room, None, mention, file)
        event.payload["message"] |= fields | {"date": date}
        await telegram.redeliver(event)
        await until(lambda: not telegram.pending)

    return send


@pytest.fixture
def answers(site, model):
    """Let the model answer. Return the replies, and the last prompt."""

    async def finish(platform=None):
        platform = platform or site.platform
        model.release()
        await until(lambda: platform.sent)
        await site.drain()
        return [each.text for each in platform.sent], json.dumps(model.requests[-1]["messages"][1:])

    return finish


@pytest.mark.parametrize("mention", [None, 0, 1, 2], ids=["private", "first", "middle", "last"])
async def test_a_long_paste_costs_one_model_call(site, telegram, model, say, answers, mention):
    await site.start()
    model.will_say("Read.")
    for n, part in enumerate(PASTE):
        await say(part, None if mention is None else telegram.room(1), mention == n)

    replies, prompt = await answers()

    assert (replies, len(model.requests)) == (["Read."], 1)
    assert -1 < prompt.find(PASTE[0][:-1]) < prompt.find(PASTE[1][:-1]) < prompt.find(PASTE[2][:-1])


@pytest.mark.parametrize(
    ("channel", "text", "waits"),
    [
        ("telegram", "a" * 3000, False),
        ("telegram", "a" * 3900, True),
        ("telegram", "\N{GRINNING FACE}" * 2000, True),
        ("zoom", "a" * 4090, False),
    ],
    ids=["well short", "near the limit", "near it in UTF-16", "never split"],
)
async def test_a_text_waits_only_near_where_its_app_splits(site, monkeypatch, channel, text, waits):
    settled, post = set(), Change.post

    def noting(change, entry, settle=0):
        if entry.message:
            settled.add(settle > 0)
        return post(change, entry)

    monkeypatch.setattr(Change, "post", noting)
    async with FakeZoom() as zoom:
        site.add_channel(zoom)
        await site.start()
        assert "echo" in await site.ask(ADA, text, on=zoom if channel == "zoom" else None)
        await site.stop()

    assert settled == {waits}


async def test_a_mention_covers_a_paste_that_was_cut_early(site, telegram, model, say, answers):
    await site.start()
    await say("alpha " * 400, telegram.room(1))
    await say("omega", telegram.room(1), mention=True)

    _, prompt = await answers()

    assert -1 < prompt.find("alpha") < prompt.find("omega")


async def test_slacks_parts_in_a_channel_are_answered_in_one_thread(slack, site, model, answers):
    site.add_channel(slack)
    await site.start()
    events = [slack.write(slack.user(ADA), p, slack.room(1), mention=p == PASTE[0]) for p in PASTE]
    model.will_say("Read.")
    for event in events:
        await slack.redeliver(event)

    replies, prompt = await answers(slack)

    assert replies == slack.replies(slack.room(1), events[0].payload["event"]["ts"]) == ["Read."]
    assert [prompt.count(part[:-1]) for part in PASTE] == [1, 1, 1]


@pytest.mark.parametrize("mode", ["collect", "steer", "interrupt"])
@pytest.mark.parametrize("in_room", [False, True])
async def test_a_comment_does_not_wait_and_begins_again_for_its_forwards(
    site, telegram, model, say, answers, mode, in_room
):
    site.tenant["while_busy"], room = mode, telegram.room(1) if in_room else None
    await site.start()
    model.hold()
    await say("Compare", room, mention=True)
    await until(lambda: model.requests)
    await say("first", room, **FORWARD)
    await say("second", room, **FORWARD)
    await until(lambda: "second" in json.dumps(model.requests[-1]["messages"][1:]))

    replies, prompt = await answers()

    assert len(replies) == 1
    assert [prompt.count(word) for word in ("Compare", "first", "second")] == [1, 1, 1]
    assert "stopped" not in prompt


async def test_a_file_and_the_question_typed_under_it(site, telegram, say, answers):
    await site.start()
    await say("", telegram.room(1), file=Upload("a.txt", "text/plain", b"alpha"))
    await say("What is it?", telegram.room(1), mention=True, date=1008)

    replies, prompt = await answers()

    assert len(replies) == 1
    assert "alpha" in prompt


async def test_other_talk_in_a_room_stays_out(site, telegram, say, answers, redis):
    await site.start()
    room = telegram.room(1)
    await say("long ago " * 400, room, date=900)
    await say("another's " * 400, room, by=MEMBER)
    await say("a stranger's " * 300, room, by=STRANGER)
    await say("before", room)
    await say("Hello", room, mention=True)
    await say("after", room)

    replies, prompt = await answers()

    assert replies == ["echo: Person 1001: Hello"]
    assert not [word for word in ("long ago", "another's", "before", "after") if word in prompt]
    held = [redis.client.get(key) for key in redis.client.keys("pg:flag:act/*")]
    assert len(held) == 2
    assert "stranger" not in str(held)


async def test_more_files_than_an_album_holds(site, telegram, say, answers):
    await site.start()
    for n in range(12):
        file = Upload("a.txt", "text/plain", f"file {n}.".encode())
        await say("See" * (n == 11), telegram.room(1), n == 11, file, media_group_id=str(n // 10))

    replies, prompt = await answers()

    assert len(replies) == 1
    assert all(f"file {n}." in prompt for n in range(12))


async def test_a_queue_joins_nothing_but_an_album(site, model, say, answers):
    site.tenant["while_busy"] = "queue"
    await site.start()
    model.hold()
    await say("One")
    await until(lambda: model.requests)
    await say("Two")
    for text in ("Three", "Four"):
        await say(text, media_group_id="1")

    assert (await answers())[0] == ["echo: One", "echo: Two", "echo: Four"]


async def test_a_turn_that_has_used_a_tool_goes_on(site, model, say, answers):
    await site.start()

    def answer_slowly(body):
        return Reply("Written.", pause=0.3)

    model.will_call("write", path="a.txt", content="Hi")
    model.will(answer_slowly)
    await say("Write it")
    await until(lambda: len(model.requests) == 2)
    await say("Thanks")
    await until(lambda: len(model.requests) == 3)

    assert (await answers())[0] == ["Written.", "echo: Thanks"]


async def test_a_stop_right_after_the_parts_cancels_them_all(site, model, say, answers):
    await site.start()
    model.hold()
    await say("One")
    await until(lambda: model.requests)
    await say("Two")
    await say("/stop")
    await until(lambda: site.platform.sent)

    assert (await answers())[0] == ["Stopped."]


async def test_someone_who_never_pauses_is_answered_all_the_same(site, model, say, answers):
    await site.start()
    model.hold()
    for n in range(5):
        await say(f"Part {n}")
        await until(lambda n=n: len(model.requests) > n)
    await say("Part 5")
    model.release()
    await until(lambda: len(site.platform.sent) == 2)

    assert (await answers())[0] == ["echo: Part 4", "echo: Part 5"]


async def test_a_guests_act_counts_as_one_message(site, say, answers):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    await site.start()
    for n in range(14):
        await say(f"item {n}.", by=STRANGER, **FORWARD)
    await say("Sum up", by=STRANGER)

    replies, prompt = await answers()

    assert replies == ["echo: Sum up"]
    assert all(f"item {n}." in prompt for n in range(14))
    for n in range(9):
        assert await site.ask(STRANGER, f"More {n}") == f"echo: More {n}"
    await say("refused", by=STRANGER, **FORWARD)
    await say("Under it", by=STRANGER)
    await until(lambda: "too many messages" in site.platform.sent[-1].text)
    assert "Under it" not in (await answers())[1]


async def test_parts_that_overtake_the_mention_all_follow_it(slack, site, answers, monkeypatch):
    # The listing at the start would bring the mention while the others are still arriving.
    monkeypatch.setattr("channels.slack.catch_up.SlackCatchUp.list_once", AsyncMock())
    site.add_channel(slack)
    await site.start()
    paste = [f"part{n} " * 600 for n in range(6)]
    first, *others = [
        slack.write(slack.user(ADA), p, slack.room(1), mention=p == paste[0]) for p in paste
    ]
    await asyncio.gather(*map(slack.redeliver, others))
    await slack.redeliver(first)

    replies, prompt = await answers(slack)

    assert len(slack.replies(slack.room(1), first.payload["event"]["ts"])) == len(replies)
    assert re.findall(r"(part\d) (?:\1 )+", prompt) == [part[:5] for part in paste]


async def test_erasure_takes_parts_that_wait_for_a_mention(site, telegram, say, redis):
    def held():
        return str([redis.client.get(key) for key in redis.client.keys("pg:flag:act/*")])

    await site.start()
    await say("tangerine", telegram.room(1), **FORWARD)
    await say("clementine", telegram.room(2), by=MEMBER, **FORWARD)
    assert "tangerine" in held()

    assert (await site.run("erase", "ada", "--yes")).status == 0

    assert "tangerine" not in held()
    assert "clementine" in held()


async def test_forwards_that_never_pause_are_answered_all_the_same(site, say, redis, model):
    await site.start()
    await say("first", **FORWARD)
    model.hold()
    [session] = redis.client.keys("pg:session:*")
    redis.client.hincrby(session, "settling_since", -10_000)

    for _ in range(40):
        await say("more", **FORWARD)
        await asyncio.sleep(0.2)
        if model.requests:
            break

    assert model.requests


async def test_a_comment_and_a_hundred_forwards_get_one_answer(site, telegram, model, answers):
    await site.start()
    model.hold()
    await telegram.say(telegram.user(ADA), "Sum these up")
    for n in range(100):
        await telegram.say_with(telegram.user(ADA), f"item {n}.", **FORWARD)
    await until(lambda: model.requests and "item 99." in json.dumps(model.requests[-1]))

    replies, prompt = await answers()

    assert len(replies) == 1
    assert "Sum these up" in prompt
    assert re.findall(r"item (\d+)\.", prompt) == [str(n) for n in range(100)]
