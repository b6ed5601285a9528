"""The same promises in each provider's own wire format, through the real SDKs."""

import base64
import json

import pytest

from agent.loop import run_loop
from agent.messages import ToolCall
from agent.models.base import ModelError
from agent.notes import stored_note
from agent.run import Run
from tests.agent.models.asking import PHOTO, Preview, ask, assistant, result, user, weather
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.gemini import SIGNATURE, FakeGemini
from tests.fakes.model import FakeModel, Reply
from tests.fakes.responses import FakeResponses

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

BROKEN_HISTORIES = {
    "call without result": [user("hi"), assistant("", "a", "b"), result("b"), user("well?")],
    "result without call": [result("gone"), user("hi"), result("gone")],
    "late result": [user("hi"), assistant("", "a"), user("ok"), assistant("Hm."), result("a")],
    "reused ids": [user("hi"), *[assistant("", "a", "a"), result("a"), result("a")] * 2],
    "foreign ids": [user("hi"), assistant("", "", "fn.weather:0/" + "x" * 60), result("")],
    "blanks": [user(" "), assistant(""), user("hi"), assistant("\n", "a"), result("a", "")],
    "assistant first and last": [assistant("", "a"), result("a"), assistant("Disk is full.")],
    "half a surrogate pair": [user("hi \ud83d")],
    "malformed call": [
        user("hi"),
        assistant(tool_calls=(ToolCall(id="a", name="no such.tool", arguments='{"ci'),)),
        result("a", "Bad arguments."),
    ],
}


@pytest.fixture(params=[FakeModel, FakeResponses, FakeAnthropic, FakeGemini])
async def provider(request):
    async with request.param() as server:
        yield server


@streamed_or_not
async def test_a_turn_with_tool_calls(provider, connected, stream):
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rio"})]
    provider.will(Reply("Let me look.", calls, thinking="Two cities."), "Sun in both.")
    run = Run(model=connected(provider), instructions="Be brief.", tools=[weather], stream=stream)

    outcome = await run_loop(run, [user("Weather?")])

    assert (outcome.text, provider.rejections) == ("Sun in both.", [])
    second = json.dumps(provider.requests[1])
    assert all(text in second for text in ("Be brief.", "Sunny in Oslo.", "Sunny in Rio."))
    assert (outcome.usage.input_tokens, outcome.usage.output_tokens) == (200, 40)


async def test_a_call_without_arguments_is_an_empty_object(provider, connected):
    provider.will_call("weather")

    answer = await connected(provider).complete(ask(tools=[weather]), Preview())

    assert [json.loads(call.arguments) for call in answer.tool_calls] == [{}]


@pytest.mark.parametrize("fault", BROKEN_HISTORIES)
async def test_an_invalid_history_does_not_brick_the_chat(provider, connected, fault):
    provider.will_say("Still here.")

    answer = await connected(provider).complete(ask(*BROKEN_HISTORIES[fault], tools=[weather]))

    assert (answer.content, provider.rejections) == ("Still here.", [])


async def test_the_closing_call_may_follow_tool_calls_without_offering_tools(provider, connected):
    request = ask(user("hi"), assistant("", "a"), result("a"), notes=("Wrap up.",))

    await connected(provider).complete(request)

    assert "Wrap up." in json.dumps(provider.requests[0])


@streamed_or_not
async def test_only_the_model_that_reasoned_sees_its_reasoning_again(provider, connected, stream):
    provider.will(Reply(calls=[("weather", {"city": "Oslo"})], thinking="Look it up."))
    model = connected(provider)
    mark = {
        FakeModel: "Look it up.",
        FakeResponses: "sealed-",
        FakeAnthropic: "signed-",
        FakeGemini: SIGNATURE,
    }
    answer = await model.complete(ask(user("hi"), tools=[weather]), Preview() if stream else None)
    stored = answer.model_validate_json(answer.model_dump_json())
    request = ask(user("hi"), stored, result(answer.tool_calls[0].id), tools=[weather])

    await model.complete(request)
    await connected(provider, model.name + "-other").complete(request)

    assert [mark[type(provider)] in str(body) for body in provider.requests[1:]] == [True, False]
    assert provider.rejections == []


