"""Reasoning goes back as it came, in a prompt that only grows, and no call is refused for it."""

import json
import re
from contextlib import AsyncExitStack
from itertools import pairwise

import pytest
from aiohttp import web

from agent.messages import Message
from tests.agent.models.asking import PHOTO, Preview, ask, assistant, result, user, weather
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import Failure, FakeModel, Reply
from tests.fakes.model_server import require
from tests.fakes.responses import FakeResponses

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
LOOKING = Reply("Let me look.", [("weather", {"city": "Oslo"})], thinking="Look it up.")
SUNNY = Reply("Sunny.", thinking="That is all.")


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:
        yield lambda provider: stack.enter_async_context(provider())


@pytest.fixture(params=[FakeResponses, FakeAnthropic])
async def thinker(request, serve):
    return await serve(request.param)


@pytest.fixture
async def claude(serve):
    return await serve(FakeAnthropic)


@pytest.fixture
async def gpt(serve):
    return await serve(FakeResponses)


async def go_on(model, history, stream=False, instructions="Be brief."):
    """Add the model's answer as storage would give it back, and the results of its calls."""
    request = ask(*history, tools=[weather], instructions=instructions)
    answer = await model.complete(request, Preview() if stream else None)
    history.append(Message.model_validate_json(answer.model_dump_json()))
    history += [result(call.id) for call in answer.tool_calls]
    return answer


def prompt_of(body):
    """Without cache marks, which move."""
    text = re.sub(r', "cache_control": {.*?}', "", json.dumps(body))
    body = json.loads(text)
    start = [body.get(key) for key in ("tools", "system", "instructions", "thinking")]
    return [start, *body.get("input", ()), *body.get("messages", ())]


@streamed_or_not
async def test_all_earlier_reasoning_is_kept_also_by_a_new_connection(thinker, connected, stream):
    thinker.will(LOOKING, SUNNY, SUNNY)
    history = [user("Weather?")]

    await go_on(connected(thinker), history, stream)
    await go_on(connected(thinker), history, stream)
    await go_on(connected(thinker), [*history, user("Sure?")], stream)

    assert (thinker.reasoning, thinker.rejections) == ({"kept": 3}, [])


@pytest.mark.parametrize("provider", [FakeModel, FakeResponses, FakeAnthropic])
async def test_each_prompt_begins_with_the_whole_of_the_one_before(serve, connected, provider):
    fake = await serve(provider)
    fake.will(
        LOOKING, Reply("Half a", thinking="Hm.", cut=True), SUNNY, LOOKING, SUNNY, SUNNY, SUNNY
    )
    model, history = (
        connected(fake),
        [assistant("An alert."), user("A note."), user("", media=(PHOTO,))],
    )

    await go_on(model, history)
    await go_on(model, history)
    await go_on(model, history)  # With nothing said after the model's own answer.
    history.append(user("Again."))
    (call,) = (await go_on(model, history)).tool_calls
    history[-1] = result(call.id, "Waiting for approval.", status="waiting")
    history.append(user("Meanwhile?"))
    await go_on(model, history)
    history.append(result(call.id, "Rain after all.", media=(PHOTO,)))
    await go_on(model, history)
    await model.complete(
        ask(
            *history,
            user("Wrap up."),
            tools=[weather],
            instructions="Be brief.",
            tool_choice="none",
        )
    )

    prompts = [prompt_of(body) for body in fake.requests]
    assert (len(prompts), fake.rejections) == (7, [])
    for earlier, later in pairwise(prompts):
        assert later[: len(earlier)] == earlier
    assert "Rain after all." in json.dumps(prompts[5][len(prompts[4]) :])


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-5-5", "anthropic/claude-unlisted-9"])
async def test_after_a_changed_start_anthropic_drops_stale_thinking_and_refuses_nothing(
    claude, connected, name
):
    claude.answer_with(lambda body: SUNNY)
    model, history = connected(claude, name), [user("Weather?")]
    await go_on(model, history)

    for question in ("Sure?", "Really?"):
        history.append(user(question))
        await go_on(model, history, instructions="Be kind.")

    assert (claude.reasoning, claude.rejections) == ({"dropped": 2, "kept": 1}, [])


