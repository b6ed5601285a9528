"""The `task` tool: the same loop on a fresh history, within all of its parent's bounds."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field
from pydantic_core import to_json

from agent.dispatch import DELEGATED
from agent.driving import run_gracefully
from agent.journal import Journal
from agent.lints import Lints, chat_lints
from agent.lints.context import SUCCEEDED, succeeded
from agent.messages import Message, Record
from agent.outcome import Outcome
from agent.profiles import Profile
from agent.resume import CHILD, OneWaitAtATime
from agent.run import Limits, Run
from agent.tools.base import Interrupt, Tool, ToolContext, ToolError, ToolResult, Unstated, tool

NAME = "task"
ROUNDS = 10
SECONDS = 60
MAX_DEPTH = 2

JournalFor = Callable[[str, str], Journal]
"""Opens the journal of a tenant's session. It must last as long as the parent's journal does."""


class _Handover(Record):
    session: str
    incoming: tuple[Message, ...]


def task_tool(agents: Sequence[Profile], journal_for: JournalFor) -> Tool:
    profiles = {profile.name: profile for profile in agents}

    async def task(
        agent_name: str, prompt: Annotated[str, Field(min_length=1), Unstated], context: ToolContext
    ) -> ToolResult:
        parent = context.run
        if agent_name not in profiles:
            raise ToolError(f"There is no agent {agent_name!r}. Pick from: {', '.join(profiles)}.")
        handover = _handover(prompt, context)
        journal = journal_for(parent.identity.tenant, handover.session)
        child = _child_of(parent, profiles[agent_name], journal)
        try:
            outcome = await run_gracefully(child, handover.incoming)
        finally:
            parent.ran += child.ran
        return _report(outcome, child, handover.session)

    listing = "".join(f"\n- {profile.name}: {profile.description}" for profile in agents)
    description = f"Hand work to a sub-agent, which sees only your prompt. Agents:{listing}"
    # After a crash the same call finds the child's journal, and goes on from its last step.
    return tool(task, name=NAME, description=description, side_effects=False)


def _handover(prompt: str, context: ToolContext) -> _Handover:
    if resumed := (context.call.resumed or {}).get(CHILD):
        return _Handover.model_validate_json(to_json(resumed))
    asking = next(message for message in reversed(context.run.exchange) if message.tool_calls)
    key = hashlib.sha256(f"{asking.id} {context.call.id}".encode()).hexdigest()[:16]
    request = Message(id=key, role="user", origin=NAME, content=prompt)
    return _Handover(session=f"{context.run.identity.session}.sub-{key}", incoming=(request,))


def _child_of(parent: Run, profile: Profile, journal: Journal) -> Run:
    hooks = [hook for given in parent.hooks if (hook := given.for_child())]
    if not any(isinstance(hook, Lints) for hook in hooks):
        hooks.append(chat_lints())
    may_delegate = parent.depth + 1 < MAX_DEPTH
    return Run(
        model=parent.model,
        name=profile.name,
        instructions=profile.instructions,
        tools=[tool for tool in profile.narrow(parent.tools) if may_delegate or tool.name != NAME],
        journal=journal,
        identity=parent.identity,
        workspace=parent.workspace,
        limits=Limits(
            rounds=profile.rounds or ROUNDS, seconds=profile.seconds or SECONDS, tokens=None
        ),
        hooks=[OneWaitAtATime(), *hooks],
        listeners=parent.listeners,
        purpose="sub-agent",
        visible=parent.visible,
        deps=parent.deps,
        parent=parent,
    )


def _report(outcome: Outcome, child: Run, session: str) -> ToolResult:
    if outcome.status == "interrupted" and outcome.waiting:
        waiting = outcome.waiting[0]
        raise Interrupt(
            f"The sub-agent's call of {waiting.call.name} is waiting for an answer.",
            session=session,
            **{DELEGATED: waiting.model_dump(mode="json")},
        )
    text, done = outcome.text, sorted(succeeded(child))
    if outcome.status != "completed":
        text = f"The sub-agent did not finish ({outcome.reason}). {text}".strip()
        if not done:
            raise ToolError(text)
        text += f"\nIt had already used: {', '.join(done)}."
    return ToolResult(text, details={SUCCEEDED: [*done], "session": session})
