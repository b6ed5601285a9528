"""The longer cache is asked for where it pays, and is charged for."""

import time

import pytest

from tests.agent.models.asking import Preview, ask, user, weather
from tests.fakes.anthropic import FakeAnthropic, marks_of
from tests.fakes.responses import FakeResponses, breakpoints_of

MINUTE, HOUR = 60, 3600
AT_CLAUDE = {
    "directly": "anthropic/claude-sonnet-4-6",
    "through litellm": "claude-sonnet-4-6",
}


@pytest.fixture
def chat(time_machine):
    """Sends a message, and one more after each pause. Returns the last answer."""

    async def talk(model, *pauses, preview=None, **more):
        messages = []
        for pause in (0, *pauses):
            time_machine.move_to(time.time() + pause, tick=True)
            messages.append(user("Hello"))
            request = ask(*messages, instructions="Be brief. " * 80, tools=[weather], **more)
            messages.append(await model.complete(request, preview))
        return messages[-1]

    return talk


def ttls(fake):
    """Of the last request: for its instructions, and for its messages."""
    body = fake.requests[-1]
    if "input" in body:
        return breakpoints_of(body)[0].get("ttl"), body.get("prompt_cache_options", {}).get("ttl")
    start, *rest = (mark.get("ttl") for mark in marks_of(body))
    (history,) = set(rest)
    return start, history


@pytest.mark.parametrize("name", AT_CLAUDE.values(), ids=AT_CLAUDE)
@pytest.mark.parametrize(
    ("pauses", "expected", "seconds"),
    [
        ([MINUTE, MINUTE], ("1h", None), 300),
        ([20 * MINUTE, MINUTE], ("1h", "1h"), HOUR),
        ([20 * MINUTE, 3 * HOUR], ("1h", None), 300),
        ([3 * HOUR, MINUTE], (None, None), 300),
        ([*[20 * MINUTE] * 9, *[9 * HOUR] * 6], (None, None), 300),
    ],
    ids=["one sitting", "on and off", "mixed", "hours apart", "a habit that changed"],
)
async def test_claude_keeps_for_an_hour_what_is_wanted_within_it(
    connected, chat, name, pauses, expected, seconds
):
    async with FakeAnthropic() as fake:
        answer = await chat(connected(fake, name), *pauses)

    assert (ttls(fake), answer.cache_seconds) == (expected, seconds)
    assert len(fake.requests) == len(pauses) + 1


@pytest.mark.parametrize(
    ("pauses", "expected", "seconds"),
    [
        ([20 * MINUTE], ("12h", None), 1800),
        ([3 * HOUR, 3 * HOUR], ("12h", "12h"), 12 * HOUR),
        ([24 * HOUR], (None, None), 1800),
    ],
)
async def test_gpt_keeps_for_twelve_hours(connected, chat, pauses, expected, seconds):
    async with FakeResponses() as fake:
        answer = await chat(connected(fake), *pauses)

    assert (ttls(fake), answer.cache_seconds) == (expected, seconds)


async def test_a_heartbeat_gets_the_long_cache_once_its_rhythm_is_seen(connected, chat):
    async with FakeAnthropic() as fake:
        model = connected(fake)
        await chat(model, purpose="heartbeat")
        assert ttls(fake) == (None, None)
        await chat(model, 30 * MINUTE, purpose="heartbeat")

    assert ttls(fake)[0] == "1h"


@pytest.mark.parametrize(
    ("server", "name", "settings"),
    [
        (FakeAnthropic, None, {"long_cache": False}),
        (FakeAnthropic, "anthropic/some-local-model", {}),
        (FakeResponses, None, {"long_cache": False}),
        (FakeResponses, "openai/gpt-5.5", {}),
        (FakeResponses, "openai/some-local-model", {}),
    ],
)
async def test_it_is_not_asked_of_a_model_without_it_or_against_the_setting(
    connected, chat, server, name, settings
):
    async with server() as fake:
        await chat(connected(fake, name, **settings), 40 * MINUTE, 40 * MINUTE)

    assert len(fake.requests) == 3
    assert "'ttl'" not in str(fake.requests)


async def test_a_server_that_refuses_it_keeps_the_usual_cache(connected, chat):
    async with FakeAnthropic() as fake:
        fake.will_fail(400, "system.0.cache_control.ephemeral.ttl: Extra inputs are not permitted")
        answer = await chat(connected(fake), 20 * MINUTE)

    assert (len(fake.requests), ttls(fake), answer.cache_seconds) == (3, (None, None), 300)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("server", "name", "times"),
    [*((FakeAnthropic, name, 2) for name in AT_CLAUDE.values()), (FakeResponses, None, 2.5)],
)
async def test_each_write_is_charged_at_its_own_price(connected, chat, server, name, times, stream):
    async with server() as fake:
        fake.will_say("Hi.", usage=(1000, 0, 600), cache_writes=300, long_writes=200)
        model = connected(fake, name, prices={"input": 1e6, "cached_input": 1e5, "output": 0})

        usage = (await chat(model, preview=Preview() if stream else None)).usage

    assert usage.cost_usd == pytest.approx(100 + 60 + 100 * 1.25 + 200 * times)
    assert usage.saved_usd == pytest.approx(1000 - usage.cost_usd)


async def test_writes_that_a_proxy_does_not_split_are_charged_as_they_were_asked_for(
    connected, chat
):
    async with FakeAnthropic() as fake:
        for _ in range(2):
            fake.will_say("Hi.", usage=(1000, 0, 0), cache_writes=1000, long_writes=None)
        model = connected(fake, prices={"input": 1e6, "output": 0})

        assert (await chat(model, 20 * MINUTE)).usage.cost_usd == pytest.approx(2000)
