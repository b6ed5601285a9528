"""One tenant's tools. Their schemas are built once, however many tenants there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agent.hooks import Hook
from agent.sandbox import Grant, Sandbox
from agent.skills import SkillError, Skills, SuggestSkills, discover_skills, resolve_skill_tool
from agent.skills.catalog import skills_root
from agent.tools.base import Tool, made_when_called
from agent.tools.bash import Shell
from agent.tools.files import file_tools
from agent.tools.web import web_fetch_tool
from agent.workbench import find_workbench, install_tool
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.turns.policy import grants_of
from gateway.features.tools.file_versions import show_versions, versions_of
from gateway.features.tools.subagents import sub_agent_tool
from gateway.records import Actor


@dataclass(frozen=True)
class RoleTools:
    """What one kind of actor gets."""

    tools: Sequence[Tool]
    hooks: Sequence[Hook]


class TenantTools:
    def __init__(self, config: Config, tenant: Tenant, skills: Skills) -> None:
        """Reads from disk, so call it in a thread."""
        self._tenant, self.skills = tenant, skills
        shell = shell_of(config, tenant)
        read_only = {**shell.read_only, **skills.read_only}
        self.shell = replace(shell, read_only=read_only, on_spawn=show_versions)
        self._has_shell = shell.sandbox.problem() is None
        # A guest can open no file, so a skill that comes with some would only mislead.
        self._guests_skills = Skills({n: s for n, s in skills.by_name.items() if not s.files()})
        self._outfits: dict[tuple[str, ...] | None, RoleTools] = {}

    def outfit(self, actor: Actor) -> RoleTools:
        grants = None if actor.role == "guest" else grants_of(self._tenant, actor)
        if (kind := None if grants is None else tuple(grants)) not in self._outfits:
            self._outfits[kind] = self._outfit(grants)
        return self._outfits[kind]

    def _outfit(self, grants: dict[str, Grant] | None) -> RoleTools:
        """With no `grants`, a guest's."""
        skills = self._guests_skills if grants is None else self.skills
        tools = [] if grants is None else self._working_tools(replace(self.shell, grants=grants))
        if not skills.by_name:
            return RoleTools(tools, ())
        return RoleTools([*tools, resolve_skill_tool(skills)], [SuggestSkills(skills)])

    def _working_tools(self, shell: Shell) -> list[Tool]:
        install, *files = _templates()
        own_files = cache(
            partial(file_tools, shell.read_only, hide=shell.sandbox.hide, versions=versions_of)
        )
        tools = [made_when_called(template, own_files) for template in files]
        if self._has_shell:
            bash = replace(_bash_template(bool(shell.grants)), description=shell.description)
            tools.insert(0, made_when_called(bash, cache(lambda: [shell.tool()])))
            if shell.sandbox.mode != "none":
                tools.append(made_when_called(install, cache(lambda: [install_tool(shell)])))
        if hosts := self._tenant.tools.fetch_hosts:
            tools.append(_web_fetch(hosts))
        return [*tools, sub_agent_tool(list(self._tenant.profiles().values()))]


def shell_of(config: Config, tenant: Tenant, *, on_host: bool = False) -> Shell:
    """Reads from disk."""
    hidden = [*config.files, config.gateway.data_dir, *filter(None, [tenant.mcp_file])]
    url = config.gateway.redis_url
    if url and (redis := urlsplit(url.get_secret_value())).scheme == "unix":
        hidden.append(Path(unquote(redis.path)))
    return Shell(
        sandbox=Sandbox(mode="none" if on_host else tenant.sandbox, hide=hidden),
        read_only={"shared": config.shared_dir(tenant.name)},
        grants=tenant.grants,
        workbench=find_workbench(tenant.packages),
        masker=config.masker,
    )


def skills_folder(config: Config, tenant: Tenant) -> Path:
    """Where the tenant's skills are, or where its first would go."""
    return skills_root(_skills_base(config, tenant), tenant.skills.path) or (
        config.tenant_dir(tenant.name) / "skills"
    )


def skills_of(config: Config, tenant: Tenant) -> Skills:
    rules, base = tenant.skills, _skills_base(config, tenant)
    try:
        skills = discover_skills(base, directory=rules.path, allow=rules.allow)
    except SkillError as error:
        return Skills(problems=(f"{error}.",))
    workspaces = config.workspace(tenant.name, "").resolve()
    for skill in skills.by_name.values():
        if skill.folder.resolve().is_relative_to(workspaces):
            return Skills(problems=(f"Skills are off, as tools can write to {skill.folder}.",))
    return skills.suited_to(shell_of(config, tenant)) if skills.by_name else skills


def _skills_base(config: Config, tenant: Tenant) -> Path:
    home, shared = config.tenant_dir(tenant.name), config.shared_dir(tenant.name)
    is_at_home = tenant.skills.path is not None or (home / "skills").is_dir()
    return home if is_at_home or not (shared / "skills").is_dir() else shared


@cache
def _templates() -> list[Tool]:
    return [install_tool(Shell()), *file_tools()]


@cache
def _bash_template(has_grants: bool) -> Tool:
    return Shell(grants={"any": Grant()} if has_grants else {}).tool()


@lru_cache(maxsize=256)
def _web_fetch(hosts: tuple[str, ...]) -> Tool:
    return web_fetch_tool(hosts)
