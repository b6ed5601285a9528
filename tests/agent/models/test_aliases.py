"""Arguments whose names a provider refuses."""

import pytest

from agent.run import Run
from agent.tools.base import Tool, ToolResult
from tests.agent.runs import finish
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import Failure, call

TEXT, LONG = {"type": "string"}, "very_" * 14 + "long"
NAMES = {"$filter": "filter_2", "filter": "filter", "tag[]": "tag", "城市": "argument"}
NAMES |= {"page[size]": "page_size", LONG: LONG[:56]}
SCHEMA = {"type": "object", "properties": dict.fromkeys(NAMES, TEXT), "required": ["$filter"]}


async def arguments_of(model, schema=SCHEMA):
    given = []

    async def execute(arguments, context):
        given.append(arguments)
        return ToolResult("Found.")

    find = Tool(name="mcp_find", description="Find.", parameters=schema, execute=execute)
    assert (await finish(Run(model=model, tools=[find]))).status == "completed"
    return given


@pytest.mark.parametrize("schema", [SCHEMA, {"anyOf": [SCHEMA]}], ids=["plain", "union"])
async def test_claude_gets_aliases_and_the_tool_its_real_names(connected, schema):
    async with FakeAnthropic() as fake:
        fake.will(call("mcp_find", **{alias: real for real, alias in NAMES.items()}), "Done.")

        given = await arguments_of(connected(fake, "anthropic/claude-sonnet-5-5"), schema)

    sent = fake.requests[0]["tools"][0]["input_schema"]
    assert (list(sent["properties"]), sent["required"]) == (list(NAMES.values()), ["filter_2"])
    assert sent["properties"]["argument"]["description"] == "Stands for 城市."
    assert (given, fake.rejections) == ([{real: real for real in NAMES}], [])


async def test_another_model_gets_the_real_names_until_it_refuses_them(fake, connected):
    refusal = Failure(400, "Invalid schema for function 'mcp_find': bad name.")
    fake.will(refusal, call("mcp_find", filter_2="new"), "Done.")

    assert await arguments_of(connected(fake)) == [{"$filter": "new"}]

    sent = [list(b["tools"][0]["function"]["parameters"]["properties"]) for b in fake.requests]
    assert sent == [list(NAMES), list(NAMES.values()), list(NAMES.values())]


async def test_a_tool_that_is_refused_with_aliases_too_is_left_out(fake, connected):
    refusal = Failure(400, "Invalid schema for function 'mcp_find': no.")
    fake.answer_with(lambda body: refusal if "tools" in body else "I have no tool for that.")

    assert await arguments_of(connected(fake)) == []
    assert len(fake.requests) == 3
