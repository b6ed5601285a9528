"""The stand-ins refuse what their makers refuse, and their makers' SDKs can read them."""

import anthropic
import openai
import pytest

from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import Reply
from tests.fakes.responses import FakeResponses

HELLO = [{"role": "user", "content": "Hello"}]
LOOKING = Reply("Let me look.", [("weather", {"city": "Oslo"})], thinking="Look it up.")


def function(name="weather", **schema):
    return {"name": name, "parameters": {"type": "object", **schema}, "strict": False}


@pytest.fixture
async def gpt():
    async with (
        FakeResponses() as fake,
        openai.AsyncOpenAI(base_url=fake.api_base, api_key=fake.api_key) as client,
    ):
        fake.answer_with(lambda body: LOOKING)
        yield client


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ([function(f"tool_{n}") for n in range(129)], "too long"),
        ([function(anyOf=[{"required": ["a"]}])], "top level"),
        ([function(properties={"a": {"anyOf": [{"type": "array"}]}})], "missing items"),
    ],
)
async def test_openai_refuses_these_tools_on_both_wires(gpt, tools, said):
    flat = [{"type": "function", **tool} for tool in tools]
    nested = [{"type": "function", "function": tool} for tool in tools]

    with pytest.raises(openai.BadRequestError, match=said):
        await gpt.responses.create(model="gpt-5.4", input=HELLO, tools=flat, store=False)
    with pytest.raises(openai.BadRequestError, match=said):
        await gpt.chat.completions.create(model="gpt-5.4", messages=HELLO, tools=nested)


async def test_openai_cannot_find_reasoning_that_was_neither_stored_nor_encrypted(gpt):
    first = await gpt.responses.create(model="gpt-6.2-sol", input=HELLO, store=False)
    thought = first.output[0].model_dump(exclude_none=True)

    assert first.output_text == "Let me look."
    with pytest.raises(openai.BadRequestError, match="not found"):
        await gpt.responses.create(model="gpt-6.2-sol", input=[*HELLO, thought], store=False)


async def test_anthropic_refuses_thinking_whose_prefix_has_changed():
    async with (
        FakeAnthropic() as fake,
        anthropic.AsyncAnthropic(base_url=fake.api_base, api_key=fake.api_key) as client,
    ):
        fake.will(Reply("Hi.", thinking="A greeting."))
        asked = {"model": "claude-sonnet-5-5", "max_tokens": 99}
        async with client.messages.stream(messages=HELLO, **asked) as stream:
            first = await stream.get_final_message()
        more = [*HELLO, {"role": "assistant", "content": first.content}, *HELLO]

        await client.messages.create(messages=more, **asked)
        with pytest.raises(anthropic.BadRequestError, match="different conversation"):
            await client.messages.create(messages=more, system="Be brief.", **asked)
