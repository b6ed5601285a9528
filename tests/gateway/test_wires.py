"""The daemon on today's GPT and Claude, against stand-ins that hold it to their rules."""

import json

import pytest

from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import Reply
from tests.fakes.responses import FakeResponses
from tests.site import ADA

TOKEN = "gateway-" + "token-7731"


@pytest.fixture(params=[FakeResponses, FakeAnthropic])
async def model(request):
    async with request.param() as fake:
        yield fake


def thinking(text="", *calls):
    return Reply(text, list(calls), thinking="Let me see.")


def write(path):
    return "write", {"path": path, "content": "milk"}


async def test_it_answers_with_tools_and_keeps_its_reasoning_across_a_restart(site, model):
    model.will(thinking("", write("list.txt")), thinking("It is on the list."))
    model.will(thinking("", ("read", {"path": "list.txt"})), thinking("Milk."))
    first = await site.spawn()
    assert await site.ask(ADA, "Put milk on the list.") == "It is on the list."
    await first.terminate()

    await site.spawn()

    assert await site.ask(ADA, "What is on it?") == "Milk."
    assert (len(model.requests), model.rejections) == (4, [])
    assert model.reasoning == {"kept": 1 + 2 + 3}


async def test_an_approval_that_comes_late_spoils_no_reasoning(site, model):
    site.tenant["tools"] = {"ask": ["write"]}
    model.will(thinking("", write("list.txt")), thinking("Still waiting."), thinking("There."))
    await site.start()
    await site.ask(ADA, "Put milk on the list.")
    assert await site.ask(ADA, "Well?") == "Still waiting."

    await site.ask(ADA, "/approve")
    await site.drain()

    assert site.platform.replies(site.platform.user(ADA))[-1] == "There."
    assert (model.reasoning, model.rejections) == ({"kept": 1 + 2}, [])


async def test_new_instructions_have_no_call_refused(site, model):
    model.will(thinking("Hello."), thinking("Olá."))
    await site.start()
    await site.ask(ADA, "Hi.")
    site.tenant["instructions"] = "Answer in Portuguese."
    await site.reload()

    assert await site.ask(ADA, "Hi again.") == "Olá."
    assert (len(model.requests), model.reasoning.total()) == (2, 1)


async def test_a_secret_header_is_masked_and_a_plain_one_is_not(site, model):
    headers = {"X-Gateway-Key": TOKEN, "X-Team": "support"}
    site.tables["models"]["default"]["headers"] = headers
    model.will(f"Ask support about {TOKEN}.")
    await site.start()

    assert await site.ask(ADA, f"Is it {TOKEN}?") == "Ask support about [masked-secret]."
    assert model.headers[0]["X-Gateway-Key"] == TOKEN
    assert TOKEN not in json.dumps(model.requests)
