import asyncio
from itertools import pairwise

import pytest

from agent.loop import run_loop
from agent.messages import Message
from agent.models.base import ModelError
from agent.models.scripted import ScriptedModel, calls
from agent.models.tokens import estimate_tokens
from agent.run import Run
from agent.sessions import (
    Compactor,
    MemoryLedger,
    Session,
    Summary,
    SummaryFailed,
    erase,
    read_history,
)
from agent.sessions.modes import exchanges
from agent.tools.base import tool
from tests.agent.sessions.contract import chat, texts

LIMIT = 2_000
WORDS = "word " * 80


def model_that(answer="ok", summary="NOTES", window=10**9):
    def reply(request):
        if estimate_tokens(request) > window:
            return ModelError("too_long", "too long")
        given = summary if request.purpose == "compaction" else answer
        return given(request) if callable(given) else given

    return ScriptedModel(reply)


def asked(model, purpose):
    return [request for request in model.requests if request.purpose == purpose]


async def long_chat(turns=12, ledger=None):
    session = Session(ledger)
    for n in range(turns):
        await session.append(chat(f"q{n} {WORDS}", f"a{n} {WORDS}"))
    return session


async def turn(session, model, text, compactor=None, **options):
    run = Run(model=model, journal=session, hooks=[compactor or Compactor(LIMIT)], **options)
    outcome = await run_loop(run, chat(text) if isinstance(text, str) else text)
    await session.append(outcome.unsaved)
    return outcome


async def test_a_summary_replaces_the_old_and_the_originals_stay():
    session = await long_chat()
    originals = list(session.messages)
    model = model_that()

    outcome = await turn(session, model, "and now?")

    shown = asked(model, "chat")[0].messages
    assert shown[0].content.endswith("NOTES")
    assert list(shown[-3:-1]) == originals[-2:]
    assert estimate_tokens(shown) < LIMIT / 2
    assert await Session(session.ledger).load() == [*shown, outcome.unsaved[-1]]
    assert [entry.message for entry in (await read_history(session)).entries[:24]] == originals
    assert outcome.usage.input_tokens == sum(map(estimate_tokens, model.requests))


@pytest.mark.parametrize(
    "summary",
    [
        " ",
        ModelError("unavailable", "down"),
        Message(role="assistant", content="cut sh", finish_reason="length"),
    ],
)
async def test_a_failed_summary_loses_nothing_and_the_reply_still_goes(summary):
    session = await long_chat()
    originals = list(session.messages)
    model = model_that(summary=summary)

    with pytest.raises(SummaryFailed):
        await Compactor(LIMIT).compact(session, model)
    assert (await turn(session, model, "still there?")).text == "ok"

    assert (await Session(session.ledger).load())[:24] == originals
    assert LIMIT / 2 < estimate_tokens(asked(model, "chat")[0].messages) <= LIMIT


async def test_a_long_task_keeps_its_request_and_rules_verbatim_and_can_resume():
    rule = Message(role="user", kind="procedural", content="Never email Bob.")
    session = Session()
    await session.append([rule, Message(role="assistant", content="Understood.")])
    request = chat("Audit all twelve servers.")
    steps = iter([calls("look")] * 12)
    model = model_that(lambda _: next(steps, "done"))
    look = tool(lambda: WORDS * 4, name="look")
    compactor = Compactor(context_window=LIMIT)
    options = {"hooks": [compactor], "tools": [look], "instructions": "Be brief."}

    await run_loop(Run(model=model, journal=session, **options), request)
    resumed = await run_loop(Run(model=model, journal=Session(session.ledger), **options), request)

    assert len(asked(model, "compaction")) >= 2
    assert texts(resumed.unsaved) == ["done"]
    for sent in asked(model, "chat"):
        assert [m for m in sent.messages if m in (rule, *request)] == [rule, *request]
        assert sent.instructions == "Be brief."
        assert estimate_tokens(sent.messages) <= LIMIT
        assert all(len(g) == 1 + len(g[0].tool_calls) for g in exchanges(sent.messages))


async def test_one_huge_result_does_not_break_the_chat_for_good():
    session, steps = Session(), iter([calls("dump")])
    model = model_that(lambda _: next(steps, "ok"), window=LIMIT * 2)
    dump = tool(lambda: f"START {WORDS * 500} END", name="dump")

    assert (await turn(session, model, "dump it", tools=[dump])).text == "ok"
    result = asked(model, "chat")[-1].messages[-1].content
    assert (result[:5], result[-3:], "left out" in result) == ("START", "END", True)
    assert (await turn(session, model, "thanks")).text == "ok"


async def test_a_long_request_is_sent_whole_unless_the_provider_refuses_it():
    paste = WORDS * 50
    roomy, small = model_that(), model_that(window=1_500)

    await turn(Session(), roomy, paste)
    assert (await turn(Session(), small, paste)).text == "ok"

    assert texts(roomy.requests[0].messages) == [paste]
    assert "left out" in small.requests[-1].messages[0].content


async def test_too_long_from_the_provider_compacts_and_retries():
    session, model = await long_chat(), model_that(window=1_500)

    assert (await turn(session, model, "go on", Compactor())).text == "ok"
    assert session.messages[0].origin == "summary"


