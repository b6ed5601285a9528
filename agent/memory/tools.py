"""The four memory tools."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent.memory.records import Content, Memory, ScopeKind
from agent.memory.service import MemoryService, Refused
from agent.memory.stores.base import Unsupported
from agent.run import Identity
from agent.tools.base import Tool, ToolContext, ToolError, tool


def memory_tools(memory: MemoryService) -> list[Tool]:
    @tool
    async def memory_save(
        context: ToolContext, content: Content, scope: ScopeKind | None = None
    ) -> str:
        """Remember a fact for later chats. Set scope="team" only if asked to share it with all."""
        with _explained():
            saved = await memory.save(context.run.identity, content, scope, importance=0.7)
        return f"Saved to {saved.scope.kind} memory as {saved.id}."

    @tool(side_effects=False)
    async def memory_recall(context: ToolContext, query: str) -> str:
        """Search long-term memory."""
        with _explained():
            found = await _look_up(memory, context.run.identity, query)
        return "\n".join(item.line() for item in found) or "No memory matches."

    @tool
    async def memory_update(
        context: ToolContext,
        id: str,  # noqa: A002
        content: Content,
        scope: ScopeKind | None = None,
    ) -> str:
        """Replace a memory's text. A team memory needs scope="team"."""
        with _explained():
            await memory.update(context.run.identity, id, content, scope)
        return f"Updated {id}."

    @tool
    async def memory_delete(context: ToolContext, id: str) -> str:  # noqa: A002
        """Forget a memory."""
        with _explained():
            await memory.delete(context.run.identity, id)
        return f"Deleted {id}."

    return [memory_save, memory_recall, memory_update, memory_delete]


async def _look_up(memory: MemoryService, identity: Identity, query: str) -> list[Memory]:
    """A model picks a memory that it was shown in brief by giving its id."""
    listed = await memory.contents(identity)
    picked = [each for each in listed if each.id == query.strip()]
    return picked or await memory.search(identity, query)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (Refused, Unsupported) as error:
        raise ToolError(str(error)) from None
