"""Every test that takes `model` runs through both SDKs."""

import asyncio
import json
import time
import traceback

import pytest
from aiohttp import web

from agent.models import ModelSettings, connect
from agent.models.base import ModelError
from tests.agent.models.asking import PHOTO, Preview, ask, assistant, result, user, weather
from tests.fakes.model import Failure, FakeModel, Reply
from tests.waiting import until

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def events(*deltas, end="\n\n"):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    text = ": keep-alive\n\n" + "".join(f"data:{json.dumps(chunk)}{end}" for chunk in chunks)
    return web.Response(text=text, content_type="text/event-stream")


async def failure_of(model, request=None, on_text=None):
    with pytest.raises(ModelError) as raised:
        await model.complete(request or ask(), on_text)
    return raised.value


async def test_a_call_streams_only_when_someone_watches(fake, model):
    preview = Preview()
    fake.will_say("Olá, 世界 and all 🌍")

    watched = await model.complete(ask(), preview)
    unwatched = await model.complete(ask())

    assert preview.pieces == ["Olá, ", "世界 ", "and ", "all ", "🌍"]
    assert (watched.content, unwatched.content) == (preview.text, "echo: hello")
    assert [bool(body.get("stream")) for body in fake.requests] == [True, False]
    assert (watched.model, watched.finish_reason) == (model.name, "stop")


@streamed_or_not
async def test_parallel_tool_calls_arrive_whole(fake, model, stream):
    fake.will(Reply("On it.", [("weather", {"city": "Oslo"}), ("weather", '{"city": "Ri')]))

    answer = await model.complete(ask(tools=[weather]), Preview() if stream else None)

    assert [call.arguments for call in answer.tool_calls] == ['{"city": "Oslo"}', '{"city": "Ri']
    assert fake.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["city"]


async def test_calls_without_distinct_ids_or_indexes_are_told_apart(fake, connected):
    def piece(call_id, city):
        function = {"name": "weather", "arguments": {"city": city}}
        return {"tool_calls": [{"index": 0, "id": call_id, "function": function}]}

    fake.will(events(piece("used-before", "Oslo"), piece("1", "Rio"), end="\r\n\r\n"))
    history = user("hi"), assistant("", "used-before"), result("used-before")

    answer = await connected(fake).complete(ask(*history), Preview())

    assert [json.loads(call.arguments)["city"] for call in answer.tool_calls] == ["Oslo", "Rio"]
    assert len({"used-before", *(call.id for call in answer.tool_calls)}) == 3


@streamed_or_not
async def test_cached_tokens_are_kept_and_priced(fake, connected, name, stream):
    model = connected(fake, name, prices={"input": 2, "cached_input": 0.5, "output": 10})
    fake.will_say("Hi there.", usage=(1000, 50, 800))

    usage = (await model.complete(ask(), Preview() if stream else None)).usage

    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (1000, 50, 800)
    assert usage.cost_usd == pytest.approx((200 * 2 + 800 * 0.5 + 50 * 10) / 1e6)
    assert usage.saved_usd == pytest.approx(800 * 1.5 / 1e6)
    assert not usage.estimated


@streamed_or_not
async def test_missing_usage_is_estimated_and_an_unknown_price_is_not_free(fake, model, stream):
    fake.will_say("word " * 40, usage=None)

    usage = (await model.complete(ask(), Preview() if stream else None)).usage

    assert (usage.estimated, usage.cost_usd) == (True, None)
    assert 40 <= usage.output_tokens <= 60


@pytest.mark.parametrize("politely", [False, True])
async def test_a_stream_that_breaks_off_is_started_over_and_paid_for(fake, model, politely):
    preview = Preview()
    fake.will_break_off("Send the money to nobody", after=4, politely=politely)
    fake.will_say("Keep it.")

    answer = await model.complete(ask(), preview)

    assert answer.content == preview.text == "Keep it."
    assert answer.usage.input_tokens > 100


@pytest.mark.parametrize(
    ("failure", "meaning"),
    [
        (Failure(402, "Payment required"), "billing"),
        (Failure(429, "You exceeded your current quota", code="insufficient_quota"), "billing"),
        (Failure(400, "This model's maximum context length is 8192 tokens"), "too_long"),
        (Failure(404, "The model does not exist"), "rejected"),
        (Failure(403, "Forbidden"), "auth"),
        (Failure(429, "Slow down", retry_after=60), "rate_limit"),
    ],
)
async def test_a_failure_that_will_not_soon_pass_is_named_and_not_retried(
    fake, model, failure, meaning
):
    fake.will(failure)

    error = await failure_of(model)

    assert (error.failure, error.retry_after) == (meaning, failure.retry_after)
    assert failure.message in str(error)
    assert len(fake.requests) == 1


