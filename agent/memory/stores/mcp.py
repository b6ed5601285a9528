"""Memories on any MCP server whose tools can be mapped."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from filelock import AsyncFileLock
from pydantic import TypeAdapter, ValidationError

from agent.home import cache_home
from agent.mcp import McpConnection, McpError
from agent.memory.records import Memory, MemoryType, Scope
from agent.memory.stores import mcp_tags
from agent.memory.stores.base import StoreConfig, StoreError
from agent.memory.stores.mcp_mapping import ToolMapping
from agent.memory.stores.remote import MAX_FETCH, METADATA_KEY, RemoteStore, Scored

PAGE = 500
_MOMENT = TypeAdapter(datetime)


class _NotFound(StoreError):
    pass


class McpStore(RemoteStore):
    def __init__(self, config: StoreConfig) -> None:
        self._map = ToolMapping(config.options)
        self._server = McpConnection(self._map.server(config.dsn))
        self.filters_by_scope = self._map.has("arg.search.scope")
        self.keeps_ids = self._map.has("arg.store.id")
        self.metadata_key = self._map.options.get("metadata_key", METADATA_KEY)
        self.lists_all = self._map.has("tool.list")
        is_mapped = self._map.has("arg.store.metadata") and self._map.has("field.metadata")
        self._has_metadata = None if is_mapped else False
        """None until the server has been asked."""
        # A server that rewrites one file for each call loses all but one of simultaneous writes.
        self._turn, self._lock_file = asyncio.Lock(), _lock_file(self._map.options)

    async def push(self, memory: Memory) -> str:
        answer = await self._call("store", **await self._values(memory))
        id_ = self._map.result("store.id", answer)
        return str(id_) if isinstance(id_, str | int) and not self.keeps_ids else memory.id

    async def fetch(self, memory_id: str) -> Memory | None:
        return self._memory(await self._record(memory_id))

    async def revise(self, memory: Memory) -> None:
        values = await self._values(memory)
        old = await self._record(memory.id) if self._map.has("tool.prune") else None
        await self._call("update", **values)
        # Only now, so that a crash between the two loses nothing.
        if (former := self._text(old)) not in (None, values["content"]):
            await self._call("prune", id=memory.id, content=former)

    async def discard(self, memory_id: str) -> None:
        await self._call("delete", id=memory_id)

    async def find(self, query: str, scope: Scope, limit: int) -> list[Scored]:
        answer = await self._call("search", query=query, scope=scope.key, limit=limit)
        hits = []
        for item in self._items("search.items", answer):
            score = self._map.result("search.score", item)
            memory = self._memory(record := self._map.result("search.hit", item))
            if (
                memory
                and query != mcp_tags.word(scope)
                and _is_by_chance(query, memory, self._text(record))
            ):
                memory = None
            hits.append((memory, score if isinstance(score, int | float) else 0.0))
        return hits

    async def walk(self) -> AsyncIterator[Memory | None]:
        offset, cursor, previous = 0, None, None
        while True:
            answer = await self._call("list", limit=PAGE, offset=offset, cursor=cursor)
            items = self._items("list.items", answer)
            if items and items == previous:
                raise StoreError("The memory server sent the same page twice. Check arg.list.*.")
            for item in items:
                yield self._memory(item)
            offset, previous = offset + len(items), items
            if self._map.has("arg.list.cursor") and self._map.has("result.list.cursor"):
                cursor = self._map.result("list.cursor", answer)
            if not (cursor or (items and self._map.has("arg.list.offset"))):
                break
        if len(items) == offset == PAGE and self._map.has("arg.list.limit"):
            # A full page with no way to ask for the next may be hiding more.
            everything = self._items("list.items", await self._call("list", limit=PAGE + 1))
            if len(everything) > PAGE:
                raise StoreError("The list was cut short. Map arg.list.offset or arg.list.cursor.")

    async def listed(self, scopes: Sequence[Scope]) -> list[Memory]:
        if self.lists_all or await self._keeps_metadata():
            return await super().listed(scopes)
        hits = [hit for s in scopes for hit in await self.find(mcp_tags.word(s), s, MAX_FETCH)]
        return [*{m.id: m for m, _ in hits if m and m.scope in scopes}.values()]

    async def close(self) -> None:
        await self._server.close()

    async def _record(self, memory_id: str) -> Any:
        try:
            return self._map.result("get.item", await self._call("get", id=memory_id))
        except _NotFound:
            return None

    async def _values(self, memory: Memory) -> dict[str, object]:
        plain = {"id", "content", "type", "tags", "session", "importance"}
        values = memory.model_dump(mode="json", include=plain)
        values |= {"scope": memory.scope.key, "scope_type": memory.scope.kind}
        text = memory.content if await self._keeps_metadata() else mcp_tags.tagged(memory)
        return values | {"content": text, "metadata": self.pack(memory)}

    async def _keeps_metadata(self) -> bool:
        """A server drops a parameter that it does not declare, and reports success."""
        if self._has_metadata is None:
            try:
                tools = {tool.name: tool.parameters for tool in await self._server.list_tools()}
            except McpError as error:
                raise StoreError(f"The memory server did not list its tools: {error}") from None
            options = self._map.options
            declared = tools.get(options.get("tool.store", ""), {}).get("properties")
            name = options["arg.store.metadata"].partition(".")[0]
            self._has_metadata = not declared or name in declared
        return self._has_metadata

    def _text(self, record: Any) -> Any:
        return record if isinstance(record, str) else self._map.field("content", record)

    def _memory(self, record: Any) -> Memory | None:
        def field(name: str) -> Any:
            return self._map.field(name, record)

        weight, text = field("importance"), self._text(record)
        fields = {name: field(name) for name in ("tags", "session")} | {
            "id": None if field("id") is None else str(field("id")),
            "content": text,
            "scope": field("scope_id"),
            "type": field("type") if field("type") in get_args(MemoryType) else None,
            "importance": weight if isinstance(weight, int | float) and 0 <= weight <= 1 else None,
            "created_at": _seconds(field("created_at")),
        }
        # Where metadata is kept we add no tag, so what looks like one is only a user's words.
        has_tags = isinstance(text, str) and not self._has_metadata
        content, tag = mcp_tags.untagged(text) if has_tags else (text, None)
        if tag:
            memory = self.unpack({self.metadata_key: tag}, fields | {"content": content})
        else:
            memory = self.unpack(field("metadata"), fields) if fields["id"] else None
        return memory if memory and field("scope_type") in (None, memory.scope.kind) else None

    def _items(self, key: str, answer: Any) -> list[Any]:
        items = self._map.result(key, answer)
        root = self._map.options.get(f"result.{key}", "").partition(".")[0]
        if isinstance(items, dict) and not root:  # MCP's structured results cannot be bare lists.
            lists = [value for value in items.values() if isinstance(value, list)]
            items = lists[0] if len(lists) == 1 else items
        if isinstance(items, list):
            return items
        if items is None and (not answer or (isinstance(answer, dict) and root in answer)):
            return []
        raise StoreError(f"result.{key} does not lead to a list in the memory server's answer.")

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        async with self._turn, AsyncFileLock(self._lock_file) if self._lock_file else nullcontext():
            yield

    async def _call(self, operation: str, **values: object) -> Any:
        name, arguments = self._map.call(operation, values)
        await self._keeps_metadata()  # It decides how the answer is read.
        # A read could meet half of the file that another process's server is writing.
        must_wait = self._lock_file or operation not in ("search", "get", "list")
        try:
            async with self._alone() if must_wait else nullcontext():
                result = await self._server.call_tool(name, arguments)
        except (McpError, OSError) as error:
            raise StoreError(f"The memory server failed at {name}: {error}") from None
        if result.is_error:
            missing = re.search("not found|no such|does not exist", result.text, re.IGNORECASE)
            kind = _NotFound if missing else StoreError
            raise kind(f"The memory server refused {name}: {result.text}")
        if result.structured is not None:
            return result.structured
        try:
            return json.loads(result.text or "null")
        except ValueError:
            return result.text


def _lock_file(options: Mapping[str, str]) -> Path | None:
    """For the reference server, which takes no lock. Beside its file, other hosts see it too."""
    if options.get("profile") != "server-memory":
        return None
    file = Path(options.get("env.MEMORY_FILE_PATH", ""))
    is_here = file.is_absolute() and os.access(file.parent, os.W_OK)
    return Path(f"{file}.lock") if is_here else cache_home() / "memory-server.lock"


def _is_by_chance(query: str, memory: Memory, stored: str) -> bool:
    """A short word turns up among the letters of some tags."""
    return query.lower() in stored.lower() and query.lower() not in memory.content.lower()


def _seconds(moment: object) -> float:
    """A record with no readable time counts as old, and reads the same each time."""
    try:
        parsed = _MOMENT.validate_python(moment)
    except ValidationError:
        return 0.0
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
