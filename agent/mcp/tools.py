"""Offers the tools of a tenant's MCP servers to a model."""

import asyncio
import importlib
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import SecretStr

from agent.mcp.connection import McpConnection
from agent.mcp.listing import Listing
from agent.mcp.offering import MAX_DESCRIPTION_CHARS, McpTool, contents, digest, names_for
from agent.mcp.pins import Pins
from agent.mcp.pool import McpPool
from agent.mcp.process import spawn_in_sandbox
from agent.mcp.settings import McpServer, revealed
from agent.mcp.types import Account, Caller, McpError, PoolBusy, RemoteTool, SignInRequired
from agent.quota import current_quota
from agent.sandbox import Sandbox
from agent.sandbox.layout import ReadOnly
from agent.sandbox.resident import Process
from agent.shares import Party, charged_to, current_party
from agent.tools.base import ToolContext, ToolError, ToolResult
from agent.tools.masking import Masker
from agent.tools.output import cap

log = logging.getLogger(__name__)

MOST_ACCOUNTS = 256
"""Whose lists of tools stay in memory."""
SENDER_HEADER, SENDER_META = "X-Pulsegate-Sender", "pulsegate/sender"
_READ_ONLY = re.compile(r"EROFS|read-only file system|readonly database", re.IGNORECASE)
_NOT_WRITABLE = "The operator can let the server write there by listing the folder in `writable`."

Accounts = Mapping[str, Account]
"""By the name of their server."""


class _Source(NamedTuple):
    """A server, as one account sees it or as it is with none."""

    server: str
    account: Account | None

    @property
    def is_personal(self) -> bool:
        return bool(self.account and self.account.folder)


class _Instance(NamedTuple):
    """Who may use one live server."""

    owner: "McpTools"
    source: _Source
    caller: Caller


def own_caller(name: str, server: McpServer, context: ToolContext) -> Caller:
    run = context.run
    return Caller() if server.shared else Caller(run.identity.session, run.workspace)