async def test_a_stated_wait_is_obeyed(fake, model):
    await model.warm_up()
    fake.will_fail(429, retry_after=0.6)
    began = time.monotonic()

    assert (await model.complete(ask())).content == "echo: hello"
    assert time.monotonic() - began >= 0.6


async def test_a_provider_that_stays_down_is_tried_three_times(fake, model):
    fake.will_fail(503, times=10)

    assert (await failure_of(model)).failure == "unavailable"
    assert len(fake.requests) == 3


@streamed_or_not
async def test_a_web_page_is_not_an_answer(fake, model, stream):
    fake.will_talk_nonsense()

    error = await failure_of(model, ask(retry=False), Preview() if stream else None)

    assert error.failure == "unavailable"


async def test_an_error_inside_a_stream_is_not_an_answer(fake, model):
    chunk = {"error": {"code": 429, "message": "Rate limited upstream"}}
    fake.will(web.Response(text=f"data: {json.dumps(chunk)}\n\n", content_type="text/event-stream"))

    assert (await failure_of(model, ask(retry=False), Preview())).failure == "rate_limit"


async def test_a_silent_provider_is_waited_for_once(fake, connected, name):
    fake.hold()

    error = await failure_of(connected(fake, name, timeout=0.5))

    assert error.failure == "unavailable"
    assert len(fake.requests) <= 1


async def test_a_closed_port_is_named(connected, name):
    async with FakeModel() as gone:
        model = connected(gone, name)

    error = await failure_of(model, ask(retry=False))

    assert error.failure == "unavailable"
    assert "127.0.0.1" in str(error)


async def test_a_bad_key_is_named_but_never_quoted(fake, connected, name):
    key = "wrong-" + "key-5521"

    error = await failure_of(connected(fake, name, api_key=key))

    assert error.failure == "auth"
    assert "api_key" in str(error)
    assert key not in "".join(traceback.format_exception(error))


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "groq", "openrouter"])
async def test_another_host_gets_nothing_from_the_environment(
    fake, connected, monkeypatch, provider
):
    for variable in (f"{provider.upper()}_API_KEY", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, "borrowed")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: borrowed")

    await failure_of(connected(fake, f"{provider}/fake-model", api_key=None))

    assert "borrowed" not in str(dict(fake.headers[0]))


async def test_without_api_base_the_environment_supplies_the_key(fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.api_base)
    model = connect(ModelSettings(model="openai/fake-model", max_tokens=9, api="chat"))
    with pytest.raises(ModelError, match="OPENAI_API_KEY is not set"):
        await model.warm_up()

    monkeypatch.setenv("OPENAI_API_KEY", fake.api_key)
    await model.complete(ask())
    await model.close()

    assert fake.requests[0]["max_tokens"] == 9


@pytest.mark.parametrize(
    "option", ["response_format", "tool_choice", "stream_options", "temperature"]
)
async def test_a_refused_option_is_dropped_and_stays_dropped(fake, model, option):
    refusal = Failure(400, f"Unsupported parameter: '{option}'")
    fake.answer_with(lambda body: refusal if option in body else "{}")
    schema = {"type": "object", "title": "Verdict"}
    request = ask(json_schema=schema, temperature=0, tools=[weather], tool_choice="required")

    answers = [await model.complete(request, Preview()) for _ in range(2)]

    assert [answer.content for answer in answers] == ["{}", "{}"]
    assert [option in body for body in fake.requests] == [True, False, False]
    assert "Verdict" in json.dumps(fake.requests[-1])


async def test_an_option_that_was_not_to_blame_is_sent_again(fake, model):
    fake.will_fail(400, "Something is wrong in {'temperature': 0}", times=2)
    await failure_of(model, ask(temperature=0))

    await model.complete(ask(temperature=0))

    assert fake.requests[-1]["temperature"] == 0


