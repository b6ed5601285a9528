"""What holds on every platform, through the whole daemon."""

import json

import pytest

from agent.ending import MISCALLED
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until


@pytest.fixture
async def site(platform, bare_site):
    bare_site.add_channel(platform)
    await bare_site.start()
    return bare_site


async def test_a_message_is_answered_once_however_often_it_is_delivered(site, platform, model):
    question = await platform.say(platform.user(MEMBER), "When is lunch?")
    await platform.redeliver(question)
    await site.ask(MEMBER, "/status")
    await site.drain()

    assert platform.replies(platform.user(MEMBER)).count("echo: When is lunch?") == 1
    assert len(model.requests) == 1


async def test_a_stranger_never_reaches_the_model(site, model):
    assert "code" in await site.ask(STRANGER, "Let me in")
    assert model.requests == []


async def test_a_long_reply_arrives_whole_and_in_order_through_a_fault(site, platform, model):
    lines = [f"Line {number} of a long answer." for number in range(600)]
    model.will_say("\n\n".join(lines))
    ada = platform.user(ADA)
    platform.fail(503, times=1)

    await platform.say(ada, "Tell me everything")

    await until(lambda: lines[-1] in "".join(platform.replies(ada)))
    assert len(platform.replies(ada)) > 1
    assert "\n".join(platform.replies(ada)).split() == " ".join(lines).split()


async def test_commands_work_in_the_spelling_that_help_shows(site, model):
    shown = await site.ask(ADA, "/help")
    (new,) = [line.split(":")[0] for line in shown.splitlines() if "new conversation" in line]
    await site.drain()  # Help may come in parts.
    await site.ask(ADA, "Remember the word quince.")

    assert await site.ask(ADA, new) == "Started a new conversation."
    await site.ask(ADA, "Which word?")

    assert "quince" not in json.dumps(model.requests[-1]["messages"])


async def test_reasoning_and_tool_markup_never_reach_a_chat(site, model):
    model.will(*['<think>They are rude.</think>Hello.<tool_call>{"name": "x"}</tool_call>'] * 2)

    assert (await site.ask(ADA, "Hi")).split("\n\n") == ["Hello.", MISCALLED]


async def test_in_a_room_only_a_mention_by_someone_let_in_is_answered(site, platform, model):
    if not platform.has_rooms:
        pytest.skip("this platform has no group chats")
    room = platform.room(1)
    await platform.say(platform.user(STRANGER), "Who am I?", room=room)
    if platform.has_bots:
        await platform.say(platform.user(MEMBER), "Between us", room=room, mention=False)
        await platform.say(platform.user(MEMBER), "I am a bot", room=room, from_bot=True)

    assert "When is lunch?" in await site.ask(MEMBER, "When is lunch?", room=room)
    await site.drain()

    assert len(platform.sent) == len(model.requests) == 1
