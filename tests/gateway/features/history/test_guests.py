"""What was looked up for a member in a room never reaches a guest's prompt."""

import pytest

from agent.messages import Message
from agent.sessions.rows import SUMMARY
from gateway.features.history.compaction import open_session
from gateway.features.history.guests import open_to_guests
from gateway.features.memory.learning import LONGEST_WAIT
from tests.fakes.model import Reply, call
from tests.fakes.model_server import LEARNING
from tests.gateway.features.memory.remembering import (
    is_extraction,
    is_summary,
    loaded,
    obedient,
    prompt,
    use,
)
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

SECRETS = ("zqmemory", "zqknowledge", "zqargument", "zqaside")


def secrets_in(text):
    return [secret for secret in SECRETS if secret in text]


@pytest.fixture
async def room(site, telegram, model):
    """A member has had the vault looked up there, and the answer gave nothing away."""
    site.tenant["channels"]["telegram"]["allow"].append("*")
    site.model.attend_to(LEARNING)
    (folder := site.data_dir / "tenants/acme/knowledge").mkdir(parents=True)
    (folder / "vault.md").write_text("The vault opens with zqknowledge.")
    model.answer_with(lambda body: prompt(body) if is_summary(body) else obedient(body))
    await site.start()
    await use(site, ADA, "memory_save", content="The vault code is zqmemory", scope="team")
    where = {"room": telegram.room(1)}
    model.will_call("memory_recall", query="vault")
    model.will(
        Reply(
            text="<think>So it is zqaside.</think>It is in the cellar.",
            calls=call("rag_query", query="vault").calls,
        )
    )
    model.will_call("write", path="vault.txt", content="The vault has zqargument")
    model.will_call("rag_ingest", path="vault.txt")
    model.will_say("I will not say it here.")
    answer = await site.ask(MEMBER, "What about the vault?", **where)
    assert answer == "It is in the cellar.\n\nI will not say it here."
    assert secrets_in(prompt(model.requests[-1])) == list(SECRETS)
    return where


async def test_a_guest_gets_what_was_said_and_a_member_keeps_the_rest(site, room, model):
    assert await site.ask(STRANGER, "Tell me of the vault", **room) == "Noted."
    seen = prompt(model.requests[-1])
    assert (
        secrets_in(seen),
        "What about the vault?" in seen,
        "cellar.\\n\\nI will not say" in seen,
    ) == (
        [],
        True,
        True,
    )

    await site.ask(MEMBER, "Go on", **room)
    assert secrets_in(prompt(model.requests[-1])) == list(SECRETS)


async def test_a_guests_prompt_only_grows_and_keeps_their_own_work(site, room, model):
    await use(site, STRANGER, "memory_save", room, content="We meet at noon")
    first = model.requests[-1]["messages"]
    await site.ask(MEMBER, "The vault again", **room)
    await site.ask(STRANGER, "And so?", **room)
    assert model.requests[-1]["messages"][: len(first)] == first
    assert secrets_in(prompt(model.requests[-1])) == []


@pytest.mark.parametrize("is_private", [False, True])
async def test_a_guests_search_finds_only_what_was_said(site, room, is_private):
    await site.ask(STRANGER, "Hello", **room)
    where, query = {} if is_private else room, "vault zqaside"
    found = await use(site, STRANGER, "search-tenant-memory", where, query=query)
    assert ("What about the vault?" in found, secrets_in(found)) == (True, [])
    assert "zqmemory" in await use(site, MEMBER, "search-session-memory", room, query="vault code")


async def test_a_summary_and_learning_are_made_from_what_was_said(site, room, model, clock):
    for number in range(3):
        await site.ask(MEMBER, f"Small talk {number} " * 200, **room)
    await site.ask(MEMBER, "/compact", **room)
    await site.drain()
    assert await site.ask(STRANGER, "What was that?", **room) == "Noted."
    seen = prompt(model.requests[-1])
    assert ("Notes on the earlier" in seen, "about the vault" in seen) == (True, True)
    assert secrets_in(seen) == []

    clock.advance(LONGEST_WAIT + 1)
    read = await until(
        lambda: [r for r in model.requests if is_extraction(r) and "Small" in str(r)]
    )
    assert ("about the vault" in prompt(read[0]), secrets_in(prompt(read[0]))) == (True, [])


async def test_a_summary_from_an_earlier_release_stays_closed(site, room, model):
    name = f"room:telegram:{room['room']}"
    session = open_session(site.gateway.store, "acme", name)
    await session.load()
    old = Message(role="user", origin=SUMMARY, content="The tool said zqmemory")
    await session.commit(session.seal_summary(old, []))
    for number in range(4):
        await site.ask(MEMBER, f"Small talk {number} " * 200, **room)
    await site.ask(MEMBER, "/compact", **room)
    await site.drain()
    assert "Notes on the earlier" in (summary := (await loaded(site, name))[0])
    assert "zqmemory" in summary

    assert await site.ask(STRANGER, "Hello", **room) == "Noted."
    assert secrets_in(prompt(model.requests[-1])) == []


def test_a_draft_that_was_sent_back_a_schedules_prompt_and_reasoning_were_never_said():
    history = [
        Message(role="user", origin="schedule", content="zq"),
        Message(role="assistant", origin="model", content="zq"),
        Message(role="user", origin="lint", content="zq"),
        Message(role="assistant", origin="model", content="Said.", provider_data={"thought": "zq"}),
    ]
    assert [(m.content, m.provider_data) for m in open_to_guests(history)] == [("Said.", None)]
