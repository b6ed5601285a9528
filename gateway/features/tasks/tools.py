"""The tools with which an agent starts, lists and cancels its conversation's background tasks."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated

from pydantic import Field

from agent.messages import Message, new_id
from agent.sessions.trimming import gist
from agent.tasks import TaskError
from agent.tools.base import Tool, ToolContext, ToolError, Unstated, tool
from gateway.config.tools import DEFAULT_AGENT
from gateway.core.turns.turn import Turn
from gateway.features.tasks.board import board_for
from gateway.records import Entry
from gateway.store.tasks import KIND, ChatTask, TaskRecords

_LONGEST_PROMPT = 20_000
_LABEL_CHARS = 80


@cache
def task_tools() -> Sequence[Tool]:
    return tool(task_start), tool(task_list, side_effects=False), tool(task_cancel)


def label(task: ChatTask) -> str:
    return gist(task.input, _LABEL_CHARS)


async def task_start(
    context: ToolContext,
    prompt: Annotated[str, Field(pattern=r"\S", max_length=_LONGEST_PROMPT), Unstated],
    agent_name: str = DEFAULT_AGENT,
) -> str:
    """Start long work in the background. It sees only the prompt, and reports to this chat."""
    run = context.run
    turn: Turn = run.deps
    tenant, entry = turn.tenant, turn.entry
    if agent_name not in (agents := tenant.profiles()):
        raise ToolError(f"There is no agent {agent_name!r}. Pick from: {', '.join(agents)}.")
    records = TaskRecords(turn.gateway.store, tenant.name, most_open=tenant.tasks.in_all)
    own = [t for t in await records.unfinished() if t.origin.actor.person == turn.actor.person]
    if len(own) >= tenant.tasks.per_person:
        raise ToolError(f"This user has {len(own)} unfinished tasks, the most allowed. Tell them.")
    # By name, so that it never has a tool that its creator lacked, nor one that starts another.
    names = tuple(t.name for t in agents[agent_name].narrow(run.tools) if t not in task_tools())
    # With none of its own, it has the whole system prompt, and so the person's profile.
    own_words = tenant.agents[agent_name].instructions if agent_name in tenant.agents else ""
    task_id = new_id()[:8]
    task = ChatTask(
        id=task_id,
        agent=agents[agent_name].model_copy(update={"tools": names, "instructions": own_words}),
        identity=run.identity,
        input=prompt,
        session=f"task-{task_id}",
        incoming=(Message(role="user", origin=KIND, content=prompt),),
        origin=Entry(
            kind=KIND,
            tenant=tenant.name,
            session=turn.session,
            actor=turn.actor,
            address=entry.address,
        ),
    )
    try:
        if not await records.put(task):
            raise ToolError("The task was not stored. Call again.")
    except TaskError as error:
        raise ToolError(f"{error} Tell the user.") from None
    return f"Started task {task_id}. Do not wait for it: its report will come by itself."


async def task_list(context: ToolContext) -> str:
    """List this chat's unfinished background tasks."""
    _, tasks = await _unfinished(context.run.deps)
    return "\n".join(f"{t.id} ({t.state}): {label(t)}" for t in tasks) or "There are none."


async def task_cancel(context: ToolContext, task_id: str) -> str:
    """Cancel a background task."""
    turn: Turn = context.run.deps
    records, tasks = await _unfinished(turn)
    if (task := next((task for task in tasks if task.id == task_id), None)) is None:
        raise ToolError(f"This chat has no unfinished task {task_id!r}. Call task_list.")
    if turn.actor.role != "owner" and task.origin.actor.person != turn.actor.person:
        raise ToolError("Someone else started that task, so this user cannot cancel it.")
    ended = await board_for(turn.gateway.store, records, task).cancel(task.id)
    words = f"Task {task.id} is {ended.state}."
    # Its report goes to where it was started.
    return turn.already_sent(words) if task.origin.address == turn.entry.address else words


async def _unfinished(turn: Turn) -> tuple[TaskRecords, list[ChatTask]]:
    records = TaskRecords(turn.gateway.store, turn.tenant.name)
    return records, [t for t in await records.unfinished() if t.origin.session == turn.session]