class McpTools:
    """Make one for each tenant. With a `cache` folder, the tool lists outlast a restart.

    With `pins`, an `npx` or `uvx` command runs the copy that was installed there. `on_tried` is
    told of a server's failure, or of none, each time that it is asked for its tools.
    """

    def __init__(
        self,
        servers: Mapping[str, McpServer],
        *,
        sandbox: Sandbox | None = None,
        read_only: ReadOnly | None = None,
        pool: McpPool | None = None,
        cache: Path | None = None,
        first_wait: float = 10,
        pins: Pins | None = None,
        caller_of: Callable[[str, McpServer, ToolContext], Caller] = own_caller,
        on_tried: Callable[[str, Listing, Account | None], Awaitable[None]] | None = None,
    ) -> None:
        self._servers, self._read_only = servers, read_only or {}
        self._sandbox, self._pool = sandbox or Sandbox(), pool or McpPool()
        self._cache, self._first_wait, self._pins = cache, first_wait, pins
        self._caller_of, self._on_tried = caller_of, on_tried
        self._secrets = [secret for server in servers.values() for secret in server.secrets()]
        self._listings: dict[_Source, Listing] = {}  # least recently used first
        self._common: dict[str, Account | None] = {}  # each server's latest account for all
        self._made: dict[tuple[_Source, ...], tuple[object, list[McpTool]]] = {}

    @property
    def problems(self) -> list[str]:
        """Why each server failed when it was last asked for its tools."""
        return [
            _problem(source.server, listing.failure)
            for source, listing in self._listings.items()
            if listing.failure and not isinstance(listing.failure, SignInRequired)
        ]

    def listing(self, server: str, account: Account | None = None) -> Listing:
        if not (source := _Source(server, account)).is_personal:
            self._common[server] = account
        if (listing := self._listings.pop(source, None)) is None:
            folder = (account and account.folder) or self._cache
            file = folder and folder / _cache_name(self._servers[server], account)
            fetch, tell = partial(self._list, source), partial(self._tell, source)
            listing = Listing(fetch, file, self._first_wait, tell)
        self._listings[source] = listing
        if len(self._listings) > MOST_ACCOUNTS + len(self._servers):
            del self._listings[next(iter(self._listings))]
            self._made.clear()
        return listing

    async def tools(self, accounts: Accounts | None = None) -> list[McpTool]:
        """The tools of every server that has given its list. Cheap enough to call each turn."""
        listings, now = self._listings_for(accounts), time.monotonic()
        for listing in listings.values():
            if listing.is_due:
                listing.renew()
        for listing in listings.values():
            await listing.first_fetch(now)
        lists = {source: listing.tools for source, listing in listings.items()}
        made = self._made.get(sources := tuple(lists))
        if made is None or made[0] != lists:
            made = self._made[sources] = lists, self._make_tools(lists)
        return list(made[1])

    async def check(self, accounts: Accounts | None = None) -> list[str]:
        """Ask every server for its tools now, and return the problems."""
        await asyncio.gather(*(each.renew() for each in self._listings_for(accounts).values()))
        return self.problems

    async def close(self, session: str | None = None) -> None:
        """Stop one session's servers, or all."""

        def chosen(key: Hashable) -> bool:
            if not isinstance(key, _Instance):
                return False
            return key.owner is self and session in (None, key.caller.session)

        if session is None:
            await asyncio.gather(*(listing.close() for listing in self._listings.values()))
        await self._pool.close(chosen)

    def _listings_for(self, accounts: Accounts | None) -> dict[_Source, Listing]:
        sources = (_Source(name, (accounts or {}).get(name)) for name in self._servers)
        return {source: self.listing(*source) for source in sources}

    @asynccontextmanager
    async def _use(self, source: _Source, caller: Caller) -> AsyncIterator[McpConnection]:
        server, party, quota = self._servers[source.server], current_party(), current_quota()
        read_only, auth = {} if caller.is_guest else self._read_only, None

        @asynccontextmanager
        async def spawn() -> AsyncIterator[Process]:
            # The server's task has no context of its own.
            with charged_to(party if caller.session else Party(party.tenant)), quota.applied():
                async with spawn_in_sandbox(
                    server, self._sandbox, caller, read_only, self._pins
                ) as process:
                    yield process

        if server.takes_accounts:
            await load_oauth()
            from agent.mcp import oauth

            auth = oauth.auth_of(server, source.account)
        sender = {SENDER_HEADER: SecretStr(caller.sender)} if caller.sender else {}
        settings = server.model_copy(update={"headers": server.headers | sender})
        connect = partial(McpConnection, settings, spawn, auth)
        async with self._pool.use(_Instance(self, source, caller), connect) as connection:
            yield connection

    async def _list(self, source: _Source) -> list[RemoteTool]:
        server = self._servers[source.server]
        try:
            async with self._use(source, Caller()) as connection:
                return await connection.list_tools()
        except SignInRequired:
            from agent.mcp import oauth

            if source.account or await oauth.is_offered(server):
                raise
            raise McpError("it answers HTTP 401, and offers no sign-in. Set its headers") from None
        except McpError as error:
            masker = Masker([*self._secrets, *await _secrets_of(source.account)])
            raise type(error)(masker.mask(str(error))) from None
        finally:
            if not server.shared:
                self._pool.stop(_Instance(self, source, Caller()))

    async def _tell(self, source: _Source, listing: Listing) -> None:
        if source.is_personal:
            # What is wrong for one account may be wrong for all, or may be over.
            self.listing(source.server, self._common.get(source.server)).renew()
            return
        if listing.failure and not isinstance(listing.failure, SignInRequired):
            log.warning("%s", _problem(source.server, listing.failure))
        if self._on_tried:
            await self._on_tried(source.server, listing, source.account)

    def _make_tools(self, lists: Mapping[_Source, tuple[RemoteTool, ...]]) -> list[McpTool]:
        offered = {(s.server, t.name): (s, t) for s, tools in lists.items() for t in tools}
        names = names_for(offered)
        return [
            McpTool(
                name=names[pair],
                description=remote.description[:MAX_DESCRIPTION_CHARS],
                # Some providers refuse a schema that leaves these out.
                parameters={"type": "object", "properties": {}} | remote.parameters,
                execute=partial(self._call, source, remote.name),
                server=source.server,
                read_only=remote.read_only,
            )
            for pair, (source, remote) in offered.items()
        ]

    async def _call(
        self, source: _Source, name: str, arguments: dict[str, Any], context: ToolContext
    ) -> ToolResult:
        caller = self._caller_of(source.server, self._servers[source.server], context)
        meta = {SENDER_META: caller.sender} if caller.sender else None
        listing, earlier = self.listing(*source), await _secrets_of(source.account)

        async def masker() -> Masker:
            """The tokens may have been renewed during the call."""
            return Masker([*self._secrets, *earlier, *await _secrets_of(source.account)])

        try:
            async with self._use(source, caller) as connection:
                result = await connection.call_tool(name, arguments, meta)
        except McpError as error:
            if not isinstance(error, PoolBusy):
                listing.renew()  # Which finds out whether it is down.
            why = await cap(str(error), None, masker=await masker())
            raise ToolError(_advice(source, error, why)) from None
        if listing.failure:
            listing.renew()
        text, images = await asyncio.to_thread(contents, result)
        # A guest could not open the file that the rest of a long result is kept in.
        text = await cap(
            text, None if caller.is_guest else context.run.workspace, masker=await masker()
        )
        if result.is_error:
            raise ToolError(f"{text}\n{_NOT_WRITABLE}" if _READ_ONLY.search(text) else text)
        return ToolResult(text, images)


def _advice(source: _Source, error: McpError, why: str) -> str:
    name = source.server
    if not isinstance(error, SignInRequired):
        advice = "If the call changes something, check whether it did before you repeat it."
        return f"The {name} server failed: {why}\n{advice}"
    if source.account and not source.is_personal:
        advice = f"Tell the user that the operator must run `pulsegate mcp connect {name}`."
    else:
        advice = f"Tell the user to send /connect {name} in a private chat."
    return f"Not run: the {name} server needs a new sign-in. {advice}"


def _problem(server: str, failure: McpError) -> str:
    return f"The MCP server {server} does not work: {failure}"


async def load_oauth() -> None:
    """In a thread, so that importing `agent.mcp.oauth` then takes no time."""
    # Two threads that entered the SDK at different modules could deadlock.
    for module in ("agent.mcp.sdk", "agent.mcp.oauth"):
        await asyncio.to_thread(importlib.import_module, module)


async def _secrets_of(account: Account | None) -> list[str]:
    if account is None:
        return []
    await load_oauth()
    from agent.mcp import oauth

    return await oauth.secrets_of(account)


def _cache_name(server: McpServer, account: Account | None) -> str:
    undumped = (*revealed(server.env).values(), *revealed(server.headers).values())
    return f"{digest(server.model_dump_json(), *undumped, account.id if account else '')}.json"