async def test_a_proxy_that_cannot_drop_blocks_refuses_stale_thinking_only_once(claude, connected):
    def without_betas(request, body):
        require("anthropic-beta" not in request.headers, "invalid beta flag")

    claude.validate_headers = without_betas
    claude.answer_with(lambda body: SUNNY)
    model, history = connected(claude), [user("Weather?")]
    await go_on(model, history)

    for question in ("Sure?", "Really?", "Truly?"):
        history.append(user(question))
        await go_on(model, history, instructions="Be kind.")

    assert (len(claude.rejections), claude.reasoning) == (2, {"kept": 3})


async def test_reasoning_encrypted_for_another_account_is_refused_only_once(gpt, connected):
    gpt.will(LOOKING, SUNNY, SUNNY)
    model, history = connected(gpt), [user("Weather?")]
    await go_on(model, history)
    gpt.organization = "another"

    await go_on(model, history)
    await go_on(model, [*history, user("Sure?")])

    assert (len(gpt.rejections), gpt.reasoning) == (1, {"kept": 1})


async def test_interleaved_thinking_goes_back_in_its_order(claude, connected):
    def thought(number):
        return {"type": "thinking", "thinking": "", "signature": f"signed-{number}"}

    def use(city):
        return {
            "type": "tool_use",
            "id": f"toolu_for_{city}",
            "name": "weather",
            "input": {"city": city},
        }

    hidden = {"type": "redacted_thinking", "data": "sealed"}
    one, two = ({"type": "text", "text": text} for text in ("First 🌍.", "Second."))
    content = [thought(1), hidden, one, use("Oslo"), thought(2), two, use("Rio")]
    claude.will(
        web.json_response({"type": "message", "content": content, "stop_reason": "tool_use"})
    )
    model, history = connected(claude), [user("Weather?")]

    answer = await go_on(model, history)
    await go_on(model, history)

    assert answer.content == "First 🌍.\n\nSecond."
    assert claude.requests[1]["messages"][1]["content"] == content


@streamed_or_not
async def test_gpt_gets_back_the_phase_of_each_message(gpt, connected, stream):
    gpt.will(Reply("Let me look.", LOOKING.calls), "Sunny.")
    model, history = connected(gpt), [user("Weather?")]
    await go_on(model, history, stream)
    await go_on(model, history, stream)

    await go_on(model, [*history, user("Sure?")], stream)

    phases = [
        item["phase"] for item in gpt.requests[-1]["input"] if item.get("role") == "assistant"
    ]
    assert phases == ["commentary", "final_answer"]


@pytest.mark.parametrize("edit", [{"content": "[masked]"}, {"content": ""}, {"tool_calls": ()}])
async def test_an_edited_answer_goes_back_as_edited(thinker, connected, edit):
    thinker.will(LOOKING, SUNNY)
    model, history = connected(thinker), [user("Weather?")]
    answer = await go_on(model, history)
    history[1] = edited = answer.model_copy(update=edit)

    await go_on(model, [*history, user("Well?")])

    sent = json.dumps(thinker.requests[-1])
    assert edited.content in sent
    assert ("Let me look." in sent) == ("content" not in edit)
    assert "Let me look." not in json.dumps(answer.provider_data)
    assert thinker.rejections == []


@pytest.mark.parametrize(
    "stored",
    [
        {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "old"}]},
        {"reasoning_content": "Hm."},
    ],
)
async def test_reasoning_stored_by_the_first_release_does_no_harm(thinker, connected, stored):
    data = {"message": stored, "calls": {"a": {"provider_specific_fields": {"x": 1}}}}
    earlier = assistant("Hello.", "a", model=thinker.default_model, provider_data=data)
    thinker.will(SUNNY)

    answer = await go_on(connected(thinker), [user("hi"), earlier, result("a")])

    assert (answer.content, len(thinker.requests)) == ("Sunny.", 1)


async def test_a_call_that_is_repeated_for_its_late_result_is_signed_for_gemini(fake, connected):
    signature = {"extra_content": {"google": {"thought_signature": "signed"}}}
    asking = assistant(
        "", "a", "b", model=fake.default_model, provider_data={"calls": {"a": signature}}
    )
    history = [user("hi"), asking, result("a"), result("b"), user("Well?"), assistant("Soon.")]

    await go_on(connected(fake), [*history, result("b", "Rain.")])

    *_, again, late = fake.requests[0]["messages"]
    (call,) = again["tool_calls"]
    assert call["extra_content"] == signature["extra_content"]
    assert (late["tool_call_id"], late["content"]) == (call["id"], "Rain.")


