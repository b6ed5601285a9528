"""The longer cache is asked for where it pays, and is charged for."""

import time
from functools import partial

import pytest

from agent.messages import Message
from agent.models.caching import CachePlanner
from agent.models.prices import look_up
from agent.models.settings import ModelSettings
from tests.agent.models.asking import Preview, ask, user, weather
from tests.fakes.anthropic import FakeAnthropic, marks_of
from tests.fakes.model import FakeModel
from tests.fakes.responses import FakeResponses, breakpoints_of

MINUTE, HOUR = 60, 3600
AT_CLAUDE = {
    "directly": "anthropic/claude-sonnet-4-6",
    "through litellm": "claude-sonnet-4-6",
}


@pytest.fixture
def connected(connected):
    """A fake is reached by `api_base`, where the longer cache must be turned on."""
    return partial(connected, long_cache=True)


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
        (FakeAnthropic, None, {"long_cache": None}),
        (FakeAnthropic, "claude-sonnet-4-6", {"long_cache": None}),
        (FakeAnthropic, "anthropic/some-local-model", {}),
        (FakeResponses, None, {"long_cache": None}),
        (FakeResponses, "openai/gpt-6.1-sol-healthcare", {}),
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


@pytest.mark.parametrize(
    ("name", "ttl"),
    [("anthropic/claude-sonnet-5-5", "1h"), ("openai/gpt-6.2-sol", "12h"), ("gpt-6.2-sol", None)],
)
def test_the_providers_own_server_is_asked_by_default(name, ttl):
    settings = ModelSettings(model=name)

    plan = CachePlanner(settings).plan(ask(user("Hello")), look_up(settings), set())

    assert plan.start_ttl == ttl


async def test_chat_completions_has_only_the_usual_lifetime(connected, chat):
    async with FakeModel() as fake:
        model = connected(fake, "openai/gpt-5.6", reasoning="none")
        answer = await chat(model, 3 * HOUR, 3 * HOUR)

    assert (len(fake.requests), answer.cache_seconds) == (3, 1800)


@pytest.mark.parametrize(
    "complaint",
    ["system.0.cache_control.ephemeral.ttl: Extra inputs are not permitted", "Bad cache_control"],
)
async def test_a_server_that_refuses_it_keeps_the_usual_cache(connected, chat, complaint):
    async with FakeAnthropic() as fake:
        fake.will_fail(400, complaint)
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


@pytest.mark.parametrize(
    ("server", "name", "long_cache", "pauses", "times"),
    [
        (FakeAnthropic, None, True, [20 * MINUTE], 2),
        (FakeResponses, None, True, [3 * HOUR, 3 * HOUR], 2.5),
        (FakeAnthropic, None, False, [20 * MINUTE], 1.25),
        (FakeAnthropic, "anthropic/claude-unlisted", True, [20 * MINUTE], 1.25),
        (FakeResponses, None, False, [], 1.25),
        (FakeModel, None, True, [20 * MINUTE], 1),
    ],
)
async def test_a_quote_covers_writing_the_whole_prompt(
    connected, server, name, long_cache, pauses, times
):
    messages, at = [Message(role="user", content="Hello", created_at=0)], 0
    for pause in pauses:
        messages.append(Message(role="assistant", content="Hi.", model="any", created_at=at))
        messages.append(Message(role="user", content="Hello", created_at=(at := at + pause)))
    async with server() as fake:
        model = connected(fake, name, long_cache=long_cache, prices={"input": 1e6, "output": 0})

        quote = await model.quote(ask(*messages, instructions="Be brief. " * 80))

    assert (quote.cost_usd, quote.saved_usd) == (pytest.approx(quote.input_tokens * times), 0)


async def test_a_first_call_is_quoted_the_long_price_for_its_start_alone(connected):
    async with FakeAnthropic() as fake:
        model = connected(fake, prices={"input": 1e6, "output": 0})

        quote = await model.quote(ask(user("Figs" * 800), instructions="Tea." * 800))

    assert quote.cost_usd == pytest.approx(quote.input_tokens * (2 + 1.25) / 2, rel=0.01)
