"""Running the loop for a caller that has nothing to commit together with its last entries."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from agent.loop import run_loop
from agent.messages import Message
from agent.outcome import Outcome
from agent.run import Run
from agent.shares import Party, charged_to, current_party


async def run_and_commit(run: Run, incoming: Sequence[Message]) -> Outcome:
    who, outer = run.identity, current_party()
    with charged_to(outer if outer.tenant else Party(who.tenant, who.person or who.session)):
        outcome = await run_loop(run, incoming)
    await run.save()
    return replace(outcome, unsaved=())


async def run_gracefully(run: Run, incoming: Sequence[Message]) -> Outcome:
    """Like `run_and_commit`, but a cancelled caller waits for the run to stop and be saved."""
    working = asyncio.create_task(run_and_commit(run, incoming))
    try:
        return await asyncio.shield(working)
    except asyncio.CancelledError:
        run.cancel()
        await working
        raise