@pytest.mark.parametrize("name", ["deepseek/deepseek-flash", "openai/deepseek-flash"])
@streamed_or_not
async def test_deepseek_gets_reasoning_with_every_earlier_answer(fake, connected, name, stream):
    fake.will(LOOKING, SUNNY)
    model, history = connected(fake, name), [user("hi"), assistant("By another."), user("Weather?")]
    await go_on(model, history, stream)
    await go_on(model, history, stream)

    await go_on(model, [*history, user("Sure?")], stream)

    answers = [m for m in fake.requests[-1]["messages"] if m["role"] == "assistant"]
    assert [m["reasoning_content"] for m in answers] == [" ", "Look it up.", "That is all."]


async def test_a_server_that_asks_for_reasoning_gets_it_from_then_on(fake, connected):
    fake.will(Failure(400, "The `reasoning_content` in the thinking mode must be passed back."))
    fake.will(SUNNY)
    model, history = connected(fake), [user("hi"), assistant("By another."), user("Weather?")]
    await go_on(model, history)

    await go_on(model, [*history, user("Sure?")])

    answers = [m for m in fake.requests[-1]["messages"] if m["role"] == "assistant"]
    assert [m["reasoning_content"] for m in answers] == [" ", "That is all."]


ADAPTIVE = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


@pytest.mark.parametrize(
    ("name", "effort", "thinking", "sent"),
    [
        ("claude-sonnet-5-5", None, ADAPTIVE, None),
        ("claude-sonnet-5-5", "high", ADAPTIVE, "high"),
        ("claude-sonnet-5-5", "minimal", ADAPTIVE, "low"),
        ("claude-sonnet-5-5", "none", ADAPTIVE, "low"),
        ("claude-sonnet-4-6", None, None, None),
        ("claude-sonnet-4-6", "low", ADAPTIVE, "low"),
        ("claude-sonnet-5", "none", {"type": "disabled"}, None),
        ("claude-haiku-4-5", None, None, None),
        ("claude-haiku-4-5", "low", ADAPTIVE | {"type": "enabled", "budget_tokens": 1024}, None),
    ],
)
async def test_each_claude_is_asked_to_think_in_the_way_that_it_takes(
    claude, connected, name, effort, thinking, sent
):
    model = connected(claude, f"anthropic/{name}", reasoning=effort)

    await model.complete(ask(tools=[weather], tool_choice="required", temperature=0))

    (body,) = claude.requests
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, sent)


@pytest.mark.parametrize(
    ("name", "effort", "has_temperature"),
    [
        ("gpt-6.2-sol", None, False),
        ("gpt-6.2-sol", "low", False),
        ("gpt-5.6-sol", "none", True),
        ("gpt-5.4-mini", None, True),
        ("gpt-5.4-mini", "high", False),
        ("gpt-4.1", None, True),
    ],
)
async def test_each_gpt_is_sent_only_what_it_takes(gpt, connected, name, effort, has_temperature):
    model = connected(gpt, f"openai/{name}", reasoning=effort)

    await model.complete(ask(instructions="Be brief.", temperature=0, max_tokens=1))

    (body,) = gpt.requests
    assert (body.get("reasoning", {}).get("effort"), "temperature" in body) == (
        effort,
        has_temperature,
    )


@pytest.mark.parametrize("name", ["openai/fake-model", "hosted_vllm/fake-model", "openai/gpt-5.4"])
async def test_chat_completions_carry_the_effort(fake, connected, name):
    await connected(fake, name, reasoning="Low").complete(ask())

    assert [body["reasoning_effort"] for body in fake.requests] == ["low"]


async def test_an_effort_that_a_model_does_not_take_is_left_out(gpt, connected):
    model = connected(gpt, "openai/gpt-4.1", reasoning="low")

    answers = [await model.complete(ask()) for _ in range(2)]

    assert ([a.content for a in answers], len(gpt.rejections)) == (["echo: hello"] * 2, 1)
