"""Offers the browser where it is installed, and keeps each person's apart."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agent.browser import chromium
from agent.browser.jar import Jar
from agent.pool import Pool
from agent.run import Run
from agent.sandbox import Sandbox
from agent.tools.base import Tool
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Ability, Feature
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.browser.tool import browser_tool
from gateway.features.tools.toolset import shell_of
from gateway.ids import SessionId
from gateway.store.archive import session_dir

if TYPE_CHECKING:
    from agent.browser.browser import Browser
    from gateway.core.gateway import Gateway

MOST_BROWSERS = 8
IDLE_SECONDS = 600.0


class _Key(NamedTuple):
    tenant: str
    session: SessionId
    person: str
    hosts: tuple[str, ...]


class Browsers(Feature):
    tools = ("browser",)

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._pool: Pool[_Key, Browser] = Pool(max_live=MOST_BROWSERS, idle_seconds=IDLE_SECONDS)
        self._is_installed: bool | None = None
        """Found out by the first turn after a start or a reload."""

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        is_wanted = any(map(_may_browse, config.tenants.values()))
        if is_wanted and chromium.has_playwright() and (problem := chromium.problem()):
            yield f"The browser is off. {problem}"

    async def configure(self, config: Config) -> None:
        self._is_installed = None

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        setting = "tools.fetch_hosts" if not turn.tenant.tools.fetch_hosts else "sandbox"
        fix = setting if self._is_installed else "install its extra"
        yield Ability(name="browser", tool="browser", setting=fix)

    async def equip(self, turn: Turn, run: Run) -> None:
        if self._is_installed is None:
            self._is_installed = await asyncio.to_thread(chromium.problem) is None
        # By now the shell's tools have waited for the sandbox to be probed, so this does not block.
        is_on = self._is_installed and _may_browse(turn.tenant) and Sandbox().problem() is None
        if is_on and turn.actor.role != "guest":
            run.tools = [*run.tools, self._tool]

    async def abandon(self, turn: Turn) -> None:
        await self._close_those_of(turn)

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        if not erasure.is_retention:
            await self._close_those_of(turn)
        if erasure.owner:  # Those that they have in rooms.
            theirs = turn.tenant.name, erasure.owner
            await self._pool.close(lambda key: (key.tenant, key.person) == theirs)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.is_retention and erasure.order.before:
            jar = Jar(self._folder(turn.tenant, turn.session))
            await asyncio.to_thread(jar.remove_if_unchanged_since, erasure.order.before)

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        return {self._folder(erasure.tenant, erasure.session): "browser"}

    async def export(self, subject: Subject) -> Mapping[str, object]:
        """Without the cookies' values, which would let whoever gets the export log in."""
        jars = [Jar(self._folder(subject.tenant, SessionId.of_person(n))) for n in subject.names]
        cookies = [each for jar in jars for each in await asyncio.to_thread(jar.load) or ()]
        return {"cookies": [{"domain": each["domain"], "name": each["name"]} for each in cookies]}

    async def release(self, tenant: str) -> None:
        await self._pool.close(lambda key: key.tenant == tenant)

    async def close(self) -> None:
        await self._pool.close()

    @cached_property
    def _tool(self) -> Tool:
        return browser_tool(self._use)

    def _use(self, turn: Turn) -> AbstractAsyncContextManager["Browser"]:
        from agent.browser.browser import Browser

        tenant, person, hosts = turn.tenant, turn.actor.person, turn.tenant.tools.fetch_hosts
        # What a page shows in a room, or to a run that is nobody's, others get to read.
        is_private = person and turn.conversation == SessionId.of_person(person)
        jar = Jar(self._folder(tenant, turn.conversation)) if is_private else None
        return self._pool.use(
            _Key(tenant.name, turn.session, person, tuple(hosts)),
            lambda: Browser(shell_of(turn.config, tenant).sandbox, hosts, jar),
        )

    def _folder(self, tenant: Tenant, session: str) -> Path:
        return session_dir(self.gateway.config.tenant_dir(tenant.name), session) / "browser"

    async def _close_those_of(self, turn: Turn) -> None:
        tenant, session = turn.tenant.name, turn.session
        await self._pool.close(lambda key: key.tenant == tenant and key.session.belongs_to(session))


def _may_browse(tenant: Tenant) -> bool:
    has_hosts = bool(tenant.tools.fetch_hosts)
    return has_hosts and tenant.sandbox != "none" and not tenant.tools.is_off("browser")
