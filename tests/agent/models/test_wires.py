"""Which wire a model is called on, and what goes with every request."""

import json
from dataclasses import replace

import pytest
from pydantic import ValidationError

from agent.models import ModelSettings, connect, connect_embedder, connect_transcriber
from agent.models.base import ModelError
from tests.agent.models.asking import Preview, ask, assistant, result, user, weather
from tests.fakes.anthropic import BINDING_BETA, FakeAnthropic
from tests.fakes.gemini import FakeGemini
from tests.fakes.model import Failure, FakeModel, Reply
from tests.fakes.responses import FakeResponses

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
TOKEN = "gateway-" + "token-7731"


def wires_used(fake):
    return ["responses" if "input" in body else "chat" for body in fake.requests]


async def by_environment(monkeypatch, name, **variables):
    """Ask twice a model that has neither `api_base` nor `api_key`."""
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    model = connect(name)
    answers = [await model.complete(ask(tools=[weather])) for _ in range(2)]
    await model.close()
    return [answer.content for answer in answers]


async def test_openai_itself_is_called_by_responses_and_stores_nothing(monkeypatch):
    async with FakeResponses() as fake:
        variables = {"OPENAI_BASE_URL": fake.api_base, "OPENAI_API_KEY": fake.api_key}

        answers = await by_environment(monkeypatch, "openai/gpt-6.2-sol", **variables)

    assert (answers, wires_used(fake)) == (["echo: hello"] * 2, ["responses"] * 2)
    assert fake.requests[0]["store"] is False


async def test_a_server_from_the_environment_that_lacks_responses_gets_chat(fake, monkeypatch):
    variables = {"OPENAI_BASE_URL": fake.api_base, "OPENAI_API_KEY": fake.api_key}

    answers = await by_environment(monkeypatch, "openai/qwen3", **variables)

    assert (answers, wires_used(fake)) == (["echo: hello"] * 2, ["chat"] * 2)