async def test_retries_are_bounded_and_other_failures_are_not_retried():
    for failure, attempts in [("too_long", 4), ("auth", 1)]:
        session, model = await long_chat(40), ScriptedModel(ModelError(failure, "no"))
        assert (await turn(session, model, "go on", Compactor())).status == "failed"
        assert len(asked(model, "chat")) == attempts
        assert len(session.messages) == 81


async def test_a_history_too_large_for_the_model_is_summarised_in_pieces():
    accepted = []
    model = model_that(summary=lambda r: accepted.append(r.messages[0].content) or "N", window=900)
    session = await long_chat(30)

    assert await Compactor().compact(session, model)

    read = "".join(text.split("Transcript:\n")[1] for text in accepted)
    assert all(f"q{n} " in read for n in range(22))
    assert all(text.startswith("Earlier notes:\nN") for text in accepted[1:])


async def test_background_compaction_delays_no_reply_and_keeps_the_prefix_stable():
    ledger, compactor = MemoryLedger(), Compactor(LIMIT)
    model, summariser = model_that(WORDS), model_that()
    pending, compactions = None, 0
    for n in range(40):
        session = Session(ledger)
        await turn(session, model, f"q{n} {WORDS}", compactor)
        if pending:
            compactions += await compactor.apply(session, Summary.model_validate_json(pending))
            pending = None
        elif compactor.needs_compaction(session):
            pending = (await compactor.summarise(session, summariser)).model_dump_json()

    assert len(model.requests) == 40
    sent = [request.messages for request in model.requests]
    assert 3 <= compactions == sum(new[: len(old)] != old for old, new in pairwise(sent)) <= 10
    assert all(new[-3] == old[-1] for old, new in pairwise(sent))


@pytest.mark.parametrize(
    "overtake",
    [
        Session.reset,
        lambda session: erase(session, ids=[session.messages[0].id]),
        lambda session: Compactor(LIMIT).compact(session, model_that(summary="OTHER")),
    ],
)
async def test_a_summary_that_was_overtaken_is_not_applied(overtake):
    session, compactor = await long_chat(), Compactor(LIMIT)
    summary = await compactor.summarise(session, model_that())
    await overtake(session)

    assert not await compactor.apply(session, summary)
    assert "NOTES" not in "".join(await session.ledger.read(0))


async def test_erasure_takes_the_summaries_built_on_a_message_and_no_later_ones():
    session = await long_chat()
    secret = session.messages[0]
    for summary in ("first", "second", "after reset"):
        if summary == "after reset":
            await session.reset()
        await long_chat(ledger=session.ledger)
        await session.refresh()
        await Compactor().compact(session, model_that(summary=summary))

    await erase(session, ids=[secret.id])

    summaries = [e for e in (await read_history(session)).entries if e.origin == "summary"]
    assert [entry.erased for entry in summaries] == [True, True, False]


async def test_a_stop_during_the_summary_write_leaves_the_session_writable():
    class SlowLedger(MemoryLedger):
        async def append(self, batch):
            await super().append(batch)
            if batch.window_start is not None:
                run.cancel()
                await asyncio.sleep(0.01)

    session = await long_chat(ledger=SlowLedger())
    run = Run(model=model_that(), journal=session, hooks=[Compactor(LIMIT)])
    outcome = await run_loop(run, chat("go"))
    await session.append(outcome.unsaved)

    assert (outcome.status, session.messages[-1].content) == ("cancelled", "go")


async def test_when_compaction_is_due():
    compactor, chatty = Compactor(), Session()
    await chatty.append(chat(*["ok"] * 300))

    assert (compactor.limit, Compactor(context_window=8_000).limit) == (24_000, 4_000)
    assert not await compactor.compact(Session(), model_that())
    assert not compactor.needs_compaction(await long_chat(70))
    assert compactor.needs_compaction(await long_chat(80))
    assert compactor.needs_compaction(chatty)
    await compactor.compact(chatty, model_that())
    assert not compactor.needs_compaction(chatty)


@pytest.mark.parametrize("window", [200_000, None])
@pytest.mark.parametrize("earlier_turns", [0, 150])
async def test_the_running_turn_may_use_the_whole_window(window, earlier_turns):
    files = {name: f"{name}-start {name * 47_000} {name}-end" for name in "abc"}
    steps = iter([calls("read", name=name) for name in files])
    model, session = model_that(lambda _: next(steps, "ok")), await long_chat(earlier_turns)
    read = tool(lambda name: files[name], name="read")

    await turn(session, model, "Compare them", Compactor(context_window=window), tools=[read])

    sent = asked(model, "chat")[-1].messages
    assert [message.content for message in sent if message.role == "tool"] == [*files.values()]
    assert estimate_tokens(sent[:-7]) <= 24_000


async def test_in_a_small_window_earlier_turns_make_way_for_the_running_one():
    steps = iter([calls("look"), calls("look")])
    model = model_that(lambda _: next(steps, "ok"), window=8_000)
    look = tool(lambda: WORDS * 20, name="look")

    await turn(
        await long_chat(), model, "Look twice", Compactor(context_window=8_000), tools=[look]
    )

    sent = asked(model, "chat")[-1].messages
    assert sent[0].origin == "summary"
    assert [message.content for message in sent if message.role == "tool"] == [WORDS * 20] * 2
