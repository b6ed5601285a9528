"""Gives each run the tools of the tenant's MCP servers."""

import asyncio
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.hooks import Telling
from agent.mcp import McpError, McpPool, McpServer, McpTools
from agent.mcp.listing import Listing
from agent.mcp.search import ToolSearch, search_tools
from agent.mcp.settings import folder_name
from agent.mcp.tools import Accounts
from agent.mcp.types import Account, Caller, SignInRequired
from agent.notes import Note
from agent.run import Run
from agent.tools.base import Tool, ToolContext
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Ability, Feature
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.actions.feature import sender_of
from gateway.features.approvals.allowed_tools import AllowedTools
from gateway.features.connections.service import Connections
from gateway.features.mcp.folders import FOLDER, homes_of, kept_apart, pins_of
from gateway.features.mcp.health import OK, ServerHealth, state_of
from gateway.features.mcp.waivers import Waivers
from gateway.features.tools.feature import Tools

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

IDLE_SECONDS = 300.0


class McpServers(Feature):
    def __init__(
        self, gateway: "Gateway", tools: Tools, connections: Connections, allowed: AllowedTools
    ) -> None:
        super().__init__(gateway)
        self._tools, self._connections, self._allowed = tools, connections, allowed
        self._health = ServerHealth(gateway)
        self._pool = McpPool(idle_seconds=IDLE_SECONDS)
        self._servers: dict[str, tuple[object, McpTools]] = {}
        self._apart: tuple[Config, dict[str, dict[str, McpServer]]] | None = None
        self._survey: asyncio.Task[None] | None = None

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        for tenant_name, tenant in config.tenants.items():
            for name, server in tenant.mcp.items():
                if fault := _why_it_cannot_start(config, server):
                    yield f"tenants.{tenant_name}: mcp.{name} {fault}."

    async def configure(self, config: Config) -> None:
        if self._survey:
            self._survey.cancel()
        if any(tenant.mcp for tenant in config.tenants.values()):
            self._survey = self.gateway.background.spawn(self._try_the_doubtful(config))

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        if turn.actor.role != "guest":
            setting = "mcp: `pulsegate mcp list`, then `install`"
            is_on = bool(turn.tenant.mcp)
            yield Ability(name="mail, calendar and other apps", is_on=is_on, setting=setting)

    async def equip(self, turn: Turn, run: Run) -> None:
        tenant, rules, is_guest = turn.tenant, turn.tenant.tools, turn.actor.role == "guest"
        if not tenant.mcp or (is_guest and not rules.guests):
            return
        servers = await self.of(turn.config, tenant)
        accounts = await self._connections.accounts_in(turn)
        offered = await servers.tools(accounts)
        tools: list[Tool] = [t for t in offered if not is_guest or rules.is_for_guests(t.name)]
        if len(tools) > rules.most_listed:
            tools += search_tools()
            run.hooks = [*run.hooks, ToolSearch(rules.most_listed)]
        run.tools, run.hooks = [*run.tools, *tools], [*run.hooks, Waivers(turn, self._allowed)]
        if turn.session.is_chat and not is_guest:
            run.hooks = [*run.hooks, Telling(_what_is_amiss(tenant, servers, accounts))]

    async def abandon(self, turn: Turn) -> None:
        if kept := self._servers.get(turn.tenant.name):
            await kept[1].close(turn.session)

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.takes_belongings:  # A server would write back what it holds in memory.
            await self.abandon(turn)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        homes = partial(homes_of, self.gateway.config, subject.tenant.name)
        return subject.folders(FOLDER, lambda who: homes(who.session))

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        return {homes_of(self.gateway.config, erasure.tenant.name, erasure.session): FOLDER}

    async def release(self, tenant: str) -> None:
        if kept := self._servers.pop(tenant, None):
            await kept[1].close()

    async def close(self) -> None:
        await asyncio.gather(*(servers.close() for _, servers in self._servers.values()))
        await self._pool.close()

    async def try_servers(self, config: Config, tenant: Tenant) -> dict[str, tuple[str, int]]:
        """Ask each for its tools now. Return its state, and how many it has."""
        servers, accounts = await self.of(config, tenant), await self._connections.accounts(tenant)
        await servers.check(accounts)
        listings = {name: servers.listing(name, accounts.get(name)) for name in tenant.mcp}
        return {
            name: (state_of(name, each.failure, accounts.get(name)), len(each.tools))
            for name, each in listings.items()
        }

    async def of(self, config: Config, tenant: Tenant) -> McpTools:
        """A reload keeps the servers that it does not change. The pool reaps the others."""
        shell = (await self._tools.kit(config, tenant)).shell
        if self._apart is None or self._apart[0] is not config:
            self._apart = config, await asyncio.to_thread(kept_apart, config)
        own = self._apart[1][tenant.name]
        settings = (own, shell.sandbox, shell.read_only)
        if tenant.name not in self._servers or self._servers[tenant.name][0] != settings:
            servers = McpTools(
                own,
                sandbox=shell.sandbox,
                read_only=shell.read_only,
                pool=self._pool,
                cache=config.gateway.data_dir / "cache" / "mcp" / tenant.name,
                pins=pins_of(config),
                caller_of=_caller,
                on_tried=partial(self._note, tenant.name),
            )
            self._servers[tenant.name] = settings, servers
        return self._servers[tenant.name][1]

    async def _note(
        self, tenant: str, name: str, listing: Listing, account: Account | None
    ) -> None:
        await self._health.note(tenant, name, state_of(name, listing.failure, account))

    async def _try_the_doubtful(self, config: Config) -> None:
        """So that a fault shows before anyone asks. One at a time, since there may be thousands."""
        for key, states in (await self._health.of(list(config.tenants.values()))).items():
            tenant = config.tenants[key]
            servers = await self.of(config, tenant)
            accounts = await self._connections.accounts(tenant)
            for name, server in tenant.mcp.items():
                listing = servers.listing(name, accounts.get(name))
                if listing.is_due or states[name] != OK or server.url:
                    await asyncio.wait([listing.renew()])


def _caller(name: str, server: McpServer, context: ToolContext) -> Caller:
    turn: Turn = context.run.deps
    run, is_guest = context.run, turn.actor.role == "guest"
    session = None if server.shared else run.identity.session
    return Caller(
        session=session,
        workspace=None if server.shared or is_guest else run.workspace,
        home=homes_of(turn.config, turn.tenant.name, session) / folder_name(name),
        sender=sender_of(turn) if turn.tenant.tools.is_for_guests(context.call.name) else "",
        is_guest=is_guest,
    )


def _what_is_amiss(tenant: Tenant, servers: McpTools, accounts: Accounts) -> Note:
    """Of the servers that offer no tools, which the model would otherwise not know of."""
    parts = {}
    for name in tenant.mcp:
        listing = servers.listing(name, accounts.get(name))
        if listing.failure and not listing.tools:
            parts[f"mcp {name}"] = (
                f"{name} has tools for a user who has sent /connect {name}, in private chats only."
                if isinstance(listing.failure, SignInRequired)
                else f"{name} is down while you have no tools of it. The operator has been told."
            )
    return Note(parts, "MCP servers:")


def _why_it_cannot_start(config: Config, server: McpServer) -> str:
    if package := server.package:
        try:
            pins_of(config).program(package)
        except McpError as error:
            return f"cannot start: {error}"
    elif server.command and not shutil.which(Path(server.command).expanduser()):
        return f"runs {server.command}, which was not found"
    return ""
