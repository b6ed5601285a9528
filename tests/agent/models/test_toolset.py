import asyncio
import json
from dataclasses import replace
from functools import partial

import pytest

from agent.models import connect, toolset
from agent.models.base import ModelError
from tests.agent.models.asking import ask, weather
from tests.agent.models.odd_schemas import CASES
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import Failure, FakeModel
from tests.fakes.responses import FakeResponses

LLAMA = "Unable to generate parser for this template. JSON schema conversion failed"


def foreign(name, parameters=weather.parameters):
    return replace(weather, name=f"mcp_{name}", parameters=parameters)


def names(body):
    return [tool.get("function", tool)["name"] for tool in body.get("tools", ())]


def refusing(fake, complaint, *bad, status=400):
    """`complaint` may use the name and the index of the first bad tool."""

    def answer(body):
        for index, name in enumerate(names(body)):
            if name in bad:
                return Failure(status, complaint.format(name=name, index=index))
        return "fine"

    fake.answer_with(answer)


@pytest.fixture
def told():
    return []


@pytest.fixture
def telling(connected, told):
    return partial(connected, using=partial(connect, on_left_out=told.append))


@pytest.mark.parametrize(
    ("server", "settings"),
    [
        (FakeModel, {}),
        (FakeResponses, {"api": "responses"}),
        (FakeModel, {"model": "hosted_vllm/fake-model"}),
        (FakeAnthropic, {}),
    ],
    ids=["chat", "responses", "litellm", "messages"],
)
async def test_every_odd_schema_is_taken_at_the_first_try(server, settings, telling, told):
    tools = [foreign(n, case.schema) for n, case in enumerate(CASES.values())]
    async with server() as fake:
        answer = await telling(fake, **settings).complete(ask(tools=tools))

    assert (answer.content, told) == ("echo: hello", [])
    assert [names(body) for body in fake.requests] == [[tool.name for tool in tools]]


async def test_a_schema_is_rewritten_once(fake, connected, monkeypatch):
    rewritten = []
    real = toolset.portable
    monkeypatch.setattr(toolset, "portable", lambda s: rewritten.append(s) or real(s))
    schema = {"properties": {"a": {"type": "array"}}}

    for _ in range(3):
        await connected(fake).complete(ask(tools=[foreign("a", schema)]))

    assert rewritten == [schema]
    assert len({json.dumps(body["tools"]) for body in fake.requests}) == 1


async def test_past_the_limit_the_last_foreign_tools_go_with_no_call_wasted(fake, telling, told):
    tools = [*map(foreign, range(130)), weather]
    model = telling(fake)

    for _ in range(2):
        await model.complete(ask(tools=tools))

    expected = [f"mcp_{n}" for n in range(127)] + ["weather"]
    assert [names(body) for body in fake.requests] == [expected] * 2
    (notice,) = told
    assert "without mcp_127, mcp_128, mcp_129. It takes 128 tools at most, and has 131" in notice


async def test_claude_gets_more_tools_than_openai_takes(telling, told):
    async with FakeAnthropic() as fake:
        await telling(fake).complete(ask(tools=list(map(foreign, range(130)))))

    assert (len(names(fake.requests[0])), told) == (130, [])


@pytest.mark.parametrize(
    ("complaint", "calls"),
    [
        ("Invalid 'tools': array too long. Expected an array with maximum length 20, but got", 2),
        ("'tools' : maximum number of items is 20", 2),
        ("tools[0].function_declarations: At most 20 function declarations can be specified.", 2),
        ("invalid-argument", 7),
    ],
)
async def test_a_lower_limit_is_learnt_from_the_refusal(fake, telling, told, complaint, calls):
    fake.answer_with(lambda body: Failure(400, complaint) if len(names(body)) > 20 else "fine")
    model, request = telling(fake), ask(tools=[*map(foreign, range(39)), weather])

    answers = [(await model.complete(request)).content for _ in range(2)]

    assert (answers, len(told), len(fake.requests)) == (["fine"] * 2, 1, calls + 1)
    assert names(fake.requests[-1]) == [f"mcp_{n}" for n in range(19)] + ["weather"]


@pytest.mark.parametrize(
    "complaint",
    [
        "Invalid schema for function '{name}': False is not of type 'array'.",
        "tools.{index}.custom.input_schema.properties: Property keys should match pattern",
        "Invalid 'tools[{index}].function.description': string too long.",
        "GenerateContentRequest.tools[0].function_declarations[{index}].parameters: bad enum",
    ],
)
async def test_a_tool_that_the_refusal_names_is_left_out(fake, telling, told, name, complaint):
    refusing(fake, complaint, "mcp_1")
    model, request = telling(fake, name), ask(tools=[weather, *map(foreign, range(3))])

    answers = [(await model.complete(request)).content for _ in range(2)]

    assert answers == ["fine"] * 2
    assert [names(body) for body in fake.requests[1:]] == [["weather", "mcp_0", "mcp_2"]] * 2
    (notice,) = told
    assert f"{name} goes without mcp_1. The provider said: " in notice


@pytest.mark.parametrize(
    ("complaint", "status"), [(LLAMA, 400), (LLAMA, 500), ("invalid parameter value", 400)]
)
async def test_tools_that_no_refusal_names_are_found_once(fake, telling, told, complaint, status):
    refusing(fake, complaint, "mcp_3", "mcp_40", status=status)
    tools = [weather, *map(foreign, range(63))]
    model = telling(fake)

    answers = await asyncio.gather(*(model.complete(ask(tools=tools)) for _ in range(5)))

    assert [answer.content for answer in answers] == ["fine"] * 5
    assert names(fake.requests[-1]) == [t.name for t in tools if t.name not in ("mcp_3", "mcp_40")]
    assert [notice.partition(". ")[0] for notice in told] == [
        "openai/fake-model goes without mcp_3, mcp_40"
    ]
    assert len(fake.requests) == 2 * 5 + 2 + 22
    answered = [body for body in fake.requests if not {"mcp_3", "mcp_40"} & set(names(body))]
    assert sum(answer.usage.tokens for answer in answers) == 120 * len(answered)


async def test_another_tenants_tool_of_the_same_name_stays(fake, telling):
    fake.will_fail(400, "Invalid schema for function 'mcp_find': no")
    model = telling(fake)

    await model.complete(ask(tools=[foreign("find")]))
    await model.complete(ask(tools=[foreign("find", {"required": ["query"]})]))

    assert [names(body) for body in fake.requests] == [["mcp_find"], [], ["mcp_find"]]


@pytest.mark.parametrize(
    ("complaint", "times"),
    [
        ("Your message was flagged.", 1),
        ("Tool call validation failed: parameters for tool mcp_0 did not match schema", 1),
        ("Something passing.", 2),
        ("The model does not exist.", 3),
        ("llama3 does not support tools", 3),
    ],
)
async def test_no_tool_is_blamed_for_another_refusal(fake, telling, told, complaint, times):
    fake.will_fail(400, complaint, times=times)
    model, request = telling(fake), ask(tools=[weather, *map(foreign, range(3))])

    with pytest.raises(ModelError, match=complaint):
        await model.complete(request)
    await model.complete(request)

    assert (len(names(fake.requests[-1])), told) == (4, [])
