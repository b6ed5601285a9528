"""The test server over HTTP in this process, which spares a second import of the SDK."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn

from tests.agent.mcp import mcp_server
from tests.waiting import until


@asynccontextmanager
async def serving_http(port=0):
    """Yields the port."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        async with serving(mcp_server.server.streamable_http_app(), listener):
            yield listener.getsockname()[1]


@asynccontextmanager
async def serving(app, listener):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    running = asyncio.create_task(server.serve([listener]))
    try:
        await until(lambda: server.started)
        yield
    finally:
        server.should_exit = True
        await running
