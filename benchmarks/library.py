"""The library's own cost per round, beside pydantic-ai's against the same loopback model.

    python -m benchmarks.library [PYTHON_WITH_PYDANTIC_AI]

Each side runs in a process of its own, apart from the model, so its CPU time is its own cost.
Pulsegate runs with its defaults, and its call for constraints is not counted as a round.
"""

import asyncio
import json
import sys

from benchmarks.timing import LINEAR, exit_by_targets, measure, report

SIZES = {1: 100, 10: 20, 50: 4}
"""How many times a run of each number of rounds is repeated."""


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def answer(request):
    """Call `add` until the run has had as many rounds as the model's name says."""
    from aiohttp import web

    body = await request.json()
    made = sum(message["role"] == "tool" for message in body["messages"])
    message, finish = {"content": "{}" if "response_format" in body else "Done."}, "stop"
    if "tools" in body and made + 1 < int(body["model"]):
        function = {"name": "add", "arguments": json.dumps({"a": made, "b": 1})}
        call = {"id": f"call_{made}", "type": "function", "function": function}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
    usage = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
    return web.json_response(head | {"choices": [choice], "usage": usage})


async def pulsegate(url, rounds):
    from agent import Agent
    from agent.models import ModelSettings

    async def run():
        assert (await agent.run("Count.")).rounds == rounds

    async with Agent(ModelSettings(model=f"openai/{rounds}", api_base=url), tools=[add]) as agent:
        return await per_round(run, rounds)


async def pydantic_ai(url, rounds):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.usage import UsageLimits

    async def run():
        result = await agent.run("Count.", usage_limits=UsageLimits(request_limit=None))
        assert len(result.all_messages()) == 2 * rounds

    model = OpenAIChatModel(str(rounds), provider=OpenAIProvider(base_url=url, api_key="none"))
    async with Agent(model, tools=[add]) as agent:
        return await per_round(run, rounds)


async def per_round(run, rounds):
    await run()
    return (await measure(run, SIZES[rounds]))["cpu_ms"] / rounds


async def side(name, url):
    one = {"pulsegate": pulsegate, "pydantic_ai": pydantic_ai}[name]
    print(json.dumps([await one(url, rounds) for rounds in SIZES]))


async def in_process(python, name, url):
    arguments = "-m", "benchmarks.library", "--side", name, url
    process = await asyncio.create_subprocess_exec(
        python, *arguments, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    if process.returncode:
        sys.exit(f"{name} failed under {python}")
    return json.loads(output.splitlines()[-1])


async def main(their_python=None):
    from aiohttp import web
    from aiohttp.test_utils import TestServer

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    async with TestServer(app) as server:
        url = str(server.make_url("/v1"))
        ours = await in_process(sys.executable, "pulsegate", url)
        theirs = await in_process(their_python, "pydantic_ai", url) if their_python else None
    for at, rounds in enumerate(SIZES):
        targets, figures = LINEAR, {"cpu_ms": ours[at], "growth": ours[at] / ours[0]}
        if theirs:
            targets = LINEAR | {"against_pydantic_ai": 0.5}
            figures["against_pydantic_ai"] = ours[at] / theirs[at]
        report("a round", targets, rounds=rounds, **figures)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        sys.exit(asyncio.run(side(*sys.argv[2:])))
    asyncio.run(main(*sys.argv[1:]))
    exit_by_targets()
