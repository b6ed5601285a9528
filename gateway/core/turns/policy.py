"""What guards a run. It comes after every feature has added to the run, in whatever order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from agent.hooks import Hook
from agent.lints import BUILT_IN, Lints, chat_lints
from agent.lints.hook import Extraction
from agent.messages import ToolCall
from agent.run import Run
from agent.sandbox import Grant
from agent.tools.base import Tool
from agent.tools.output import CapResults
from agent.tools.policy import ApprovalPolicy
from gateway.config.tenant import Tenant
from gateway.config.tools import lint_named
from gateway.core.feature import Restriction
from gateway.core.run_kinds import RunKind, kind_of
from gateway.core.turns.await_replicas import AwaitReplicas
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import narrowed
from gateway.records import Actor
from gateway.store.change import Change


def allowed_tools(
    turn: Turn, tools: Sequence[Tool], restrictions: Sequence[Restriction]
) -> list[Tool]:
    allowed = [tool for tool in tools if not turn.tenant.tools.is_off(tool.name)]
    for each in restrictions:
        if each.keeps:
            allowed = narrowed(turn, allowed, each.keeps, each.why)
    return allowed


def guarded_hooks(turn: Turn, run: Run, restrictions: Sequence[Restriction]) -> list[Hook]:
    tenant, is_guest = turn.tenant, turn.actor.role == "guest"
    return [
        *(hook for each in restrictions for hook in each.first),
        *run.hooks,
        CapResults(),
        *_lints(kind_of(run.purpose), tenant.constraints, tenant.lints),
        *(hook for each in restrictions for hook in each.last),
        # After every hook that may change a call, so that a person is asked about the one made.
        # It is given only the grants that are open to the actor, so it needs no role.
        ApprovalPolicy(
            ask=[*tenant.tools.ask, *tenant.actions_that_ask("owner")],
            auto=tenant.tools.auto,
            confirm=[*tenant.actions_that_ask(True), *(tenant.tools.guests if is_guest else ())],
            grants=grants_of(tenant, turn.actor),
            sandboxed=tenant.sandbox != "none",
        ),
        _LeaseCheck(turn),
        *([AwaitReplicas(turn)] if turn.gateway.store.replicas else ()),
    ]


def grants_of(tenant: Tenant, actor: Actor) -> dict[str, Grant]:
    """Grants are the operator's to give, so a role that the client gave opens none."""
    role = tenant.overlay.raised.get(actor.person, actor.role)
    if "guest" in (role, actor.role):
        return {}
    return {
        name: grant
        for name, grant in tenant.grants.items()
        if (grant.open_to(role) if actor.grants is None else name in actor.grants)
    }


@lru_cache(maxsize=256)
def _lints(
    kind: RunKind, constraints: Extraction | None, names: tuple[str, ...]
) -> Sequence[Lints]:
    if kind.lints == "none":
        return ()
    more = [lint_named(name) for name in names]
    if kind.lints == "task":
        return (Lints((*BUILT_IN, *more), extraction="off" if constraints == "off" else "always"),)
    deferring = ("task_start", "schedule")
    return (replace(chat_lints(*more), extraction=constraints or "off", deferring=deferring),)


class _LeaseCheck(Hook):
    """A worker that stood still past its lease must not act when it wakes."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        await self._turn.gateway.store.commit_held(Change().holding(self._turn.claim.lease))
        return call