async def test_the_output_limit_is_renamed_and_never_dropped(fake, connected):
    fake.will_fail(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")

    await connected(fake, max_tokens=50).complete(ask())

    assert fake.requests[-1]["max_completion_tokens"] == 50


@pytest.mark.parametrize(
    ("refusal", "tries_images_again"),
    [
        (Failure(400, "image_url is only supported by certain models."), False),
        (Failure(500, "image input is not supported"), False),
        (Failure(400, "You uploaded an unsupported image."), True),
        (Failure(400, "This image format is not supported."), True),
        (Failure(400, "The image is too small."), True),
    ],
)
async def test_a_refused_image_becomes_a_note(fake, model, refusal, tries_images_again):
    request = ask(user("What is this?", media=(PHOTO,)))
    fake.will(refusal)

    answer = await model.complete(request)
    await model.complete(request)

    assert "you cannot see it: cat.png" in answer.content
    assert ("image_url" in str(fake.requests[-1])) == tries_images_again


async def test_an_old_bad_image_does_not_hide_a_new_one(fake, connected):
    bad = PHOTO.model_copy(update={"data": b"bad"})
    fake.answer_with(lambda body: Failure(400, "Bad image") if ",YmFk" in str(body) else "A cat.")
    history = user("one", media=(bad,)), assistant("Hm."), user("two", media=(PHOTO,))

    await connected(fake).complete(ask(*history))

    assert ["image_url" in str(m) for m in fake.requests[-1]["messages"]] == [False, False, True]


async def test_roles_take_turns_for_a_provider_that_minds(fake, connected):
    fake.will_fail(400, "Conversation roles must alternate user/assistant/user/assistant")
    history = user("one"), user("two"), assistant("Hm."), assistant("", "a"), result("a")

    await connected(fake).complete(ask(*history, notes=("A note.",)))

    sent = fake.requests[-1]["messages"]
    assert [m["role"] for m in sent] == ["user", "assistant", "tool", "assistant", "user"]
    assert sent[0]["content"] == "one\n\ntwo"


async def test_hundreds_of_calls_run_at_once(fake, model):
    fake.hold()
    calls = asyncio.gather(*(model.complete(ask(user(f"n{n}"))) for n in range(210)))

    await until(lambda: fake.in_flight == 210, seconds=30)
    fake.release()

    assert [answer.content for answer in await calls] == [f"echo: n{n}" for n in range(210)]


async def test_calls_beyond_the_concurrency_limit_queue(fake, connected):
    model = connected(fake, concurrency=2)
    fake.answer_with(lambda body: asyncio.sleep(0.02, "ok"))

    await asyncio.gather(*(model.complete(ask()) for _ in range(8)))

    assert (len(fake.requests), fake.most_in_flight <= 2) == (8, True)


async def test_cancelling_a_call_hangs_up_on_the_provider(fake, model):
    fake.hold()
    call = asyncio.create_task(model.complete(ask(), Preview()))
    await until(lambda: fake.in_flight, seconds=30)

    call.cancel()

    await until(lambda: not fake.in_flight)


async def test_cancelling_in_the_middle_of_a_stream_stops_the_writing(fake, model):
    preview = Preview()
    fake.will_say("word " * 10_000, pause=0.01)
    call = asyncio.create_task(model.complete(ask(), preview))
    await until(lambda: preview.pieces, seconds=30)

    call.cancel()

    await until(lambda: not fake.streaming)


@pytest.mark.parametrize("provider", ["openrouter", "groq", "deepseek", "together_ai", "xai"])
async def test_litellms_other_providers_stream_alike(fake, connected, provider):
    fake.validate = lambda body: None  # Each has options of its own.
    model, preview = connected(fake, f"{provider}/fake-model"), Preview()
    fake.will(Reply("Let me look.", [("weather", {"city": "Oslo"})]))
    fake.will_break_off("one two three four", after=3, politely=True)

    answer = await model.complete(ask(tools=[weather]), preview)

    assert answer.content == preview.text == "Let me look."
    assert [json.loads(call.arguments) for call in answer.tool_calls] == [{"city": "Oslo"}]
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (100, 20)
    assert (await failure_of(model, ask(retry=False), preview)).failure == "unavailable"


async def test_a_server_that_cannot_stream_still_answers(fake, model):
    preview = Preview()
    fake.will_fail(400, "Streaming is not supported for this model.")

    await model.complete(ask(), preview)

    assert preview.text == "echo: hello"


async def test_litellms_own_guess_at_usage_is_not_taken_for_a_count(fake, connected):
    fake.will_say("Hello there.", usage=None)

    answer = await connected(fake, "mistral/fake-model").complete(ask(), Preview())

    assert (answer.content, answer.usage.estimated) == ("Hello there.", True)
