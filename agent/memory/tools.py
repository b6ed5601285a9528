"""The four memory tools."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from agent.memory.records import FEW, Content, Memory, ScopeKind, are_few, visible_scopes
from agent.memory.service import MemoryService, Refused
from agent.memory.stores.base import Unsupported
from agent.run import Identity, Run
from agent.tools.base import Tool, ToolContext, ToolError, Unstated, tool

MATCHES = 10

ALL = "That is all that is remembered here."
MORE_MATCH = "More memories match than these. Search with narrower words."
MORE_EXIST = "There may be other memories. Search with other words."
NO_MATCH = "No memory matches."


def memory_tools(
    memory: MemoryService, has_outside: Callable[[Run], Awaitable[bool]] | None = None
) -> list[Tool]:
    """`has_outside` tells whether what a run saves is to be marked as `Memory.outside`."""

    async def is_outside(run: Run) -> bool:
        return has_outside is not None and await has_outside(run)

    @tool
    async def memory_save(
        context: ToolContext, content: Annotated[Content, Unstated], scope: ScopeKind | None = None
    ) -> str:
        """Remember a fact for later chats. Set scope="team" only if asked to share it with all."""
        who, outside = context.run.identity, await is_outside(context.run)
        with _explained():
            saved = await memory.save(who, content, scope, importance=0.7, outside=outside)
        return f"Saved to {saved.scope.kind} memory as {saved.id}."

    @tool(side_effects=False)
    async def memory_recall(context: ToolContext, query: str) -> str:
        """Search or list long-term memory."""
        with _explained():
            return await _look_up(memory, context.run.identity, query)

    @tool
    async def memory_update(
        context: ToolContext,
        id: str,  # noqa: A002
        content: Annotated[Content, Unstated],
        scope: ScopeKind | None = None,
    ) -> str:
        """Replace a memory's text. A team memory needs scope="team"."""
        outside = await is_outside(context.run)
        with _explained():
            await memory.update(context.run.identity, id, content, scope, outside=outside)
        return f"Updated {id}."

    @tool
    async def memory_delete(context: ToolContext, id: str) -> str:  # noqa: A002
        """Delete an outdated memory."""
        with _explained():
            await memory.delete(context.run.identity, id)
        return f"Deleted {id}."

    return [memory_save, memory_recall, memory_update, memory_delete]


async def _look_up(memory: MemoryService, identity: Identity, query: str) -> str:
    """The matches, then the rest of each small scope, then whether that leaves any out."""
    # A model picks a memory that it was shown in brief by giving its id.
    if picked := [each for each in await memory.contents(identity) if each.id == query.strip()]:
        return picked[0].line()
    matches, scopes = await memory.search(identity, query, MATCHES + 1), visible_scopes(identity)
    small: list[list[Memory]] = []
    with suppress(Unsupported):
        small = [*filter(are_few, [await memory.latest(scope, FEW + 1) for scope in scopes])]
    shown = {each.id: each for part in (matches[:MATCHES], *small) for each in part}
    lines = [each.line() for each in shown.values()] or [NO_MATCH]
    if len(small) == len(scopes) and memory.store.lists_all:
        return "\n".join([*lines, ALL]) if shown else "Nothing is remembered here yet."
    return "\n".join([*lines, MORE_MATCH if len(matches) > MATCHES else MORE_EXIST])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Refused, Unsupported) as error:
        raise ToolError(str(error)) from None
