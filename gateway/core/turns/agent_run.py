"""Runs the agent loop for a turn."""

from collections.abc import Sequence
from dataclasses import replace

from agent.loop import run_loop
from agent.messages import Message
from agent.outcome import Outcome
from agent.run import Limits, Run
from agent.tools.masking import MaskSecrets
from channels.markup import visible
from gateway.core.people.library_words import with_notice_translated
from gateway.core.run_kinds import CHAT, RunKind
from gateway.core.turns.policy import allowed_tools, guarded_hooks
from gateway.core.turns.steps import Steps
from gateway.core.turns.system_prompt import system_prompt
from gateway.core.turns.turn import Turn

STOPPED = "(I was stopped before I finished this, and will not go on with it unless asked.)"


def new_run(turn: Turn, kind: RunKind = CHAT, *, model: str | None = None) -> Run:
    """The tenant's agent on the turn's history, for the caller to adjust before `converse`."""
    tenant, limits = turn.tenant, turn.tenant.limits
    return Run(
        model=turn.gateway.models.for_turn(turn, model or turn.model_name),
        # A heartbeat that holds grants takes no orders from the client.
        instructions=tenant.operators_instructions if turn.actor.grants else tenant.instructions,
        journal=turn.history,
        identity=turn.identity,
        workspace=turn.workspace,
        limits=Limits(rounds=limits.rounds, seconds=limits.time, tokens=limits.tokens),
        hooks=[MaskSecrets(turn.config.masker)],
        listeners=[Steps(turn.ending.steps).hear],
        purpose=kind.name,
        visible=visible,
        deps=turn,
    )


async def equip(turn: Turn, run: Run) -> None:
    """Let every feature add to the run, and then guard it.

    A tool that the caller gave it is how it answers, as with a heartbeat's report, and so stays.
    """
    features, own = turn.gateway.features, run.tools
    run.tools = []
    for feature in features:
        await feature.equip(turn, run)
    restrictions = [each for feature in features if (each := await feature.restrict(turn, run))]
    run.tools = [*allowed_tools(turn, run.tools, restrictions), *own]
    run.instructions = system_prompt(turn, run)
    run.hooks = guarded_hooks(turn, run, restrictions)


async def converse(turn: Turn, run: Run, incoming: Sequence[Message]) -> Outcome:
    """Let every feature equip the run, run it, and leave its last messages for the turn's end."""
    await equip(turn, run)
    turn.stop.cancels(run)
    outcome = await run_loop(run, incoming)
    outcome = replace(outcome, text=with_notice_translated(outcome.text, turn.audience.language))
    turn.ending.messages += outcome.unsaved
    if outcome.status == "cancelled":
        turn.ending.state = "cancelled"
        turn.ending.messages.append(Message(role="assistant", origin="gateway", content=STOPPED))
    elif outcome.reason == "max_budget_usd":
        turn.ending.state = "refused"
    for feature in turn.gateway.features:
        await feature.conclude(turn, outcome)
    return outcome
