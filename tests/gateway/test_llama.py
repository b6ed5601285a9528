"""The daemon, our schemas and the doctor, against a real llama.cpp server."""

import json
from dataclasses import replace

import pytest
from aiohttp import ClientSession

from agent.models import ModelSettings, connect
from agent.models.base import unheard
from tests.agent.models.asking import ask, weather
from tests.agent.models.odd_schemas import CASES, TEXT
from tests.gateway.ops.conftest import doctor  # noqa: F401
from tests.llama_server import llama_server
from tests.real_model import real_model
from tests.site import ADA
from tests.waiting import until

pytestmark = real_model

NO_GRAMMAR = "failed to parse grammar"
"""The server only logs this, and then lets the model write calls of any shape."""
WIRES = {
    "chat": {"model": "openai/smol"},
    "responses": {"model": "openai/smol", "api": "responses"},
    "messages": {"model": "anthropic/smol"},
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("llama") / "log"


@pytest.fixture(scope="module")
def llama(log):
    with llama_server("--log-file", log) as address:
        yield address


def table(address, wire="chat", **more):
    common = {"api_base": f"{address}/v1", "temperature": 0, "max_tokens": 24, "timeout": 900}
    return WIRES[wire] | common | more


@pytest.mark.parametrize("wire", WIRES)
async def test_an_owner_is_answered_with_the_default_tools(site, telegram, llama, log, wire):
    site.use_private_redis()
    site.tables |= {"models": {"default": table(llama, wire)}, "tenant_defaults": {}}
    logged = len(log.read_text())
    daemon = await site.spawn()

    await telegram.say(telegram.user(ADA), "What is the capital of France?")
    await until(lambda: "turn ended" in daemon.output, 900)

    assert "Paris" in (await until(lambda: telegram.replies(telegram.user(ADA))))[0]
    assert "goes without" not in daemon.output
    assert not [word for word in (NO_GRAMMAR, "exception") if word in log.read_text()[logged:]]
    usage = await site.run("usage", "--by", "purpose", "--json")
    (row,) = [row for row in json.loads(usage.out) if row["purpose"] == "chat"]
    assert (row["calls"], row["estimated_calls"]) == (1, 0)
    assert row["input_tokens"] > 1500, "the tools are most of the prompt"


async def test_odd_schemas_compile_only_in_their_portable_form(llama, log):
    async def send_raw(case):
        tool = {"type": "function", "function": {"name": "t", "parameters": CASES[case].schema}}
        body = {"messages": [{"role": "user", "content": "Hi"}], "tools": [tool], "max_tokens": 1}
        async with ClientSession() as http:
            return (await http.post(f"{llama}/v1/chat/completions", json=body)).status

    assert await send_raw("a pattern that may match anywhere") == 400
    assert await send_raw("a long text") == 200
    await until(lambda: NO_GRAMMAR in log.read_text())
    logged, told = len(log.read_text()), []
    model = connect(ModelSettings(**table(llama)), told.append)

    for case in CASES.values():
        await model.complete(ask(tools=[replace(weather, parameters=case.schema)], max_tokens=1))

    await model.close()
    assert told == []
    assert NO_GRAMMAR not in log.read_text()[logged:]


@pytest.mark.parametrize("wire", WIRES)
async def test_a_tool_that_it_refuses_without_a_name_is_left_out(llama, wire):
    tools = [replace(weather, name=f"mcp_{name}") for name in "abc"]
    nested = {"properties": {"link": {"properties": {"$ref": TEXT}}}}
    tools[1] = replace(tools[1], parameters=nested)
    model = connect(ModelSettings(**table(llama, wire)), (told := []).append)

    answer = await model.complete(ask(tools=tools))

    await model.close()
    assert answer.content or answer.tool_calls
    assert [notice.partition(". ")[0] for notice in told] == [f"{model.name} goes without mcp_b"]


@pytest.mark.parametrize("wire", WIRES)
async def test_a_call_straight_after_a_stream_does_not_fail(llama, wire):
    model = connect(ModelSettings(**table(llama, wire)))

    answers = [await model.complete(ask(retry=False, max_tokens=1), unheard) for _ in range(20)]

    await model.close()
    assert all(answer.usage.output_tokens for answer in answers)


async def test_the_doctor_sees_the_tools_arrive_and_the_small_window(site, llama, doctor):  # noqa: F811
    site.tables["models"]["default"] = table(llama)

    no_call, too_long = (await doctor())["model default"].splitlines()

    assert no_call.startswith("warning: openai/smol answers, but made no tool call")
    assert "exceeds the available context size (8192 tokens)" in too_long


@pytest.mark.parametrize("wire", WIRES)
async def test_the_doctor_notices_a_template_that_drops_the_tools(site, doctor, wire):  # noqa: F811
    with llama_server("--ctx-size", "1024", template=None) as address:
        site.tables["models"]["default"] = table(address, wire, context_window=1024)

        (finding,) = (await doctor())["model default"].splitlines()

    assert finding.startswith("failed: The server drops the tools")


async def test_the_doctor_notices_a_window_too_small_for_the_tools(site, doctor):  # noqa: F811
    with llama_server("--ctx-size", "1024") as address:
        site.tables["models"]["default"] = table(address)

        said = (await doctor())["model default"]

    assert said.startswith("failed: ")
    assert "--ctx-size" in said
