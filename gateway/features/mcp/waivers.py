"""The calls of MCP tools that need no owner, besides those that `tools.auto` lists."""

import re
from collections.abc import Iterator

from agent.dispatch import parse_arguments
from agent.hooks import Hook
from agent.mcp import McpTool
from agent.messages import ToolCall
from agent.run import Run
from agent.tools.base import Interrupt, ToolContext
from agent.tools.policy import waived
from agent.tools.web import AddressGuard
from gateway.core.turns.turn import Turn
from gateway.features.approvals.allowed_tools import AllowedTools

_IN_TEXT = re.compile(r"(?:https?|wss?|ftps?):[/\\][^\s<>\"]+", re.IGNORECASE)
_TAKES_ONE = re.compile(r"(url|uri|href|link|host|hostname|domain|site)s?$", re.IGNORECASE)
"""The names of parameters. Servers add a missing scheme to those."""


class Waivers(Hook):
    def __init__(self, turn: Turn, allowed: AllowedTools) -> None:
        self._turn, self._allowed = turn, allowed

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        tool = next((each for each in run.tools if each.name == call.name), None)
        if not isinstance(tool, McpTool) or (call.resumed or {}).get("approved"):
            return call
        is_free = await self._is_free(tool) and await _has_only_free_addresses(call, run)
        return waived(call) if is_free else call

    async def _is_free(self, tool: McpTool) -> bool:
        tenant, actor = self._turn.tenant, self._turn.actor
        if tool.read_only and tenant.tools.auto_read_only:
            return True
        return actor.role != "guest" and await self._allowed.has(
            tenant.name, actor.person, tool.name
        )


async def _has_only_free_addresses(call: ToolCall, run: Run) -> bool:
    """A tool that only reads can still carry data off, in the address that it reads."""
    guards = [hook for hook in run.hooks if isinstance(hook, AddressGuard)]
    try:
        for address in _addresses(parse_arguments(call)):
            for guard in guards:
                await guard.clear([address], ToolContext(run, call))
    except (Interrupt, ValueError):
        return False
    return True


def _addresses(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _addresses(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _addresses(item, name)
    elif isinstance(value, str):
        text = value.strip()
        is_own_scheme = re.match(r"\w+://", text) and not _IN_TEXT.match(text)
        is_named_so = _TAKES_ONE.search(name) and "." in text and not is_own_scheme
        if is_named_so or text.lower().startswith(("http:", "https:")):
            yield text
        else:
            yield from (found.rstrip(".,;:!?)'") for found in _IN_TEXT.findall(text))
