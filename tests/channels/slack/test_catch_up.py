"""Messages that Slack gave up delivering. `write` puts one in the history, and sends no event."""

import re
import time

import pytest
import time_machine

from channels.messages import Address, Part
from tests.fakes.host import hosted
from tests.fakes.slack import FakeSlack
from tests.waiting import until

ADA, BO, ROOM, LEFT = "U00000001", "U00000002", "C00000001", "C00000002"
HOUR = 3600


@pytest.fixture(params=[False, True], ids=["webhook", "socket"])
async def slack(request):
    async with FakeSlack(socket=request.param) as slack:
        yield slack


def texts(host):
    return list({m.id: m.text for m in host.messages if m.addressed}.values())


async def test_known_chats_are_read_after_an_outage_in_order(slack):
    memory = {}
    with time_machine.travel(time.time() - 80 * HOUR) as clock:
        async with hosted(slack, memory) as host:
            await slack.say(ADA, "Hello")
            await slack.say(ADA, "Hello", LEFT)
            old = (await slack.say(ADA, "Hello", ROOM)).payload["event"]["ts"]
            await host.channel.send_reply(Address(channel="slack", chat=BO), Part(text="Alert"))
            await until(lambda: {"D00000002", old} <= set(re.findall(r"[\w.]+", str(memory))))
        slack.write(ADA, "Too old to tell from a repeat")
        clock.shift(79 * HOUR)
        for n in range(20):
            slack.write(ADA, f"dm {n}")
        slack.write(BO, "Which?")
        slack.write(ADA, "In an old thread", ROOM, old)
        new = slack.write(BO, "Talk", ROOM, mention=False).payload["event"]["ts"]
        slack.write(ADA, "In a new thread", ROOM, new)
    slack.left.add(LEFT)

    async with hosted(slack, memory) as host:
        await until(lambda: len(texts(host)) >= 23)

    direct = [f"dm {n}" for n in range(20)]
    assert [text for text in texts(host) if text.startswith("dm")] == direct
    assert set(texts(host)) == {*direct, "Which?", "In an old thread", "In a new thread"}


@pytest.mark.parametrize("lacking", [None, "channels:read"])
async def test_chats_that_began_during_the_outage_are_found(slack, lacking):
    memory = {}
    async with hosted(slack, memory):
        await until(lambda: memory)
    slack.scopes.discard(lacking)
    firsts = {f"First from {n}" for n in range(20)}
    for n, text in enumerate(firsts):
        slack.write(f"U1000{n:04}", text)
    slack.write(ADA, "In a new room", ROOM)
    expected = firsts if lacking else {*firsts, "In a new room"}

    async with hosted(slack, memory) as host:
        await until(lambda: set(texts(host)) == expected)
        assert ("channels:read" in str(await host.channel.diagnose())) == bool(lacking)


async def test_a_message_that_was_refused_is_fetched_although_slack_never_repeats_it():
    async with FakeSlack() as slack, hosted(slack) as host:
        host.storing = False
        assert (await slack.say(ADA, "Hello")).status == 503
        await until(lambda: host.refused > 1)
        slack.fail(429, times=1, retry_after=0.05, everything=True)
        host.storing = True

        assert (await host.message()).text == "Hello"


async def test_a_lost_event_is_found_by_the_next_listing_or_connection(slack):
    async with hosted(slack, catch_up_seconds=0.05) as host:
        await slack.say(ADA, "Delivered")
        await host.message()
        slack.write(ADA, "Lost")
        if slack.socket:
            await slack.sockets[-1].close()

        await until(lambda: texts(host) == ["Delivered", "Lost"])
