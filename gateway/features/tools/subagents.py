"""The `task` tool in the daemon, where a sub-agent's history is a child of its session."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from agent.journal import MemoryJournal
from agent.messages import Message
from agent.profiles import Profile
from agent.sessions import Session
from agent.subagents import task_tool
from agent.tools.base import Tool, ToolContext, ToolResult
from gateway.core.turns.turn import Turn
from gateway.ids import SessionId
from gateway.store.child_ledgers import ChildLedger


def sub_agent_tool(agents: Sequence[Profile]) -> Tool:
    async def execute(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        this_turns = task_tool(agents, partial(_history, context.run.deps))
        return await this_turns.execute(arguments, context)

    offered = tuple(Profile(name=agent.name, description=agent.description) for agent in agents)
    return replace(_template(offered), execute=execute)


def sub_agents_of(session: str, messages: Iterable[Message]) -> set[str]:
    """The sessions of those that these messages started. Their own lie beside them."""
    named = (str((each.details or {}).get("session", "")) for each in messages)
    parent = SessionId(session).before_child("sub-")
    return {parent.child(name.rpartition(".")[2]) for name in named if ".sub-" in name}


@lru_cache(maxsize=256)
def _template(agents: tuple[Profile, ...]) -> Tool:
    return task_tool(agents, lambda tenant, name: MemoryJournal())


def _history(turn: Turn, tenant: str, name: str) -> Session:
    session = turn.session.child(name.rpartition(".")[2])
    ledger = ChildLedger(turn.gateway.store, tenant, session, turn.claim.lease)
    return Session(ledger, tenant=tenant, name=session)
