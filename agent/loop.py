"""The agent loop: ask the model, run its tool calls, and repeat until it answers."""

from collections.abc import Sequence
from dataclasses import replace

from agent import events
from agent.answers import answer_of
from agent.dispatch import run_open_calls
from agent.ending import checked, conclude
from agent.messages import Message
from agent.models.base import ModelError, Request
from agent.notes import Note, stored_note, untold
from agent.outcome import Outcome, Stop
from agent.recovery import Arrival, take_in
from agent.run import Run
from agent.written_calls import with_written_calls

OUT_OF_ROUNDS = "Call no more tools for this request. Say what you did and what is left to do."
MAX_RECOVERIES = 3


async def run_loop(run: Run, incoming: Sequence[Message]) -> Outcome:
    """Run until the agent answers or stops. The caller commits `Outcome.unsaved`.

    Given the same `incoming` after a crash, it goes on from the last saved step.
    """
    run.emit(events.AgentStart, model=run.model.name, tools=tuple(t.name for t in run.tools))
    arrival, error = await take_in(incoming, run), None
    try:
        async with run.stoppable():
            try:
                stop = await _rounds(run, arrival)
            except Stop as raised:
                stop = await checked(raised, run)
    except Stop as raised:
        stop = raised
    except ModelError as raised:
        stop, error = Stop("failed", "error_during_execution"), raised
    arrival.close(run)
    outcome = run.outcome(stop, error)
    run.emit(events.AgentEnd, outcome=outcome)
    await run.backlog.done()
    return outcome


async def _rounds(run: Run, arrival: Arrival) -> Stop:
    if arrival.stored_answer and (stop := await conclude(arrival.stored_answer, run)):
        return stop
    await arrival.admit(run)
    while not run.waiting:
        run.check_limits()
        run.closing = run.rounds >= run.limits.rounds
        run.rounds += 1
        run.emit(events.TurnStart, round=run.rounds)
        for hook in () if run.parent else run.hooks:
            run.unsaved += await hook.new_messages(run)
        answer = await _call_model(run)
        run.unsaved.append(answer)
        await run_open_calls(run)
        run.emit(events.TurnEnd, round=run.rounds)
        if not answer.tool_calls and (stop := await conclude(answer, run)):
            return stop
    return Stop("interrupted", "interrupt", answer_of(run))


async def _call_model(run: Run, recoveries: int = 0) -> Message:
    def on_text(text: str, index: int) -> None:
        run.emit(events.MessageUpdate, text=text, index=index)

    request = Request(
        instructions=run.instructions,
        messages=await run.messages(),
        # Some servers ignore `tool_choice`, so the closing call has no tools at all.
        tools=() if run.closing else run.tools,
        notes=(Note({f"closing {run.exchange[-1].id}": OUT_OF_ROUNDS}),) if run.closing else (),
        purpose=run.purpose,
    )
    for hook in run.hooks:
        request = await hook.before_model(request, run)
    run.check_limits()
    request = await _with_new_notes(request, run)
    run.emit(events.MessageStart)
    await run.backlog.done()
    try:
        answer = await run.model.complete(request, on_text if run.stream else None)
    except ModelError as error:
        if recoveries < MAX_RECOVERIES and any([await h.recover(error, run) for h in run.hooks]):
            return await _call_model(run, recoveries + 1)
        raise
    run.spend(answer.usage)
    if not run.closing:
        answer = with_written_calls(answer, [tool.name for tool in request.tools], request.messages)
    for hook in run.hooks:
        answer = await hook.after_model(answer, run)
    if run.closing:
        answer = answer.model_copy(update={"tool_calls": ()})
    run.emit(events.MessageEnd, message=answer)
    return answer


async def _with_new_notes(request: Request, run: Run) -> Request:
    """Keep only what the model has not been told, and store that in the history."""
    texts = []
    for note in untold(request.notes, request.messages):
        text: str = note
        for hook in run.hooks:
            text = await hook.before_note(text, run)
        run.unsaved.append(stored_note(text, note.parts))
        texts.append(text)
    return replace(request, notes=tuple(texts))
