import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from agent.journal import unanswered_calls
from agent.loop import run_loop
from agent.messages import Message, ToolCall, Usage
from agent.models.scripted import ScriptedModel, calls
from agent.run import Run
from agent.sessions import (
    Conflict,
    LedgerError,
    Session,
    SlidingWindow,
    TailEnds,
    TokenBudget,
    erase,
    read_history,
)
from agent.sessions.modes import exchanges
from agent.tools.base import tool
from tests.agent.sessions.contract import chat, exchange, texts


async def session_of(*batches, **options):
    session = Session(**options)
    for batch in batches:
        await session.append(batch)
    return session


@pytest.mark.parametrize(
    ("mode", "loaded"),
    [
        (None, "abcdef"),
        (SlidingWindow(2), "ef"),
        (SlidingWindow(0), "abcdef"),
        (TailEnds(2), "abef"),
        (TailEnds(3), "abcdef"),
        (TailEnds(-1), "abcdef"),
        (TokenBudget(13), "ef"),
        (TokenBudget(3, cost=lambda _: 1), "def"),
        (TokenBudget(0), ""),
    ],
)
async def test_a_mode_chooses_what_is_loaded_and_not_what_is_kept(mode, loaded):
    session = await session_of(chat(*"abcd"), chat(*"ef"), mode=mode)

    assert "".join(texts(await session.load())) == loaded
    assert len((await read_history(session)).entries) == 6


@given(st.lists(st.integers(0, 3)), st.integers(0, 30))
def test_no_mode_parts_a_call_from_its_result(shape, n):
    messages = [m for size in shape for m in (exchange(*"r" * size) if size else chat("q", "a"))]
    for mode in (SlidingWindow(n), TailEnds(n), TokenBudget(n * 5)):
        assert all(group in exchanges(messages) for group in exchanges(mode(messages)))


async def test_the_smallest_mode_still_shows_a_run_its_request_and_last_result():
    model = ScriptedModel(calls("look"), calls("look"), "done")
    look = tool(lambda: "seen", name="look")
    run = Run(model=model, tools=[look], journal=Session(mode=TokenBudget(0)))

    assert (await run_loop(run, chat("find it"))).text == "done"
    assert texts(model.requests[-1].messages) == ["find it", "", "seen"]


async def test_an_approved_call_stays_loaded_so_that_a_resumed_run_does_not_repeat_it():
    approved = Message(role="assistant", tool_calls=(ToolCall(id="1", name="pay", resumed={}),))
    paid = Message(role="tool", tool_call_id="1")
    session = await session_of([approved, paid], exchange("x"), mode=SlidingWindow(1))

    assert (await session.load())[:2] == [approved, paid]


async def test_a_message_keeps_its_time_and_survives_half_an_emoji():
    with time_machine.travel(1_000, tick=False):
        session = await session_of(chat("cut \ud83d"))

    [message] = await Session(session.ledger).load()
    assert (message.content, message.created_at) == ("cut ?", 1_000)


async def test_another_tenant_cannot_open_the_history():
    session = await session_of(chat("hello"), tenant="acme")
    with pytest.raises(LedgerError, match="does not belong to globex"):
        await Session(session.ledger, tenant="globex").load()


async def test_a_newer_format_is_refused():
    session = await session_of(chat("hello"))
    await session.ledger.rewrite({0: "3 something else"})
    with pytest.raises(LedgerError, match=r"format 3\. Upgrade"):
        await Session(session.ledger).load()


async def test_turns_cover_every_message_once_and_can_be_replayed():
    question = Message(role="user", origin="slack", content="q")
    step = exchange("one", "two")
    answer = Message(role="assistant", finish_reason="stop", usage=Usage(input_tokens=7))
    unanswered = chat("anyone?")
    session = await session_of([question, step[0]], step[1:], [answer], unanswered)
    await session.reset()
    await session.append(chat("again", "yes"))

    history = await read_history(session)

    assert [history.replay(n) for n in (1, 2, 3)] == [[question, *step], [answer], unanswered]
    assert [(t.flow, t.count, t.finish_reason, t.usage.tokens) for t in history.turns[:2]] == [
        ("slack", 4, "", 0),
        ("model", 1, "stop", 7),
    ]
    assert [(s.message_count, s.turn_count) for s in history.snapshots] == [
        (2, 1), (4, 1), (5, 2), (6, 3), (6, 3), (8, 4)
    ]  # fmt: skip
    assert [(e.origin, e.kind) for e in history.entries[1:3]] == [
        ("model", "episodic"),
        ("tool", "instrumental"),
    ]
    with pytest.raises(LookupError, match="no turn 5"):
        history.replay(5)


@pytest.mark.parametrize(
    "tamper",
    [
        lambda rows: {0: rows[0].replace("pay Ada", "pay Eve")},
        lambda rows: {0: rows[1], 1: rows[0]},
        lambda rows: dict(enumerate([*rows[3:], *rows[:3]])),
        lambda rows: {2: rows[2].replace("save", "reset")},
        lambda rows: {3: rows[3].replace('"user"', '"tool"')},
    ],
)
async def test_a_changed_or_moved_row_is_found(tamper):
    erased = chat("secret", "ok")
    session = await session_of(chat("pay Ada", "ok"), erased)
    await erase(session, ids=[erased[0].id])
    await read_history(session)

    await session.ledger.rewrite(tamper(await session.ledger.read(0)))

    with pytest.raises(LedgerError, match="snapshot"):
        await read_history(session)


async def test_a_tombstone_cannot_confirm_a_guess():
    message = chat("yes")
    first, second = await session_of(message), await session_of(message)
    await erase(first)
    await erase(second)

    assert await first.ledger.read(0, 1) != await second.ledger.read(0, 1)
    assert await first.load() == []


async def test_a_call_is_erased_with_its_results():
    step = exchange("private", "also private")
    session = await session_of(chat("q"), step, chat("q2", "a2"))

    assert await erase(session, ids=[step[1].id]) == 3
    assert texts(await session.load()) == ["q", "q2", "a2"]


async def test_a_result_that_outlives_its_call_is_not_loaded():
    call, result = exchange("late")
    session = await session_of([*chat("q"), call])
    await erase(session)
    await session.append([result])

    assert await session.load() == []
    assert unanswered_calls(await Session(session.ledger).load()) == []


async def test_retention_erases_only_what_is_older_and_then_nothing():
    old, new = (Message(role="user", content=f"at {t}", created_at=t) for t in (10, 20))
    session = await session_of([old, new])

    assert await erase(session, ids=[]) == 0
    assert await erase(session, before=20) == 1
    position = session.position
    assert await erase(session, before=20) == 0
    assert (await session.load(), session.position) == ([new], position)


async def test_a_writer_that_still_holds_erased_text_is_turned_away():
    holder = await session_of(chat("secret", "ok"))
    await erase(Session(holder.ledger))

    with pytest.raises(Conflict):
        await holder.append(chat("you said: secret"))
