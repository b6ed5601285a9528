"""Every kind of call, made as people cause it, with the settings that a new site has."""

import json

import pytest

from gateway.config.tools import DEFAULT_AGENT
from tests.fakes.model import call, last_user_text, text_of
from tests.fakes.model_server import CONSTRAINTS, LEARNING
from tests.fakes.platform import Upload
from tests.gateway.core.budget.spending import BUDGET_SPENT, heard_by, report
from tests.site import ADA
from tests.waiting import until

HOUR = 3600
VOICE = Upload("voice.ogg", "audio/ogg", b"OggS voice")
CALLS = {
    "Delegate.": call("task", agent_name=DEFAULT_AGENT, prompt="Look it up."),
    "Take your time.": call("task_start", prompt="Research it."),
}


def answer(body):
    last = body["messages"][-1]
    if "response_format" in body:
        return "{}"
    if not body.get("tools"):
        is_learning = "memories" in text_of(body["messages"][0])
        return json.dumps({"memories": ["Ada keeps bees."]}) if is_learning else "A summary."
    return CALLS.get(last_user_text(body), "Done.") if last["role"] == "user" else "Done."


@pytest.fixture(autouse=True)
def everything_on(site, model):
    site.model.attend_to(LEARNING, CONSTRAINTS)
    site.tables["models"] |= {
        "vectors": model.settings("openai/text-embedding-3-small"),
        "ears": model.settings("openai/whisper-1"),
    }
    site.tenant |= {"transcriber": "ears", "memory": {"embedder": "vectors"}}
    model.answer_with(answer)


async def say(site, text, **how):
    reply = await site.ask(ADA, text, **how)
    await site.drain()
    return reply


async def counted(site):
    return {row.purpose: row.person for row in await report(site, "purpose", "person")}


async def until_counted(site, purpose):
    async def is_counted():
        return purpose in await counted(site)

    await until(is_counted)


async def set_cap(site, tokens):
    site.tenant["budget"] = {"daily_tokens": tokens}
    await site.reload()


async def test_each_kind_of_call_is_counted_under_its_purpose_and_person(site, clock):
    clock.move_to("2027-03-10 08:00:00+00:00")
    await site.start()

    await say(site, "", file=VOICE)
    for text in (*CALLS, "I keep bees. " * 200, "/compact"):
        await say(site, text)
    clock.advance(4 * HOUR)
    await until_counted(site, "memory_extraction")
    await say(site, "What do I keep?")
    await until_counted(site, "embedding")

    hers = (
        "chat",
        "transcription",
        "constraints",
        "sub-agent",
        "task",
        "compaction",
        "memory_extraction",
    )
    await say(site, "What do I keep?")
    rows = {(row.purpose, row.person) for row in await report(site, "purpose", "person")}
    assert rows == {(purpose, "ada") for purpose in (*hers, "embedding")} | {("embedding", "")}


async def test_a_cap_stops_each_kind_of_call_and_what_waited_is_done_once_it_is_raised(
    site, model, clock, caplog
):
    clock.move_to("2027-03-10 08:00:00+00:00")
    await site.start()
    for text in ("Hello.", "I keep bees. " * 200):
        await say(site, text)
    await set_cap(site, 1)
    calls = len(model.requests), len(model.embedded)

    await say(site, "Are you there?")
    await say(site, "", file=VOICE)
    await say(site, "/compact")
    clock.advance(4 * HOUR)
    await until(lambda: "nothing learnt for now" in caplog.text)

    assert heard_by(site).count(BUDGET_SPENT) >= 3
    assert (len(model.requests), len(model.embedded), model.recordings) == (*calls, [])
    await set_cap(site, False)
    clock.advance(4 * HOUR)
    await until_counted(site, "memory_extraction")
    await say(site, "What do I keep?")
    prompt = json.dumps(model.requests[-1])
    assert "Ada keeps bees." in prompt
    assert "Are you there?" in prompt


async def test_a_task_that_meets_a_cap_says_so(site, model):
    site.tenant["budget"] = {"daily_tokens": 360}
    await site.start()

    await say(site, "Take your time.")

    await until(lambda: any("Research it." in t and BUDGET_SPENT in t for t in heard_by(site)))
    assert len(model.requests) == 3
