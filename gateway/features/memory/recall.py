"""Gives each run its memories, its documents and the tools that search them."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from agent.documents.rag import own_folder, passages_told
from agent.hooks import Hook
from agent.memory import Memory, MemoryService, MemoryStore, RecallHook, visible_scopes
from agent.memory.telling import memories_told
from agent.models.base import Request
from agent.run import Identity, Run
from agent.tools.base import Tool, ToolContext, ToolResult
from gateway.config.memory import REDIS
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.memory.knowledge import KnowledgeFolders
from gateway.features.memory.notes import mark_as_team_reader

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_WHAT_IS_LEFT = {
    "memory_delete": (
        "Past messages and files that say it are still stored. If the user wants it gone "
        "altogether, offer that with forget, or have them send {prefix}forget and a word they used."
    ),
    "search-tenant-memory": "A group is searched only up to the user's last message to you there.",
    "rag_ingest": (
        "Only this chat finds it. To share it with the team, an owner sends the file with "
        "{prefix}knowledge as its caption."
    ),
}
"""What these tools cannot do in a private chat, though the model would take it for done."""


class Recall(Service):
    def __init__(
        self, gateway: "Gateway", indexes: TenantIndexes, knowledge: KnowledgeFolders
    ) -> None:
        super().__init__(gateway)
        self._indexes = indexes
        self._knowledge = knowledge
        self._tools: Sequence[Tool] = ()
        self._watching: ExitStack | None = None

    def watch(self) -> None:
        if self._watching is None:
            self._watching = ExitStack()
            self._watching.enter_context(self._indexes.heads.watching())

    async def equip(self, turn: Turn, run: Run) -> None:
        tenant, who, shelves = turn.tenant, run.identity, self._indexes
        may_know = who.team or tenant.knowledge.guests
        closed = {"rag_query": not may_know, "rag_ingest": not who.team}
        tools = self._tools or await self._describe_tools(tenant)
        run.tools = [*run.tools, *(tool for tool in tools if not closed.get(tool.name))]
        # What was told of a source that has since been emptied must still be taken back.
        history = await turn.history.load()
        is_empty = tenant.memory.store == REDIS and shelves.heads.are_empty(visible_scopes(who))
        if not is_empty or memories_told(history):
            run.hooks = [*run.hooks, RecallHook(_Memory(shelves, turn))]
        knows = may_know and await self._knowledge.has_files(tenant)
        own = own_folder(turn.config.tenant_dir(tenant.name), who)
        if knows or own.exists() or passages_told(history):
            run.hooks = [*run.hooks, _Documents(shelves, tenant)]

    def close(self) -> None:
        if self._watching:
            self._watching.close()

    async def _describe_tools(self, tenant: Tenant) -> Sequence[Tool]:
        """Their schemas serve every tenant. Each call goes to the shelf of the run's own."""
        async with self._indexes.of(tenant) as shelf:
            tools = shelf.tools.items()
            self._tools = [replace(tool, execute=partial(self._call, name)) for name, tool in tools]
        return self._tools

    async def _call(self, name: str, arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        turn: Turn = context.run.deps
        async with self._indexes.of(turn.tenant) as shelf:
            result = await shelf.tools[name].execute(arguments, context)
        if turn.entry.private and (rest := _WHAT_IS_LEFT.get(name)):
            advice = rest.format(prefix=turn.capabilities.command_prefix)
            return replace(result, content=f"{result.content}\n{advice}")
        return result


class _Memory(MemoryService):
    """Holds the tenant's shelf for the search alone, not while the model answers."""

    def __init__(self, shelves: TenantIndexes, turn: Turn) -> None:
        super().__init__(MemoryStore())
        self._shelves, self._turn = shelves, turn

    async def notes(self, identity: Identity, query: str, limit: int = 5) -> tuple[str, ...]:
        async with self._shelves.of(self._turn.tenant) as shelf:
            notes = await shelf.memory.notes(identity, query, limit)
        if notes and identity.team:
            await mark_as_team_reader(self._turn)
        return notes

    async def get_all(self, identity: Identity, ids: Collection[str]) -> list[Memory]:
        async with self._shelves.of(self._turn.tenant) as shelf:
            return await shelf.memory.get_all(identity, ids)


class _Documents(Hook):
    def __init__(self, shelves: TenantIndexes, tenant: Tenant) -> None:
        self._shelves, self._tenant = shelves, tenant

    async def before_model(self, request: Request, run: Run) -> Request:
        async with self._shelves.of(self._tenant) as shelf:
            return await shelf.documents.before_model(request, run)
