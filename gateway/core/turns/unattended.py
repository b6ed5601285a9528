"""Runs the agent where nobody is there to be told that it could not begin, or gave no answer."""

from agent.messages import Message
from agent.outcome import Outcome, Stop
from agent.run import Run
from channels.markup import visible
from gateway.core.turns.agent_run import converse
from gateway.core.turns.turn import Turn

_CUT_SHORT = ("max_time", "max_tokens", "max_budget_usd", "repeated_failure")


async def run_unattended(turn: Turn, run: Run, request: Message) -> Outcome:
    try:
        return await converse(turn, run, [request])
    except Stop as stop:  # A cap can be met while the run is being equipped.
        return run.outcome(stop)


def fault_of(turn: Turn, outcome: Outcome) -> str:
    """Why the run has no answer to send, or ""."""
    if outcome.error:
        return turn.config.masker.mask(f"model: {outcome.error}")[:1000]
    if outcome.reason in _CUT_SHORT or not visible(outcome.text).strip():
        return f"it gave no answer ({outcome.reason})"
    return ""
