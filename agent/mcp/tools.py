"""Offers the tools of a tenant's MCP servers to a model."""

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agent.images import ImageError, fit_image
from agent.mcp.connection import McpConnection
from agent.mcp.listing import Listing
from agent.mcp.pool import McpPool
from agent.mcp.process import Process, spawn_in_sandbox
from agent.mcp.settings import McpServer, revealed
from agent.mcp.types import McpError, McpResult, RemoteTool
from agent.messages import Media
from agent.quota import current_quota
from agent.sandbox import Sandbox
from agent.sandbox.layout import ReadOnly
from agent.shares import Party, charged_to, current_party
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult
from agent.tools.masking import Masker
from agent.tools.output import cap

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 2048
MAX_IMAGES = 8


class _Instance(NamedTuple):
    """Who may use one live server. With no session, it sees no workspace."""

    owner: "McpTools"
    server: str
    session: str | None = None
    workspace: Path | None = None


class McpTools:
    """Make one for each tenant. With a `cache` folder, the tool lists outlast a restart."""

    def __init__(
        self,
        servers: Mapping[str, McpServer],
        *,
        sandbox: Sandbox | None = None,
        read_only: ReadOnly | None = None,
        pool: McpPool | None = None,
        cache: Path | None = None,
        first_wait: float = 10,
    ) -> None:
        self._servers, self._read_only = servers, read_only or {}
        self._sandbox, self._pool = sandbox or Sandbox(), pool or McpPool()
        self._masker = Masker(secret for server in servers.values() for secret in server.secrets())
        self._listings = {
            name: Listing(name, partial(self._list, name), _cache_file(cache, server), first_wait)
            for name, server in servers.items()
        }
        self._tools: list[Tool] = []
        self._made_from: list[tuple[RemoteTool, ...]] = []

    @property
    def problems(self) -> list[str]:
        """Why each server failed when it was last asked for its tools."""
        return [listing.problem for listing in self._listings.values() if listing.problem]

    async def tools(self) -> list[Tool]:
        """The tools of every server that has given its list. Cheap enough to call each turn."""
        for listing in self._listings.values():
            listing.renew_if_due()
        for listing in self._listings.values():
            await listing.first_fetch()
        if (lists := [listing.tools for listing in self._listings.values()]) != self._made_from:
            self._tools, self._made_from = self._make_tools(), lists
        return list(self._tools)

    async def check(self) -> list[str]:
        """Ask every server for its tools now, and return the problems."""
        await asyncio.gather(*(listing.renew() for listing in self._listings.values()))
        return self.problems

    async def close(self, session: str | None = None) -> None:
        """Stop one session's servers, or all."""

        def chosen(key: Hashable) -> bool:
            return (
                isinstance(key, _Instance) and key.owner is self and session in (None, key.session)
            )

        if session is None:
            await asyncio.gather(*(listing.close() for listing in self._listings.values()))
        await self._pool.close(chosen)

    def _use(self, instance: _Instance) -> AbstractAsyncContextManager[McpConnection]:
        server, party, quota = self._servers[instance.server], current_party(), current_quota()

        @asynccontextmanager
        async def spawn() -> AsyncIterator[Process]:
            # The server's task has no context of its own.
            with charged_to(party if instance.session else Party(party.tenant)), quota.applied():
                async with spawn_in_sandbox(
                    server, self._sandbox, instance.workspace, self._read_only
                ) as process:
                    yield process

        return self._pool.use(instance, partial(McpConnection, server, spawn))

    async def _list(self, name: str) -> list[RemoteTool]:
        server, instance = self._servers[name], _Instance(self, name)
        try:
            async with self._use(instance) as connection:
                return await connection.list_tools()
        except McpError as error:
            downloads = Path(server.command or "").name in ("npx", "uvx") and not server.hosts
            hint = " (It has no network. Install it beforehand, or list its hosts.)" * downloads
            raise McpError(self._masker.mask(f"{error}{hint}")) from None
        finally:
            if not server.shared:
                self._pool.stop(instance)

    def _make_tools(self) -> list[Tool]:
        offered = {(s, t.name): t for s, listing in self._listings.items() for t in listing.tools}
        names = {
            pair: re.sub(r"[^\w-]", "_", "_".join(("mcp", *pair)), flags=re.A) for pair in offered
        }
        uses = Counter(names.values())
        for pair, name in names.items():
            if len(name) > MAX_NAME_CHARS or uses[name] > 1:
                names[pair] = f"{name[: MAX_NAME_CHARS - 9]}_{_digest(pair)[:8]}"
        return [
            Tool(
                name=names[pair],
                description=remote.description[:MAX_DESCRIPTION_CHARS],
                # Some providers refuse a schema that leaves these out.
                parameters={"type": "object", "properties": {}} | remote.parameters,
                execute=partial(self._call, *pair),
            )
            for pair, remote in offered.items()
        ]

    async def _call(
        self, server: str, name: str, arguments: dict[str, Any], context: ToolContext
    ) -> ToolResult:
        run = context.run
        scope = () if self._servers[server].shared else (run.identity.session, run.workspace)
        try:
            async with self._use(_Instance(self, server, *scope)) as connection:
                result = await connection.call_tool(name, arguments)
        except McpError as error:
            why = await cap(str(error), None, masker=self._masker)
            raise ToolError(
                f"The {server} server failed: {why}\n"
                "If the call changes something, check whether it did before you repeat it."
            ) from None
        text, images = await asyncio.to_thread(_contents, result)
        text = await cap(text, run.workspace, masker=self._masker)
        if result.is_error:
            raise ToolError(text)
        return ToolResult(text, images)


def _contents(result: McpResult) -> tuple[str, tuple[Media, ...]]:
    lines, images = [result.text], []
    if not result.text and result.structured is not None:
        lines = [json.dumps(result.structured, ensure_ascii=False)]
    for image in result.images[:MAX_IMAGES]:
        try:
            images.append(fit_image(image.data or b""))
        except ImageError as error:
            lines.append(f"[An image was left out. {error}]")
    if len(result.images) > MAX_IMAGES:
        lines.append(f"[Only the first {MAX_IMAGES} of {len(result.images)} images are shown.]")
    return "\n".join(filter(None, lines)) or "[The tool returned no text.]", tuple(images)


def _cache_file(folder: Path | None, server: McpServer) -> Path | None:
    undumped = (*revealed(server.env).values(), *revealed(server.headers).values())
    return folder and folder / f"{_digest((server.model_dump_json(), *undumped))}.json"


def _digest(parts: tuple[str, ...]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
