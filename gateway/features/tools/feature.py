"""Gives each run the tools of whoever it acts as."""

import asyncio
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agent.outcome import Outcome
from agent.run import Run
from agent.sandbox import Sandbox
from agent.tools.bash import Shell
from agent.tools.versions import MOUNT
from agent.workbench import find_workbench
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.config.tools import may_name_mcp_tools
from gateway.core.feature import Ability, Feature, TimerHandler
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.policy import grants_of
from gateway.core.turns.turn import Turn
from gateway.features.tools.file_versions import OldVersions, versions_of
from gateway.features.tools.subagents import sub_agents_of
from gateway.features.tools.toolset import TenantTools, shell_of, skills_of
from gateway.ids import tenant_and_session
from gateway.store import child_ledgers
from gateway.store.change import Change, Timer

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

SKILLS_SECONDS = 5
"""How long a tenant's skills and workbench are trusted before a turn looks at them again."""


class _Kept(NamedTuple):
    config: Config
    at: float
    kit: asyncio.Task[TenantTools]


class Tools(Feature):
    tools = ("bash", "read", "write", "edit", "install", "web_fetch", "resolve-skill", "task")

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._versions = OldVersions(gateway)
        self._kits: dict[str, _Kept] = {}
        self._probe: asyncio.Task[object] | None = None

    @staticmethod
    def shell(config: Config, tenant: Tenant, *, on_host: bool = False) -> Shell:
        """For commands that the operator wrote: `Shell.run` asks nobody. Reads from disk."""
        return shell_of(config, tenant, on_host=on_host)

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        sandboxed = any(tenant.sandbox != "none" for tenant in config.tenants.values())
        if sandboxed and (problem := Sandbox().problem()):
            yield problem
        for name, tenant in config.tenants.items():
            yield from (f"tenants.{name}: {warning}" for warning in _warnings(config, tenant))

    def timers(self) -> Mapping[str, TimerHandler]:
        return {child_ledgers.TIMER: self._drop_child, **self._versions.timers()}

    async def configure(self, config: Config) -> None:
        self._kits.clear()
        if self._probe is None:
            self._probe = self.gateway.background.spawn(asyncio.to_thread(Sandbox().problem))

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        advice = (
            "This chat's files are in /workspace, attachments in inbox/, and the team's in "
            "shared/ (read-only). Keep lists in files. People get a file only by send_file."
        )
        yield Ability(name="files", tool="read", advice=advice)
        yield Ability(name="shell", tool="bash", setting="sandbox")
        yield Ability(name="web pages", tool="web_fetch", setting="tools.fetch_hosts")
        has_grants = bool(grants_of(turn.tenant, turn.actor))
        yield Ability(name="network for commands", is_on=has_grants, setting="grants")

    async def equip(self, turn: Turn, run: Run) -> None:
        kit = await self.kit(turn.config, turn.tenant)
        outfit = kit.outfit(turn.actor)
        run.tools, run.hooks = [*run.tools, *outfit.tools], [*run.hooks, *outfit.hooks]

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        if outcome.ran:
            self._versions.prune_later(turn)

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        if not erasure.is_retention:
            erasure.children.update(sub_agents_of(turn.session, erasure.messages))

    async def export(self, subject: Subject) -> Mapping[str, object]:
        workspace = partial(self.gateway.config.workspace, subject.tenant.name)
        return subject.folders("versions", lambda who: versions_of(workspace(who.session)))

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        workspace = self.gateway.config.workspace(erasure.tenant.name, erasure.session)
        return {versions_of(workspace): MOUNT}

    async def kit(self, config: Config, tenant: Tenant) -> TenantTools:
        kept = self._kits.get(tenant.name)
        if kept and (kept.config is not config or (kept.kit.done() and kept.kit.exception())):
            kept = None
        if kept is None or (kept.kit.done() and abs(time.time() - kept.at) > SKILLS_SECONDS):
            making = self._make_kit(config, tenant, kept.kit.result() if kept else None)
            kept = _Kept(config, time.time(), self.gateway.background.spawn(making))
            self._kits[tenant.name] = kept
        return await asyncio.shield(kept.kit)

    async def _make_kit(
        self, config: Config, tenant: Tenant, last: TenantTools | None
    ) -> TenantTools:
        def make() -> TenantTools:
            skills = skills_of(config, tenant)
            workbench = find_workbench(tenant.packages)
            if last and (last.skills, last.shell.workbench) == (skills, workbench):
                return last
            return TenantTools(config, tenant, skills)

        if self._probe and not self._probe.done():
            await asyncio.wait([self._probe])
        return await asyncio.to_thread(make)

    async def _drop_child(self, timer: Timer) -> None:
        tenant, session = tenant_and_session(timer.id)
        await self.store.commit(child_ledgers.drop_child(Change().firing(timer), tenant, session))


def _warnings(config: Config, tenant: Tenant) -> Iterator[str]:
    skills = skills_of(config, tenant)
    yield from skills.problems
    for glob in (glob for glob in tenant.tools.auto if not may_name_mcp_tools(glob)):
        yield f'tools.auto has "{glob}", but it covers only MCP tools. See a grant\'s own `auto`.'
    for name, grant in tenant.grants.items():
        if not grant.self_approve and len(tenant.owners) < 2:
            yield f"grants.{name} needs a second person's approval, but there is no second owner."
        for path in (path for path in grant.mounts if not path.exists()):
            yield f"grants.{name} mounts {path}, which does not exist."
    if os.geteuid() == 0 and tenant.sandbox != "none":
        for folder in (config.shared_dir(tenant.name), *skills.read_only.values()):
            if folder.exists() and not folder.stat().st_mode & stat.S_IROTH:
                yield f"Under root, commands cannot read {folder}. Run: chmod -R o+rX {folder}"
