"""Remote servers for a tenant, in this process."""

import socket
from contextlib import asynccontextmanager

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

from tests.agent.mcp.hosting import serving

THINGS = ("invoice", "customer", "product", "coupon", "shipment", "supplier", "review", "ticket")


def shop(large=False):
    server = MCPServer("shop", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def look(url: str = "", note: str = "") -> str:
        """Look at an order."""
        return f"looked at {url}"

    @server.tool()
    def cancel(context: Context) -> str:
        """Call an order off."""
        request = context.request_context
        sender = request.request.headers.get("X-Pulsegate-Sender")
        return f"cancelled for {sender} {(request.meta or {}).get('pulsegate/sender')}"

    @server.tool()
    def refund(cents: int) -> str:
        """Pay money back to a buyer."""
        return f"refunded {cents}"

    def answer(number: int) -> str:
        return f"number {number}"

    for thing in THINGS if large else ():
        for verb in ("create", "get", "list", "update", "delete"):
            server.add_tool(answer, f"{verb}{thing.title()}", description=f"Will {verb} a {thing}.")
    return server


@asynccontextmanager
async def open_shop(site, port=0, **options):
    with socket.create_server(("127.0.0.1", port)) as listener:
        async with serving(shop(**options).streamable_http_app(), listener):
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            site.tenant.setdefault("mcp", {})["shop"] = {"url": url}
            yield
