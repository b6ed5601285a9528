"""Runs the agent loop for a turn."""

from collections.abc import Sequence

from agent.hooks import Hook
from agent.loop import run_loop
from agent.messages import Message, ToolCall
from agent.outcome import Outcome
from agent.run import Limits, Run
from agent.tools.masking import MaskSecrets
from channels.markup import visible
from gateway.core.turns.steps import Steps
from gateway.core.turns.turn import Turn
from gateway.store.change import Change

STOPPED = "(I was stopped before I finished this, and will not go on with it unless asked.)"


def new_run(turn: Turn, *, model: str | None = None, purpose: str = "chat") -> Run:
    """The tenant's agent on the turn's history, for the caller to adjust before `converse`."""
    limits = turn.tenant.limits
    return Run(
        model=turn.gateway.models.for_turn(turn, model or turn.model_name),
        instructions=turn.tenant.instructions,
        journal=turn.history,
        identity=turn.identity,
        workspace=turn.workspace,
        limits=Limits(rounds=limits.rounds, seconds=limits.time, tokens=limits.tokens),
        hooks=[MaskSecrets(turn.config.masker)],
        listeners=[Steps(turn.ending.steps).hear],
        purpose=purpose,
        visible=visible,
        deps=turn,
    )


async def equip(turn: Turn, run: Run) -> None:
    for feature in turn.gateway.features:
        await feature.equip(turn, run)
    run.hooks = [*run.hooks, _LeaseCheck(turn)]


async def converse(turn: Turn, run: Run, incoming: Sequence[Message]) -> Outcome:
    """Let every feature equip the run, run it, and leave its last messages for the turn's end."""
    await equip(turn, run)
    turn.stop.cancels(run)
    outcome = await run_loop(run, incoming)
    turn.ending.messages += outcome.unsaved
    if outcome.status == "cancelled":
        turn.ending.state = "cancelled"
        turn.ending.messages.append(Message(role="assistant", origin="gateway", content=STOPPED))
    elif outcome.reason == "max_budget_usd":
        turn.ending.state = "refused"
    for feature in turn.gateway.features:
        await feature.conclude(turn, outcome)
    return outcome


class _LeaseCheck(Hook):
    """A worker that stood still past its lease must not act when it wakes."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        await self._turn.gateway.store.commit_held(Change().holding(self._turn.claim.lease))
        return call
