"""Tools from Model Context Protocol servers. The SDK is loaded at the first connection."""

from agent.mcp.connection import McpConnection
from agent.mcp.offering import McpTool
from agent.mcp.pins import Pins
from agent.mcp.pool import McpPool
from agent.mcp.servers_file import load_mcp_servers
from agent.mcp.settings import McpServer, McpServerSettings
from agent.mcp.tools import McpTools
from agent.mcp.types import McpError, McpResult, RemoteTool

__all__ = [
    "McpConnection",
    "McpError",
    "McpPool",
    "McpResult",
    "McpServer",
    "McpServerSettings",
    "McpTool",
    "McpTools",
    "Pins",
    "RemoteTool",
    "load_mcp_servers",
]
