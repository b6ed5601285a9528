"""Keeps a large server's tools out of the prompt until the model looks for one.

The list of tools begins the prompt, so it must not change. What is found is told in a result, and
is called through `mcp_call`.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from agent.dispatch import parse_arguments
from agent.hooks import Hook
from agent.mcp.offering import McpTool
from agent.messages import ToolCall
from agent.models.base import Request, ToolSpec
from agent.run import Run
from agent.search.words import query_terms, terms
from agent.tools.arguments import as_meant
from agent.tools.base import LASTING, Tool, ToolContext, ToolError, ToolResult, tool
from agent.tools.policy import waived

FIND, CALL = "mcp_find", "mcp_call"
MOST_LISTED = 30
MOST_FOUND = 5
MOST_FOUND_CHARS = 12_000
MOST_NAMED = 40


class ToolSearch(Hook):
    """Give the run `search_tools()` too. Without them, the model is shown every tool.

    List it before any hook that judges calls, so that those see the tool that is meant.
    """

    def __init__(self, most_listed: int = MOST_LISTED) -> None:
        self._most_listed = most_listed

    async def before_model(self, request: Request, run: Run) -> Request:
        own = [each for each in request.tools if each.name in (FIND, CALL)]
        unlisted = self._unlisted(request.tools) if len(own) == 2 else {}
        tools = [
            each
            for each in request.tools
            if each not in own and not (isinstance(each, McpTool) and each.server in unlisted)
        ]
        if unlisted:
            find, call = search_tools()
            servers = ", ".join(f"{server} ({count})" for server, count in unlisted.items())
            tools += [replace(find, description=f"{find.description} Servers: {servers}."), call]
        return replace(request, tools=tools)

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        if call.name != CALL:
            return waived(call) if call.name == FIND else call
        given = parse_arguments(call)
        name, arguments = given.get("name"), given.get("arguments", {})
        if not (meant := next((each for each in _offered(run) if each.name == name), None)):
            raise ToolError(f"There is no tool named {name!r}. Look for one with {FIND}.")
        if not isinstance(arguments, dict) or given.keys() - {"name", "arguments"}:
            raise ToolError("Put the tool's own arguments in `arguments`, as an object.")
        if meant.refusal:
            raise ToolError(meant.refusal)
        written = json.dumps(as_meant(arguments, meant.parameters), ensure_ascii=False)
        return call.model_copy(update={"name": meant.name, "arguments": written})

    def _unlisted(self, tools: Sequence[ToolSpec]) -> dict[str, int]:
        """Whole servers, the largest first, with how many tools each has."""
        counts = Counter(each.server for each in tools if isinstance(each, McpTool))
        unlisted: dict[str, int] = {}
        for server, count in counts.most_common():
            if counts.total() - sum(unlisted.values()) > self._most_listed:
                unlisted[server] = count
        return unlisted


@cache
def search_tools() -> tuple[Tool, Tool]:
    return tool(_find, name=FIND, side_effects=False), tool(_call, name=CALL)


async def _find(query: str, context: ToolContext) -> str | ToolResult:
    """Find more tools, by English words for what they do."""
    tools = _offered(context.run)
    if not (ranked := _ranked(query, tools)):
        names = ", ".join(each.name for each in tools[:MOST_NAMED])
        return f"No tool matches. Try other words, or a server's name. Some tools: {names}"
    loaded = [each.content for each in await context.run.messages() if each.role == "tool"]
    lines, room = [f"Call these with {CALL}:"], MOST_FOUND_CHARS
    while ranked and len(lines) <= MOST_FOUND and room > 0:
        found = ranked.pop(0)
        told = f"{found.name}: {found.description}\n{json.dumps(dict(found.parameters))}"
        lines.append(f"{found.name}: see above." if any(told in text for text in loaded) else told)
        room -= len(told)
    if ranked:
        lines.append(f"Search by name for: {', '.join(each.name for each in ranked[:MOST_NAMED])}")
    return ToolResult("\n\n".join(lines), details={LASTING: True})


async def _call(name: str, arguments: dict[str, Any] = {}) -> str:  # noqa: B006
    """Call a tool that mcp_find gave."""
    raise TypeError("The run has no ToolSearch hook.")


def _offered(run: Run) -> list[McpTool]:
    return [each for each in run.tools if isinstance(each, McpTool)]


def _ranked(query: str, tools: Sequence[McpTool]) -> list[McpTool]:
    """A rare word counts for more than a common one, and one in the name for most."""
    if named := [each for each in tools if each.name == query.strip()]:
        return named
    weights = {each: _weights(each.name, each.description) for each in tools}
    scores = dict.fromkeys(tools, 0.0)
    for term in query_terms(query):
        having = [each for each in tools if term in weights[each]]
        for each in having:
            scores[each] += weights[each][term] * math.log(1 + len(tools) / len(having))
    return sorted(filter(scores.__getitem__, tools), key=scores.__getitem__, reverse=True)


@lru_cache(maxsize=4096)
def _weights(name: str, description: str) -> dict[str, int]:
    spaced = "".join(f" {letter}" if letter.isupper() else letter for letter in name)
    return dict.fromkeys(terms(description), 1) | dict.fromkeys(terms(f"{name} {spaced}"), 3)
