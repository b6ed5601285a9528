"""Decides which tool calls wait for a person, and which a role may not make at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from agent.dispatch import parse_arguments
from agent.hooks import Hook
from agent.messages import Message, ToolCall
from agent.run import Run
from agent.sandbox.grants import Grant
from agent.tools.base import Interrupt, ToolError

CONFIRM = "confirm"
"""Marks an interrupt that is for the user to confirm, and not for an owner."""
CALLS_MCP = "It calls an MCP server."
"""The one reason to ask an owner that can be `waived`."""
_USERS_CHOICE = "It acts for the user."
_WAIVED = "waived"


@dataclass(frozen=True, kw_only=True)
class ApprovalPolicy(Hook):
    """List it after every hook that changes calls, so that it judges the call that is made."""

    ask: Sequence[str] = ()
    """Globs of the tools that ask. They win over `auto`."""
    auto: Sequence[str] = ()
    """Globs of the MCP tools that need not ask."""
    confirm: Sequence[str] = ()
    """Globs of the tools that ask the user, in place of an owner. `ask` and `auto` win."""
    grants: Mapping[str, Grant] | None = None
    """Left out, an owner may name any of the shell's grants, and the shell asks by itself."""
    role: str = "owner"
    """The role of whoever the run acts for."""
    sandboxed: bool = True
    """False when commands run on the host, so that each one asks."""

    def __post_init__(self) -> None:
        if any(isinstance(globs, str) for globs in (self.ask, self.auto, self.confirm)):
            raise TypeError('`ask`, `auto` and `confirm` take a list of globs, such as ["write"]')

    async def after_model(self, message: Message, run: Run) -> Message:
        if all(call.resumed is None for call in message.tool_calls):
            return message
        calls = tuple(call.model_copy(update={"resumed": None}) for call in message.tool_calls)
        return message.model_copy(update={"tool_calls": calls})

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        self.check(call)
        return call

    def check(self, call: ToolCall) -> None:
        """Raise `ToolError` if the call is refused, or `Interrupt` if it needs an approval."""
        arguments = parse_arguments(call)
        name = arguments.get("grant") if call.name == "bash" else None
        left_to_the_shell = self.grants is None and self.role == "owner"
        grant = self._grant(name) if name and not left_to_the_shell else None
        reason = self._reason_to_ask(call, arguments, grant)
        if reason and (call.resumed or {}).get("approved") is not True:
            raise Interrupt(
                "Waiting for approval.",
                kind="approval",
                reason=reason,
                tool=call.name,
                arguments=arguments,
                grant=name or None,
                second_person=bool(grant and not grant.self_approve),
                **({CONFIRM: True} if reason == _USERS_CHOICE else {}),
            )

    def _grant(self, name: object) -> Grant:
        grants = self.grants or {}
        usable = {key: grant for key, grant in grants.items() if grant.open_to(self.role)}
        if isinstance(name, str) and name in usable:
            return usable[name]
        raise ToolError(
            f"The grant {name!r} is not open to this user. Theirs: {', '.join(usable) or 'none'}. "
            "Do not look for a way around that: tell them."
        )

    def _reason_to_ask(self, call: ToolCall, arguments: dict[str, Any], grant: Grant | None) -> str:
        tool, command = call.name, arguments.get("command")
        if tool == "bash" and not self.sandboxed:
            return "It runs on the host, with no sandbox."
        if grant and not (isinstance(command, str) and grant.covers(command)):
            return "It uses a grant."
        if _matches(tool, self.ask):
            return "This tool always asks."
        is_mcp = tool.startswith("mcp_")
        if is_mcp and (_matches(tool, self.auto) or (call.resumed or {}).get(_WAIVED)):
            return ""
        if _matches(tool, self.confirm):
            return _USERS_CHOICE
        return CALLS_MCP if is_mcp else ""


def waived(call: ToolCall) -> ToolCall:
    """For an earlier hook: the call is judged as if `auto` listed its tool."""
    return call.model_copy(update={"resumed": {**(call.resumed or {}), _WAIVED: True}})


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
