"""A provider whose rate limit is smaller than the model's window."""

import json

import pytest

from tests.fakes.model import Failure
from tests.site import ADA

LIMIT = 8000
PAGE = "A paragraph of the report, which goes on for some time. " * 70


def limited(body):
    """As Groq answers a request that no minute could hold."""
    if (size := len(json.dumps(body)) // 4) <= LIMIT:
        return "Fine."
    said = (
        "Request too large for model `llama` on tokens per minute (TPM): "
        f"Limit {LIMIT}, Requested {size}, please reduce your message size and try again."
    )
    return Failure(413, said, 30, "rate_limit_exceeded")


@pytest.fixture(autouse=True)
def limited_model(model):
    model.answer_with(limited)


async def test_a_chat_that_outgrows_the_allowance_is_answered_and_refused_once(site, model):
    await site.start()

    for page in range(12):
        assert await site.ask(ADA, f"Page {page}. {PAGE}") == "Fine."
        await site.drain()

    assert sum(limited(body) != "Fine." for body in model.requests) == 1


async def test_the_wait_stated_for_a_large_request_does_not_hold_back_the_next(site, model):
    await site.start()
    model.will(Failure(413, limited({"": PAGE * 10}).message, 30))
    await site.ask(ADA, "Hello", fails=True)

    assert await site.ask(ADA, "Hello again") == "Fine."


async def test_one_message_larger_than_the_allowance_does_not_stop_the_chat(site, model):
    await site.start()

    assert [await site.ask(ADA, text) for text in (PAGE * 10, "Hello")] == ["Fine.", "Fine."]
