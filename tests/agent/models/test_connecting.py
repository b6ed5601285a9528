import asyncio
import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from agent.messages import Usage
from agent.models import ModelSettings, connect, default_model_name, estimate_tokens
from agent.models.base import ModelError
from agent.models.connecting import DEFAULT_MODELS
from agent.models.scripted import ScriptedModel, calls
from tests.agent.models.asking import PHOTO, Preview, ask, user, weather
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.gemini import FakeGemini
from tests.fakes.model import FakeModel
from tests.fakes.responses import FakeResponses

FIRST_CALL = """
import asyncio, json, sys

hosts = set()

def keep_to_loopback(event, args):
    if event in ("socket.getaddrinfo", "socket.connect"):
        hosts.add(host := args[1][0] if event == "socket.connect" else args[0])
        if host != "127.0.0.1":
            raise OSError("no network")

sys.addaudithook(keep_to_loopback)
loaded = lambda: sorted({"anthropic", "litellm", "openai", "numpy"} & sys.modules.keys())

from agent.models import ModelSettings, connect
from agent.models.base import Request

model = connect(ModelSettings(**json.loads(sys.argv[1])))
before = loaded()

async def call():
    await model.complete(Request(messages=[]))
    answer = await model.complete(Request(messages=[]), lambda *_: None)
    await model.close()
    return answer.usage.cost_usd

costs = [asyncio.run(call()) for _ in range(2)]
print(json.dumps([before, [sdk for sdk in loaded() if sdk != "numpy"], sorted(hosts), all(costs)]))
"""


@pytest.mark.parametrize(
    ("provider", "name", "sdks"),
    [
        (FakeModel, "openai/gpt-5.4-mini", ["openai"]),
        (FakeResponses, "openai/gpt-6.2-sol", ["openai"]),
        (FakeAnthropic, "anthropic/claude-sonnet-5-5", ["anthropic"]),
        (FakeGemini, "gemini/gemini-3.5-flash", ["litellm", "openai"]),
    ],
)
async def test_an_sdk_is_imported_only_if_needed_and_downloads_and_prints_nothing(
    provider, name, sdks
):
    async with provider() as fake:
        command = [sys.executable, "-c", FIRST_CALL, json.dumps(fake.settings(name))]
        ran = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)

    assert ran.stderr == ""
    assert json.loads(ran.stdout) == [[], sdks, ["127.0.0.1"], True]


@pytest.mark.parametrize("key", DEFAULT_MODELS)
async def test_a_key_in_the_environment_picks_a_model_with_a_known_price(monkeypatch, key):
    monkeypatch.delenv("PULSEGATE_MODEL", raising=False)
    monkeypatch.setenv(key, "set")
    model = connect(default_model_name())

    assert model.name.startswith(key.removesuffix("_API_KEY").lower())
    assert (await model.quote(ask())).cost_usd > 0
    assert model.context_window > 100_000


async def test_without_a_key_the_demo_model_says_what_it_is(monkeypatch):
    monkeypatch.delenv("PULSEGATE_MODEL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", " ")

    answer = await connect(default_model_name()).complete(ask(user("Is {this} on?")))

    assert all(text in answer.content for text in ("not an AI", "Is {this} on?", "_API_KEY"))


def test_the_chosen_model_wins_over_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "set")
    monkeypatch.setenv("PULSEGATE_MODEL", "ollama_chat/llama3")

    assert default_model_name() == "ollama_chat/llama3"


async def test_a_name_that_no_provider_knows_fails_at_once():
    with pytest.raises(ModelError, match="no-such-model") as raised:
        await connect("no-such-model").complete(ask())

    assert raised.value.failure == "rejected"


@pytest.mark.parametrize(
    ("name", "tokens", "dollars"),
    [
        ("anthropic/claude-sonnet-4-6", 1000, 3),
        ("claude-sonnet-latest", 1000, 2),
        ("openai/gpt-6.1-terra", 1000, 1),
        ("openai/gpt-6.1-terra", 300_000, 2),
        ("ollama_chat/llama3", 1000, 0),
        ("openai/claude-sonnet-4-6", 1000, None),
        ("openai/gpt-5.4-mini-tuned-by-us", 1000, None),
    ],
)
async def test_prices_come_from_the_bundled_list(name, tokens, dollars):
    cost = (await connect(name).listing()).priced(Usage(input_tokens=tokens)).cost_usd

    rate = None if cost is None else round(cost / tokens * 1e6, 1)
    assert rate == dollars


async def test_half_a_price_is_no_price():
    model = connect(ModelSettings(model="openai/own", prices={"input": 1}))

    assert (await model.quote(ask())).cost_usd is None


def test_settings_as_people_paste_them():
    pasted = ModelSettings(model=" openai/x ", api_key=" abc\r\n", api_base="http://host:1/v1/ ")

    assert pasted == ModelSettings(model="openai/x", api_key="abc", api_base="http://host:1/v1")


@pytest.mark.parametrize(
    "wrong", [{"api_base": "localhost:11434"}, {"api_key": "top\nsecret"}, {"apikey": "secret"}]
)
def test_wrong_settings_are_named_without_their_values(wrong):
    with pytest.raises(ValidationError, match=next(iter(wrong))) as raised:
        ModelSettings(model="openai/x", **wrong)

    assert "secret" not in str(raised.value)


def test_everything_in_a_request_adds_to_its_estimate():
    bare = estimate_tokens(ask(user("")))

    assert estimate_tokens(ask(user("word" * 100))) - bare == 100
    assert estimate_tokens(ask(user("語" * 100))) - bare == 75
    assert estimate_tokens(ask(user("", media=(PHOTO,)))) - bare > 1000
    assert estimate_tokens(ask(user(""), tools=[weather], notes=("word" * 50,))) - bare > 70


async def test_a_scripted_model_gives_each_kind_of_reply_and_repeats_the_last():
    preview = Preview()
    model = ScriptedModel(
        "Two words", ValueError("boom"), lambda request: request.purpose, calls("look", name="x")
    )

    first = await model.complete(ask(), preview)
    with pytest.raises(ValueError, match="boom"):
        await model.complete(ask())
    third, fourth, fifth = [await model.complete(ask(purpose="eval")) for _ in range(3)]

    assert (preview.pieces, first.usage.tokens > 0) == (["Two ", "words"], True)
    assert (third.content, fifth.tool_calls[0].arguments) == ("eval", '{"name": "x"}')
    assert fourth.tool_calls[0].id != fifth.tool_calls[0].id
    assert len(model.requests) == 5