@pytest.mark.parametrize(
    "history",
    [
        [user("", media=(PHOTO,))],
        [user("hi"), assistant("", "a", "b"), result("a", media=(PHOTO,)), result("b")],
    ],
    ids=["from the user", "from a tool"],
)
async def test_an_image_reaches_the_model(provider, connected, history):
    provider.will_say("A cat.")

    await connected(provider).complete(ask(*history, tools=[weather]))

    assert base64.b64encode(PHOTO.data).decode() in json.dumps(provider.requests[0])
    assert provider.rejections == []


@streamed_or_not
async def test_cached_tokens_survive(provider, connected, stream):
    provider.will_say("Hi there.", usage=(1000, 50, 800))

    usage = (await connected(provider).complete(ask(), Preview() if stream else None)).usage

    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (1000, 50, 800)


@streamed_or_not
async def test_writing_to_anthropics_cache_costs_more(connected, stream):
    async with FakeAnthropic() as provider:
        provider.will_say("Hi.", usage=(1000, 50, 600), cache_writes=300)

        model = connected(provider, "anthropic/claude-sonnet-4-6")
        answer = await model.complete(ask(), Preview() if stream else None)

    assert answer.usage.cost_usd == pytest.approx(
        (100 * 3 + 600 * 0.3 + 300 * 3.75 + 50 * 15) / 1e6
    )


@pytest.mark.parametrize(
    ("more", "after"),
    [
        ([assistant("Hello."), user("Now?")], ["Now?"]),
        ([assistant("Hello."), user("A letter"), user("Sum it up")], ["Sum it up"]),
        ([assistant("", "a"), result("a")], []),
    ],
    ids=["user", "two messages", "tool"],
)
async def test_anthropics_cache_takes_in_the_notes_and_a_new_message_comes_last(
    connected, more, after
):
    request = ask(user("hi"), *more, instructions="Be brief.", notes=("Noon.",), tools=[weather])
    async with FakeAnthropic() as provider:
        await connected(provider).complete(request)

    blocks = [block for sent in provider.requests[0]["messages"] for block in sent["content"]]
    texts = [block.get("text") for block in blocks]
    assert "cache_control" in provider.requests[0]["system"][-1]
    assert "cache_control" in blocks[-1]
    assert texts[texts.index("<context>\nNoon.\n</context>") + 1 :] == after


async def test_notes_and_repairs_leave_the_prompts_prefix_stable(fake, connected):
    model, history = connected(fake), BROKEN_HISTORIES["reused ids"]

    await model.complete(ask(*history, instructions="Be brief.", notes=("Noon.",)))
    history = [*history, stored_note("Noon."), user("and?")]
    await model.complete(ask(*history, instructions="Be brief.", notes=("Dusk.",)))

    first, second = (body["messages"] for body in fake.requests)
    assert first == second[:-2]


async def test_a_json_schema_reaches_the_model(provider, connected):
    provider.will_say('{"verdict": "fine"}')
    schema = {"type": "object", "properties": {"verdict": {"type": "string"}}}

    answer = await connected(provider).complete(ask(json_schema=schema))

    assert json.loads(answer.content) == {"verdict": "fine"}
    assert "verdict" in json.dumps(provider.requests[0])


@pytest.mark.parametrize("politely", [False, True])
async def test_a_stream_without_a_finish_reason_is_a_failure(provider, connected, politely):
    provider.will_break_off("one two three four five six", after=4, politely=politely)

    with pytest.raises(ModelError) as raised:
        await connected(provider).complete(ask(retry=False), Preview())

    assert raised.value.failure == "unavailable"


@streamed_or_not
@pytest.mark.parametrize(
    ("status", "said", "meaning"),
    [
        (400, "prompt is too long: 250000 tokens > 200000 maximum", "too_long"),
        (400, "Your credit balance is too low to access the API.", "billing"),
        (429, "Resource has been exhausted.", "rate_limit"),
        (529, "Overloaded", "unavailable"),
    ],
)
async def test_failures_mean_the_same_everywhere(
    provider, connected, stream, status, said, meaning
):
    provider.will_fail(status, said, retry_after=30)

    with pytest.raises(ModelError) as raised:
        await connected(provider).complete(ask(), Preview() if stream else None)

    assert (raised.value.failure, len(provider.requests)) == (meaning, 1)


async def test_a_missing_key_is_not_borrowed_for_another_host(provider, connected, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, provider.api_key)

    with pytest.raises(ModelError) as raised:
        await connected(provider, api_key=None).complete(ask())

    assert raised.value.failure == "auth"