@pytest.mark.parametrize("key", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
@pytest.mark.parametrize("base", ["ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"])
async def test_anthropics_variables_are_obeyed(monkeypatch, key, base):
    async with FakeAnthropic() as fake:
        variables = {base: fake.api_base, key: fake.api_key}

        answers = await by_environment(monkeypatch, fake.default_model, **variables)

    assert answers == ["echo: hello"] * 2


@pytest.mark.parametrize("ending", ["/", "/v1", "/v1/messages"])
async def test_another_anthropic_host_gets_the_key_both_ways_and_nothing_else(
    connected, monkeypatch, ending
):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Key: borrowed")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "borrowed")
    async with FakeAnthropic() as fake:
        await connected(fake, api_base=fake.api_base + ending).complete(ask())

    (sent,) = fake.headers
    assert (sent["x-api-key"], sent["authorization"]) == (fake.api_key, f"Bearer {fake.api_key}")
    assert "borrowed" not in str(dict(sent))


@streamed_or_not
async def test_a_refusal_that_names_responses_moves_the_model_there_for_good(connected, stream):
    async with FakeResponses() as fake:
        model = connected(fake, api=None)

        for _ in range(2):
            answer = await model.complete(ask(tools=[weather]), Preview() if stream else None)

    assert (answer.content, wires_used(fake)) == ("echo: hello", ["chat", "responses", "responses"])


@pytest.mark.parametrize(("provider", "api"), [(FakeResponses, "chat"), (FakeModel, None)])
async def test_where_responses_is_ruled_out_or_missing_the_refusal_is_the_error(
    connected, provider, api
):
    async with provider() as fake:
        model = connected(fake, "openai/gpt-6.2-sol", api=api)

        with pytest.raises(ModelError, match="Use /v1/responses"):
            await model.complete(ask(tools=[weather]))

        assert (await model.complete(ask())).content == "echo: hello"


@streamed_or_not
@pytest.mark.parametrize("provider", [FakeModel, FakeResponses, FakeAnthropic, FakeGemini])
@pytest.mark.parametrize("calls", [[], [("weather", {"city": "Oslo"})]], ids=["text", "call"])
async def test_a_cut_answer_is_length_on_every_wire(connected, provider, stream, calls):
    async with provider() as fake:
        fake.will(Reply("Half a", calls, cut=True), "Whole.")
        model = connected(fake)

        answers = [await model.complete(ask(), Preview() if stream else None) for _ in range(2)]

    assert [(a.content, a.finish_reason) for a in answers] == [
        ("Half a", "length"),
        ("Whole.", "stop"),
    ]


@pytest.mark.parametrize(("limit", "used"), [(50, 50), (5, 16)])
async def test_an_answer_that_used_every_token_was_cut_whatever_the_server_says(
    connected, limit, used
):
    async with FakeResponses() as fake:
        fake.will_say("Half a", usage=(100, used, 0))

        assert (await connected(fake).complete(ask(max_tokens=limit))).finish_reason == "length"


@streamed_or_not
@pytest.mark.parametrize("prices", [None, {"input": 2, "cached_input": 0.1, "output": 10}])
async def test_writing_to_gpts_cache_costs_a_quarter_more(connected, stream, prices):
    async with FakeResponses() as fake:
        fake.will_say("Hi.", usage=(1000, 50, 600), cache_writes=300)

        answer = await connected(fake, prices=prices).complete(ask(), Preview() if stream else None)

    assert answer.usage.cost_usd == pytest.approx((100 * 2 + 600 * 0.1 + 300 * 2.5 + 50 * 10) / 1e6)


def marked(body):
    """The texts that a cache ends with."""
    messages = body.get("input") or body["messages"]
    parts = [p for m in messages if isinstance(m.get("content"), list) for p in m["content"]]
    marks = {"cache_control", "prompt_cache_breakpoint"}
    return [
        p.get("text") or p["content"] for p in body.get("system", []) + parts if p.keys() & marks
    ]


CHAT = user("One"), assistant("Hm."), user("Two"), assistant("", "a"), result("a")
CACHES = {
    "a chat": (ask(*CHAT, tools=[weather]), ["Two", "Sunny."], None),
    "a summary": (ask(user("One"), purpose="compaction"), [], "explicit"),
    "a note": (ask(*CHAT[:3], notes=("Noon.",)), ["One", "Two"], None),
}


@pytest.mark.parametrize("call", CACHES)
async def test_only_what_will_be_read_again_is_written_to_a_cache(connected, call):
    request, at_claude, mode = CACHES[call]
    request = replace(request, instructions="Be brief.")
    async with FakeAnthropic() as claude, FakeResponses() as gpt:
        await connected(claude).complete(request)
        await connected(gpt).complete(request)

    assert marked(*claude.requests) == ["Be brief.", *at_claude]
    assert marked(*gpt.requests) == ["Be brief."]
    assert gpt.requests[0].get("prompt_cache_options", {}).get("mode") == mode


async def test_claude_behind_litellm_still_gets_cache_marks(connected):
    async with FakeAnthropic() as fake:
        model = connected(fake, "claude-sonnet-4-6")

        await model.complete(ask(*CHAT, tools=[weather], instructions="Be brief."))

    assert marked(*fake.requests) == ["Be brief.", "Two", "Sunny."]


@pytest.mark.parametrize(
    ("schema", "is_enforced"),
    [({"type": "integer", "minimum": 1}, True), ({"description": "Anything."}, False)],
)
async def test_anthropic_gets_a_schema_in_a_form_that_it_takes(connected, schema, is_enforced):
    async with FakeAnthropic() as fake:
        await connected(fake).complete(
            ask(json_schema={"type": "object", "properties": {"verdict": schema}})
        )

    (body,) = fake.requests
    assert "verdict" in json.dumps(body["output_config" if is_enforced else "messages"])


@pytest.mark.parametrize(
    ("provider", "name"), [(FakeResponses, "openai/local"), (FakeAnthropic, "anthropic/local")]
)
async def test_a_server_that_may_ignore_a_schema_has_it_in_the_prompt_too(
    connected, provider, name
):
    async with provider() as fake:
        await connected(fake, name).complete(
            ask(json_schema={"type": "object", "title": "Verdict"})
        )

    (body,) = fake.requests
    assert "Verdict" in json.dumps(body.get("input") or body["messages"])


@pytest.mark.parametrize(
    ("provider", "name"),
    [(FakeModel, None), (FakeModel, "hosted_vllm/x"), (FakeResponses, None), (FakeAnthropic, None)],
)
async def test_options_and_headers_go_with_each_request_and_secrets_stay_out_of_errors(
    connected, provider, name
):
    options = {"service_tier": "auto", "extra_body": {"top_k": 20}}
    headers = {"X-Gateway": f"Bearer {TOKEN}", "X-Team": "support"}
    async with provider() as fake:
        fake.validate = lambda body: None
        fake.will("Hello.", Failure(403, f"{TOKEN} is not for support"))
        model = connected(fake, name, options=options, headers=headers)

        await model.complete(ask())
        with pytest.raises(ModelError, match=r"\[secret\] is not for support"):
            await model.complete(ask())

    assert (fake.requests[0]["service_tier"], fake.requests[0]["top_k"]) == ("auto", 20)
    assert {key: fake.headers[0][key] for key in headers} == headers
    assert TOKEN not in repr(model.settings)


async def test_options_and_headers_join_our_own(connected):
    options = {"thinking": {"display": "summarized"}}
    async with FakeAnthropic() as fake:
        model = connected(fake, options=options, headers={"Anthropic-Beta": "fast-mode-2026-02-01"})

        await model.complete(ask())

    assert fake.requests[0]["thinking"].keys() == {"type", "display", "block_binding"}
    assert fake.headers[0].getall("anthropic-beta") == [f"fast-mode-2026-02-01,{BINDING_BETA}"]


async def test_a_header_may_stand_in_for_the_key(fake, connected):
    headers = {"Authorization": f"Bearer {fake.api_key}"}
    settings = {"api_key": None, "headers": headers}

    answer = await connected(fake, **settings).complete(ask())
    vectors = await connected(fake, using=connect_embedder, **settings).embed(["a"])
    text = await connected(fake, using=connect_transcriber, **settings).transcribe(
        b"a", "audio/ogg"
    )

    assert (answer.content, len(vectors), text) == ("echo: hello", 1, fake.transcript)


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"model": "gemini/x", "api": "responses"}, "openai/"),
        ({"reasoning": "hard"}, "'medium'"),
        ({"options": {"messages": []}}, "may not hold messages"),
        ({"options": {"thinking": True}}, "must be a table"),
        ({"headers": {"X-Key: secret": ""}}, "header's name"),
        ({"headers": {"X-Key": "top\nsecret"}}, "line break"),
    ],
)
def test_wrong_settings_say_what_is_wrong(wrong, said):
    with pytest.raises(ValidationError, match=said) as raised:
        ModelSettings(**{"model": "openai/x"} | wrong)

    assert "secret" not in str(raised.value)


def test_only_what_may_be_a_secret_is_masked():
    settings = ModelSettings(
        model="bedrock/x",
        headers={"X-Title": "Acme 24", "X-Team": "support", "X-Auth": "sesame", "X-Id": "a1b2c3"},
        options={"aws_region_name": "eu-west-1", "aws_secret_access_key": "hidden"},
    )

    assert sorted(settings.secrets()) == ["a1b2c3", "hidden", "sesame"]
