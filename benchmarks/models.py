"""What a model call costs this process. The provider is a fake in a process of its own."""

import asyncio
import multiprocessing
import time

import psutil

from agent.messages import Message
from agent.models import ModelSettings, connect, estimate_tokens
from agent.models.base import Request
from agent.tools.base import tool
from benchmarks.timing import measure, report
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import FakeModel
from tests.fakes.responses import FakeResponses

SENTENCE = "The weather is mild and the office is open until six today. "


async def provide(pipe):
    async with FakeModel() as compatible, FakeResponses() as gpt, FakeAnthropic() as claude:
        servers = [compatible, gpt, claude]
        for server in servers:
            server.answer_with(lambda body: SENTENCE * 5)
        pipe.send([*(each.settings() for each in servers), compatible.settings("hosted_vllm/fake")])
        await asyncio.Event().wait()


def serve(pipe):
    asyncio.run(provide(pipe))


def search(query: str, limit: int = 5, exact: bool = False) -> str:
    """Search the documents of the team, and return the passages that match best."""


def request_of(size):
    roles = ("assistant", "user")
    return Request(
        instructions=SENTENCE * 20,
        messages=[Message(role=roles[n % 2], content=SENTENCE * 3) for n in range(size)],
        tools=[tool(search, name=f"search_{n}") for n in range(15)],
    )


async def time_calls(settings):
    process, model = psutil.Process(), connect(ModelSettings(**settings))
    memory, cpu = process.memory_info().rss, time.process_time()
    await model.warm_up()
    await model.complete(request_of(2))
    report(
        "model_first_call",
        model=model.name,
        cpu_ms=(time.process_time() - cpu) * 1000,
        added_mb=(process.memory_info().rss - memory) / 1e6,
    )
    repeats = 20 if model.name.startswith("hosted_vllm/") else 100
    for size, on_text in [(60, None), (60, lambda *_: None), (600, lambda *_: None)]:
        request = request_of(size)
        await model.complete(request, on_text)
        figures = await measure(lambda r=request, o=on_text: model.complete(r, o), repeats)
        report("model_call", model=model.name, messages=size, streamed=bool(on_text), **figures)
    await model.close()


async def main(providers):
    for settings in providers:
        await time_calls(settings)
    for size in (60, 6000):
        request = request_of(size)
        figures = await measure(lambda r=request: estimate_tokens(r), 100)
        report("estimate_tokens", messages=size, **figures)


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    asyncio.run(main(ours.recv()))
