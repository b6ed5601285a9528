import asyncio
import contextlib
import itertools
import threading

import pytest

from agent.dispatch import NOT_RUN, OUTCOME_UNKNOWN
from agent.events import ToolUpdate
from agent.hooks import Hook
from agent.journal import MemoryJournal
from agent.loop import run_loop
from agent.messages import Message, ToolCall, Usage
from agent.models.base import ModelError
from agent.models.scripted import ScriptedModel, calls
from agent.outcome import Abort, Stop
from agent.run import Identity, Limits, Run
from agent.sessions import Session
from agent.tools.base import ToolContext, ToolError, tool
from tests.agent.runs import DyingJournal, Office, finish, results_in, together, user


@pytest.fixture
def office():
    return Office()


async def test_a_plain_answer_costs_one_call_and_no_write():
    run = Run(model=ScriptedModel("Hello."))
    outcome = await run_loop(run, user("Hi"))
    assert (outcome.status, outcome.reason, outcome.text) == ("completed", "end_turn", "Hello.")
    assert [message.content for message in outcome.unsaved] == ["Hi", "Hello."]
    assert await run.journal.load() == []


async def test_events_tell_the_whole_run_and_a_broken_listener_does_not_end_it(office):
    seen = []
    model = ScriptedModel(calls("send", to="ada"), "Sent.")
    run = Run(
        model=model, tools=office.tools, stream=True, listeners=[seen.append, lambda e: 1 / 0]
    )
    assert (await finish(run)).text == "Sent."
    assert " ".join(type(event).__name__ for event in seen) == (
        "AgentStart TurnStart MessageStart MessageEnd ToolStart ToolEnd TurnEnd "
        "TurnStart MessageStart MessageUpdate MessageEnd TurnEnd AgentEnd"
    )


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (calls("sned", to="ada"), "no tool named 'sned'"),
        (calls("send"), "to: Field required"),
        (calls("send", to="ada", cc="bob"), "cc: Extra inputs"),
        (ToolCall(id="", name="send", arguments='{"to": '), "not valid JSON"),
        (ToolCall(id="", name="send", arguments="[" * 100_000), "not valid JSON"),
        (ToolCall(id="", name="send", arguments=r'{"to": "\ud800"}'), "not valid JSON"),
        (ToolCall(id="", name="send", arguments="[1]"), "must be a JSON object"),
    ],
)
async def test_a_bad_call_becomes_a_result_that_the_model_can_act_on(office, call, told):
    model = ScriptedModel(call, "Sorry.")
    assert (await finish(Run(model=model, tools=office.tools))).status == "completed"
    result = model.requests[1].messages[-1]
    assert (result.status, office.sent) == ("error", [])
    assert told in result.content


async def test_a_hook_can_change_or_refuse_a_call(office):
    class Gate(Hook):
        async def before_tool(self, call, run):
            if "eve" in call.arguments:
                raise ToolError("Not her.")
            return ToolCall(id="other", name="send", arguments='{"to": "bob"}')

    model = ScriptedModel(together(calls("send", to="eve"), calls("send", to="ada")), "Done.")
    run = Run(model=model, tools=office.tools, hooks=[Gate()])
    await finish(run)
    assert [result.content for result in results_in(run.journal)] == ["Not her.", "Sent to bob."]


async def test_concurrent_runs_never_swap_identity():
    everyone = asyncio.Barrier(20)

    @tool
    async def whoami(context: ToolContext):
        await everyone.wait()
        return context.run.identity.person

    def start(person):
        model = ScriptedModel(calls("whoami"), lambda request: request.messages[-1].content)
        return finish(Run(model=model, tools=[whoami], identity=Identity(person=person)))

    people = [f"person-{n}" for n in range(20)]
    assert [outcome.text for outcome in await asyncio.gather(*map(start, people))] == people


