"""What a tenant's agent may do besides talk."""

import fnmatch
import os
import pkgutil
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from agent.lints import BUILT_IN, Lint
from agent.lints.hook import name_of
from agent.mcp import McpServer, load_mcp_servers
from agent.mcp.search import MOST_LISTED
from agent.mcp.servers_file import located
from agent.profiles import ASSISTANT, Profile
from agent.quota import WORKSPACE_BYTES
from agent.sandbox import Grant
from agent.sandbox.grants import Host
from agent.workbench.package import Package
from gateway.config.people import CoreKeys
from gateway.config.values import ConfigTable, Duration, Many, Name, suggestion

DEFAULT_AGENT = ASSISTANT.name

ToolNames = Callable[[], Collection[str]]
"""Those that the features declare. Called only for a config that names a tool."""


def may_name_mcp_tools(glob: str) -> bool:
    start, *wild = re.split(r"[*?[]", glob)
    return start.startswith("mcp_") or (bool(wild) and "mcp_".startswith(start))


def _names_a_tool(glob: str, info: ValidationInfo) -> str:
    """A misspelt rule would leave the tool that it meant unguarded."""
    context = info.context or {}
    built_in: ToolNames | None = context.get("tool_names")
    if built_in and not may_name_mcp_tools(glob):
        names = [*built_in(), *context.get("actions", ())]
        if not fnmatch.filter(names, glob):
            raise ValueError(f'no tool matches "{glob}". {suggestion(glob, names)}')
    return glob


def _is_of_mcp(glob: str) -> str:
    if not glob.startswith("mcp_"):
        raise ValueError(
            f'"{glob}" must name MCP tools, as "mcp_shop_*" does. An action has its own `roles`'
        )
    return glob


ToolGlob = Annotated[str, AfterValidator(_names_a_tool)]


def lint_named(name: str) -> Lint:
    built_in = {name_of(lint): lint for lint in BUILT_IN}
    if name in built_in:
        return built_in[name]
    if ":" not in name:
        raise ValueError(f'there is no lint "{name}". {suggestion(name, built_in)}')
    try:
        lint: Lint = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f'"{name}" cannot be imported: {error}') from None
    if not callable(lint):
        raise ValueError(f'"{name}" is not a function')
    return lint


def _is_lint(name: str) -> str:
    lint_named(name)
    return name


class ToolRules(ConfigTable):
    ask: Many[ToolGlob] = ()
    """Globs of the tools that ask an owner first."""
    auto: Many[str] = ()
    """Globs of the MCP tools that need not ask."""
    auto_read_only: bool = False
    """True lets the MCP tools that their server marks read-only run without asking."""
    guests: Many[Annotated[str, AfterValidator(_is_of_mcp)]] = ()
    """Globs of the MCP tools that guests get. A guest confirms their own calls."""
    most_listed: int = Field(default=MOST_LISTED, ge=0)
    """Past so many MCP tools, the largest servers' are found by search and not all sent."""
    off: Many[ToolGlob] = ()
    """Globs of the tools that nobody gets."""
    fetch_hosts: Many[Host] = ("*",)
    """The hosts that `web_fetch` and the browser may reach, as in a grant. Named ones are free."""

    def is_off(self, tool: str) -> bool:
        return any(fnmatch.fnmatchcase(tool, glob) for glob in self.off)

    def is_for_guests(self, tool: str) -> bool:
        return any(fnmatch.fnmatchcase(tool, glob) for glob in self.guests)


class SkillRules(ConfigTable):
    path: Path | None = None
    """Their folder, absolute or within the tenant's. Left out: `skills` or `shared/skills`."""
    allow: Many[str] = ()
    """The only skills to offer. Left out, all of them."""


class NamedAgent(ConfigTable):
    description: str = ""
    """Tells the model when to hand work to it."""
    instructions: str = ""
    """Left out, the tenant's."""
    tools: Many[ToolGlob] = ("*",)
    """Globs that narrow the tools of whoever starts it. They never add one."""
    rounds: int | None = Field(default=None, ge=0)
    """Its model calls. Left out or 0: 10 as a sub-agent, and `tasks.rounds` as a task."""
    time: Duration | None = None
    """How long it may take. Left out: a minute as a sub-agent, and `tasks.time` as a task."""


class TaskLimits(ConfigTable):
    per_person: int = Field(default=3, ge=1)
    """Unfinished background tasks that one person may have."""
    in_all: int = Field(default=20, ge=1)
    """Unfinished background tasks that the tenant may have."""
    rounds: Annotated[int, AfterValidator(lambda n: n or 200)] = Field(default=200, ge=0)
    """Model calls in a task, before a closing call without tools. 0 means the default."""
    time: Duration = 3600
    """How long a task may run at a stretch."""
    tokens: int = Field(default=2_000_000, ge=1)
    """Tokens that a task may use in all, with its sub-agents."""


class ToolKeys(CoreKeys):
    tools: ToolRules = ToolRules()
    """Which tools ask first, and which are off."""
    grants: dict[Name, Grant] = {}
    """What a command may reach beyond its workspace, by name."""
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    """With "none", commands run on the host, and each one asks an owner."""
    workspace_mb: int = Field(default=WORKSPACE_BYTES >> 20, ge=1)
    """The most that one conversation's workspace may hold, [if the disk has room](shares.md)."""
    packages: Many[Annotated[str, AfterValidator(lambda text: str(Package.parse(text)))]] = ()
    """What its workbench has besides the office set, such as `scipy` or `npm:pptxgenjs`."""
    skills: SkillRules = SkillRules()
    """Where skills are, and which to offer."""
    mcp_file: Path | None = None
    """An `mcpServers.json`, absolute or beside the config. Its servers join those of `mcp`."""
    mcp: dict[Name, McpServer] = Field(default={}, validate_default=True)
    """MCP servers, by name."""
    agents: dict[Name, NamedAgent] = {}
    """Agents that take sub-tasks and background tasks, besides the built-in `assistant`."""
    tasks: TaskLimits = TaskLimits()
    """The limits on background tasks."""
    lints: Many[Annotated[str, AfterValidator(_is_lint)]] = ()
    """More checks on every answer: a built-in lint's name, or your own "module:function"."""
    constraints: Literal["lazy", "always", "off"] | None = None
    """When a chat request's demands are extracted. Left out, only a task's are."""

    @field_validator("mcp_file")
    @classmethod
    def _beside_the_config(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        return path and _config_folder(info) / os.path.expanduser(path)  # noqa: PTH111

    @field_validator("mcp")
    @classmethod
    def _with_the_files_servers(cls, servers: dict[str, Any], info: ValidationInfo) -> Any:
        servers = {name: located(each, _config_folder(info)) for name, each in servers.items()}
        file = info.data.get("mcp_file")
        return load_mcp_servers(file) | servers if file else servers

    def profiles(self) -> dict[str, Profile]:
        built_in = {DEFAULT_AGENT: NamedAgent(description=ASSISTANT.description)}
        return {
            name: Profile(
                name=name,
                description=agent.description,
                instructions=agent.instructions or self.instructions,
                tools=agent.tools,
                rounds=agent.rounds,
                seconds=agent.time,
            )
            for name, agent in (built_in | self.agents).items()
        }


def _config_folder(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder") or Path.cwd()
