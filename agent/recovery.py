"""How a run picks up a history that a crash, an interrupt or an earlier request left."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.dispatch import close_calls, run_open_calls, waiting_for
from agent.journal import last_round, results, unanswered_calls
from agent.messages import Message
from agent.run import Run
from agent.sessions.modes import is_from_a_person


@dataclass
class Arrival:
    fresh: list[Message] = field(default_factory=list)
    """The incoming messages that have not joined the history yet."""
    stored_answer: Message | None = None
    """Set when an earlier attempt got as far as storing its answer."""

    async def admit(self, run: Run) -> None:
        """Add each message in turn. A resumed call is made before anything may follow it."""
        while self.fresh:
            if self.fresh[0].role != "tool" and unanswered_calls(run.unsaved):
                await run_open_calls(run)
            run.unsaved.append(self.fresh.pop(0))
        await run_open_calls(run)

    def close(self, run: Run) -> None:
        """However early the run ended, keep every message and give every call a result."""
        for message in self.fresh:
            if message.role != "tool":
                run.unsaved += close_calls(unanswered_calls(run.exchange), run.running)
            run.unsaved.append(message)
        run.unsaved += close_calls(unanswered_calls(run.exchange), run.running)


async def take_in(incoming: Sequence[Message], run: Run) -> Arrival:
    """Sort out what of `incoming` is new, and settle the calls that a crash left open."""
    history = await run.journal.load()
    ids = {message.id for message in incoming}
    stored = {message.id: at for at, message in enumerate(history) if message.id in ids}
    fresh = [message for message in incoming if message.id not in stored]
    # A second decision on one call brings a result whose call already has one.
    asked = {call.id for message in fresh for call in message.tool_calls}
    fresh = [m for m in fresh if m.role != "tool" or m.tool_call_id in asked]
    start = min(stored.values(), default=len(history))
    if not any(map(is_from_a_person, incoming)):
        start = _last_request(history, start)

    # Calls run one at a time, so only the first without a result may have begun.
    open_calls = unanswered_calls(history)
    begun = next(iter(open_calls), None)
    run.saved = list(history[start:])
    if fresh or not history:
        run.unsaved += close_calls(open_calls, begun)
        return Arrival(fresh)

    tail = last_round(history)
    run.waiting += [waiting_for(*pair) for pair in results(tail) if pair[1].status == "waiting"]
    safe = (tool.name for tool in run.tools if tool.repeatable or not tool.side_effects)
    if begun and begun.name not in safe:
        run.unsaved += close_calls([begun], begun)
    last = history[-1]
    answered = last.role == "assistant" and not last.tool_calls and last.id not in ids
    return Arrival(stored_answer=last if answered else None)


def _last_request(history: Sequence[Message], before: int) -> int:
    return next((at for at in reversed(range(before)) if is_from_a_person(history[at])), 0)