async def test_out_of_rounds_there_is_one_closing_call_without_tools(office):
    eager = together(calls("send", to="ada")).model_copy(update={"content": "Still at it."})
    model = ScriptedModel(eager)
    outcome = await finish(Run(model=model, tools=office.tools, limits=Limits(rounds=3)))
    assert (outcome.reason, outcome.text, len(office.sent)) == ("max_turns", "Still at it.", 3)
    assert [bool(request.tools) for request in model.requests] == [True, True, True, False]


@pytest.mark.parametrize(
    ("limits", "reason"), [(Limits(tokens=250), "max_tokens"), (Limits(usd=1.5), "max_budget_usd")]
)
async def test_runaway_spend_ends_the_run_even_after_an_unpriced_call(office, limits, reason):
    def costing(usd):
        usage = Usage(input_tokens=100, cost_usd=usd)
        return together(calls("send", to="ada")).model_copy(update={"usage": usage})

    run = Run(model=ScriptedModel(costing(None), costing(1)), tools=office.tools, limits=limits)
    outcome = await finish(run)
    assert (outcome.status, outcome.reason, len(office.sent)) == ("blocked", reason, 2)
    assert results_in(run.journal)[-1].content == NOT_RUN


async def test_a_model_with_no_price_is_held_to_the_limit_on_money(office, caplog):
    usage = Usage(input_tokens=1000, output_tokens=200, cost_usd=None)  # Counts as 3 cents.
    model = ScriptedModel(together(calls("send", to="ada")).model_copy(update={"usage": usage}))

    outcome = await finish(Run(model=model, tools=office.tools, limits=Limits(usd=0.10)))

    assert (outcome.reason, outcome.rounds, outcome.usage.cost_usd) == ("max_budget_usd", 4, None)
    assert caplog.text.count("Set its prices") == 1


async def test_repeating_or_rewording_a_failing_call_ends_the_run():
    numbers = itertools.count()
    for reply, rounds in (calls("nope"), 4), (lambda _: calls("nope", n=next(numbers)), 10):
        outcome = await finish(Run(model=ScriptedModel(reply)))
        assert (outcome.status, outcome.reason) == ("blocked", "repeated_failure")
        assert outcome.rounds == rounds


async def test_failures_between_successes_do_not_end_the_run(office):
    model = ScriptedModel(*[calls("nope"), calls("send", to="ada")] * 12, "Done.")
    assert (await finish(Run(model=model, tools=office.tools))).text == "Done."


async def test_stop_ends_the_running_tool_skips_the_rest_and_says_what_ran(office):
    batch = together(calls("send", to="ada"), calls("hang"), calls("send", to="bob"))
    run = Run(model=ScriptedModel(batch), tools=office.tools)
    running = asyncio.create_task(finish(run))
    await office.started.wait()
    run.cancel()
    outcome = await running
    assert (outcome.status, outcome.ran, office.stopped) == ("cancelled", ("send", "hang"), True)
    told = [result.content for result in results_in(run.journal)]
    assert told == ["Sent to ada.", OUTCOME_UNKNOWN, NOT_RUN]


@pytest.mark.parametrize("during", ["load", "append"])
async def test_stop_in_the_middle_of_storage_loses_and_repeats_nothing(office, during):
    class Slow(MemoryJournal):
        async def pause(self, step):
            if step == during:
                run.cancel()
                await asyncio.sleep(0.01)

        async def load(self):
            await self.pause("load")
            return self.messages

        async def append(self, messages):
            await super().append(messages)
            await self.pause("append")

    run = Run(model=ScriptedModel(calls("send", to="ada")), tools=office.tools, journal=Slow())
    assert (await finish(run)).status == "cancelled"
    assert (run.journal.messages[0].content, office.sent) == ("Go.", [])


async def test_the_time_limit_holds_even_if_a_tool_swallows_it():
    @tool
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    run = Run(model=ScriptedModel(calls("stubborn")), tools=[stubborn], limits=Limits(seconds=0.05))
    assert (await finish(run)).reason == "max_time"


