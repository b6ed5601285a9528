"""Providers' limits and waits, in the bodies that they come in."""

import json

import pytest
from aiohttp import web

from agent.models.base import ModelError
from tests.agent.models.asking import Preview, ask
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.gemini import FakeGemini
from tests.fakes.model import Failure, FakeModel
from tests.fakes.responses import FakeResponses

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

SPENT = "You have reached your specified API usage limits. You will regain access on 2027-02-01."
TOO_LARGE = (
    "Request too large for model `openai/gpt-oss-120b` on tokens per minute (TPM): Limit 8000, "
    "Requested 9100, please reduce your message size and try again. Need more tokens? Upgrade "
    "to Dev Tier today at https://console.groq.com/settings/billing"
)


async def failure_of(model, stream=False):
    with pytest.raises(ModelError) as raised:
        await model.complete(ask(retry=False), Preview() if stream else None)
    return raised.value


@pytest.mark.parametrize(
    ("provider", "name", "failure"),
    [
        (FakeAnthropic, None, Failure(400, SPENT)),
        (FakeAnthropic, None, Failure(400, SPENT.replace("API", "workspace API"))),
        (
            FakeAnthropic,
            None,
            Failure(429, "Come back later.", 9999, "enforced_spend_limit_reached"),
        ),
        (
            FakeAnthropic,
            None,
            Failure(429, "Come back later.", code="contract_spend_limit_reached"),
        ),
        (
            FakeAnthropic,
            "claude-sonnet-5-5",
            Failure(429, "No.", code="enforced_spend_limit_reached"),
        ),
        (FakeResponses, None, Failure(429, "Over the limit.", code="project_spend_limit_exceeded")),
        (FakeResponses, None, Failure(429, "Not active.", code="billing_not_active")),
        (FakeModel, "openrouter/x", Failure(403, "Key limit exceeded (monthly limit)")),
        (FakeModel, "xai/x", Failure(403, "Your team has reached its monthly spending limit.")),
        (FakeModel, "groq/x", Failure(400, "Blocked.", code="blocked_api_access")),
        (FakeGemini, None, Failure(429, "Your project has exceeded its monthly spending cap.")),
    ],
)
@streamed_or_not
async def test_a_spent_limit_is_billing_and_may_be_raised_at_any_moment(
    connected, provider, name, failure, stream
):
    async with provider() as fake:
        fake.validate = lambda body: None  # Each has options of its own.
        fake.will(failure)

        error = await failure_of(connected(fake, name), stream)

    assert (error.failure, error.retry_after) == ("billing", None)


async def test_a_refusal_that_quotes_a_person_is_not_billing(fake, model):
    fake.will_fail(422, "Invalid input: {'content': 'What is my spending limit?'}")

    assert (await failure_of(model)).failure == "rejected"


@streamed_or_not
@pytest.mark.parametrize("provider", [FakeGemini, FakeModel], ids=["its own", "compatible"])
async def test_gemini_states_its_wait_in_the_body(connected, provider, stream):
    said = "You exceeded your current quota, please check your plan and billing details."
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}
    body = {
        "error": {"code": 429, "message": said, "status": "RESOURCE_EXHAUSTED", "details": [wait]}
    }
    async with provider() as fake:
        fake.will(web.json_response([body] if provider is FakeModel else body, status=429))

        error = await failure_of(connected(fake), stream)

    assert (error.failure, error.retry_after) == ("rate_limit", 34)


@streamed_or_not
@pytest.mark.parametrize("name", ["groq/fake-model", "openai/fake-model"])
async def test_groqs_413_is_a_rate_limit_but_another_413_is_not(fake, connected, name, stream):
    fake.will(Failure(413, TOO_LARGE, 7, "rate_limit_exceeded"), Failure(413, "Too large."))
    model = connected(fake, name)

    limited, large = await failure_of(model, stream), await failure_of(model, stream)

    assert (limited.failure, limited.retry_after, large.failure) == ("rate_limit", 7, "too_long")
    assert (limited.allowance, model.context_window) == (8000, 8000)


@pytest.mark.parametrize(
    ("said", "headers", "seconds"),
    [
        ("Rate limit reached. Please try again in 1m23.5s. Need more?", {}, 83.5),
        ("Rate limit reached. Please try again in 250ms.", {}, 0.25),
        ("Over the limit of your tier. Please retry after 6 seconds.", {}, 6),
        ("Please try again in 2 minutes", {}, 120),
        ("Please try again in a while.", {}, None),
        ("Please try again in 9s.", {"retry-after-ms": "1500", "retry-after": "2"}, 1.5),
    ],
)
async def test_a_wait_is_read_wherever_it_is_stated(fake, model, said, headers, seconds):
    fake.will(web.json_response({"error": {"message": said}}, status=429, headers=headers))

    assert (await failure_of(model)).retry_after == seconds


def failed(code):
    error = {"code": code, "message": "No."}
    return {"type": "response.failed", "response": {"status": "failed", "error": error}}


@pytest.mark.parametrize(
    ("provider", "event", "meaning"),
    [
        (FakeAnthropic, {"type": "error", "error": {"type": "overloaded_error"}}, "unavailable"),
        (FakeAnthropic, {"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limit"),
        (FakeResponses, failed("server_error"), "unavailable"),
        (FakeResponses, failed("rate_limit_exceeded"), "rate_limit"),
        (FakeResponses, failed("context_length_exceeded"), "too_long"),
        (FakeResponses, failed("invalid_prompt"), "rejected"),
        (FakeResponses, {"type": "error", "code": "insufficient_quota"}, "billing"),
    ],
)
async def test_an_error_inside_a_stream_means_what_its_status_would(
    connected, provider, event, meaning
):
    async with provider() as fake:
        text = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
        fake.will(web.Response(text=text, content_type="text/event-stream"))

        assert (await failure_of(connected(fake), stream=True)).failure == meaning
