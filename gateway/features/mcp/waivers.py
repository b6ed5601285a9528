"""The calls of MCP tools that need no owner, besides those that `tools.auto` lists."""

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


def _addresses(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _addresses(item)
    elif isinstance(value, str) and value.strip().lower().startswith(("http:", "https:")):
        yield value.strip()
