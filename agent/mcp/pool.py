"""Keeps the number of live servers small."""

from collections.abc import Hashable

from agent.mcp.connection import McpConnection
from agent.mcp.types import PoolBusy
from agent.pool import Pool


class McpPool(Pool[Hashable, McpConnection]):
    def refusal(self) -> Exception:
        return PoolBusy("your share of the places for servers is busy")