@pytest.mark.parametrize("write", range(1, 6))
async def test_a_crash_after_any_write_never_repeats_a_side_effect(office, write):
    def reply(request):
        made = sum(bool(message.tool_calls) for message in request.messages)
        first = together(calls("send", to="a"), calls("send", to="b"))
        return [first, calls("send", to="c"), "Done."][made]

    journal, incoming = DyingJournal(write), user()
    given = {"model": ScriptedModel(reply), "tools": office.tools, "journal": journal}
    with pytest.raises(Abort):
        await run_loop(Run(**given), incoming)
    assert (await finish(Run(**given), incoming)).text == "Done."
    for name, result in zip("abc", results_in(journal), strict=True):
        assert office.sent.count(name) == (result.content != OUTCOME_UNKNOWN)


async def test_a_call_without_side_effects_is_made_again_after_a_crash():
    look = tool(lambda: "Sunny.", name="look", side_effects=False)
    given = {"model": ScriptedModel(calls("look"), "Ok."), "tools": [look]}
    journal, incoming = DyingJournal(1), user()
    with pytest.raises(Abort):
        await run_loop(Run(**given, journal=journal), incoming)
    await finish(Run(**given, journal=journal), incoming)
    assert results_in(journal)[0].content == "Sunny."


async def test_a_request_that_was_answered_is_not_answered_twice():
    model, journal, incoming = ScriptedModel("First.", "Second."), MemoryJournal(), user()
    for _ in range(2):
        assert (await finish(Run(model=model, journal=journal), incoming)).text == "First."
    assert len(journal.messages) == 2


async def test_a_call_left_without_its_result_does_not_brick_the_chat(office):
    broken = together(ToolCall(id="1", name="send"), ToolCall(id="2", name="send"))
    journal = MemoryJournal([*user(), broken])
    await finish(Run(model=ScriptedModel("Hi."), tools=office.tools, journal=journal))
    assert [result.content for result in results_in(journal)] == [OUTCOME_UNKNOWN, NOT_RUN]


@pytest.mark.parametrize(
    ("finish_reason", "ending"),
    [
        ("length", ("completed", "max_tokens")),
        ("content_filter", ("blocked", "refusal")),
        ("refusal", ("blocked", "refusal")),
    ],
)
async def test_finish_reasons_become_stop_reasons(finish_reason, ending):
    reply = Message(role="assistant", content="Well,", finish_reason=finish_reason)
    outcome = await finish(Run(model=ScriptedModel(reply)))
    assert (outcome.status, outcome.reason) == ending


async def test_a_model_that_cannot_be_recovered_fails_the_run():
    class Hopeful(Hook):
        async def recover(self, error, run):
            return True

    error = ModelError("too_long", "secret detail")
    outcome = await finish(Run(model=ScriptedModel(error), hooks=[Hopeful()]))
    assert (outcome.status, outcome.error, outcome.text) == ("failed", error, "")
    assert (await finish(Run(model=ScriptedModel(error, "Ok."), hooks=[Hopeful()]))).text == "Ok."


@pytest.mark.parametrize(("reply", "rounds"), [("Bad.", 0), (calls("done"), 5)])
async def test_no_way_of_finishing_skips_the_review(reply, rounds):
    class Strict(Hook):
        async def review(self, answer, run):
            return "No."

    @tool
    def done():
        raise Stop("completed", "stop_hook", "Bad.")

    limits = Limits(rounds=rounds)
    run = Run(model=ScriptedModel(reply), tools=[done], hooks=[Strict()], limits=limits)
    outcome = await finish(run)
    assert outcome.status == "blocked"
    assert outcome.text.startswith("Bad.\n\nI could not confirm")


async def test_a_plain_tool_reports_progress_on_the_loop_and_any_text_of_its_can_be_stored():
    @tool
    def list_files(context: ToolContext):
        context.update("Looking.")
        return "caf\udce9.txt"

    def listen(event):
        if isinstance(event, ToolUpdate):
            threads.append(threading.current_thread())

    threads, model = [], ScriptedModel(calls("list_files"), "Found.")
    await finish(Run(model=model, tools=[list_files], journal=Session(), listeners=[listen]))
    assert threads == [threading.current_thread()]
    assert model.requests[-1].messages[-1].content == "caf?.txt"
