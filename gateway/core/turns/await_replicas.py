"""A tool acts only once replicas know that it was called, or a failover could run it again."""

from agent.hooks import Hook
from agent.messages import ToolCall
from agent.run import Run
from agent.sessions.session import Session
from gateway.core.turns.turn import Turn
from gateway.store.change import Change
from gateway.store.ledger import RedisLedger


class AwaitReplicas(Hook):
    """The last hook. A stop, the run's time limit or the loss of its lease ends the wait."""

    def __init__(self, turn: Turn) -> None:
        self._store, self._lease = turn.gateway.store, turn.claim.lease

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        if any(tool.name == call.name and tool.side_effects for tool in run.tools):
            await run.save()
            held = _as_saved(Change().holding(self._lease), run)
            await self._store.await_replicas(held, insists=True)
        return call


def _as_saved(change: Change, run: Run | None) -> Change:
    """A new primary may have the lease, yet lack the last steps of the run or of its parents."""
    while run:
        if isinstance(run.journal, Session) and isinstance(run.journal.ledger, RedisLedger):
            run.journal.ledger.require_rows(change, run.journal.position)
        run = run.parent
    return change
