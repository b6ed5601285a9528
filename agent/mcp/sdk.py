"""All that touches the MCP SDK, which is slow to import."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from agent.mcp.process import Spawn
from agent.mcp.settings import McpServerSettings, revealed
from agent.mcp.types import McpError, McpResult, RemoteTool
from agent.messages import Media

__all__ = [
    "AuthorizationRequiredError",
    "ConnectionClosedError",
    "SessionNotFoundError",
    "call_tool",
    "connect",
    "list_tools",
]

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_TOOL_PAGES = 100
EXIT_GRACE_SECONDS = 1

Streams = tuple[Any, Any]


def connect(
    settings: McpServerSettings,
    spawn: Spawn,
    auth: httpx2.Auth | None,
    last_words: bytearray,
    on_end: Callable[[], None],
) -> Client:
    """A client to enter. `last_words` may explain a failure, and `on_end` reports a death."""
    transport: AbstractAsyncContextManager[Streams]
    url, kind, headers = settings.url, settings.transport, revealed(settings.headers)
    if url is None:
        transport = _stdio(spawn, last_words)
    elif kind == "sse" or (kind is None and urlsplit(url).path.rstrip("/").endswith("/sse")):
        transport = sse_client(url, headers, auth=auth, max_sse_event_size=MAX_MESSAGE_BYTES)
    else:
        transport = _http(url, headers, auth, last_words)
    return Client(_watched(transport, on_end), cache=None, validate_tool_results=False)


async def list_tools(client: Client) -> list[RemoteTool]:
    tools: list[RemoteTool] = []
    cursor = None
    for _ in range(MAX_TOOL_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += (
            RemoteTool(
                name=t.name,
                description=t.description or "",
                parameters=t.input_schema,
                read_only=bool(t.annotations and t.annotations.read_only_hint),
            )
            for t in page.tools
        )
        if not (cursor := page.next_cursor):
            return tools
    raise McpError(f"its tool list goes on for more than {MAX_TOOL_PAGES} pages")


async def call_tool(client: Client, name: str, arguments: dict[str, Any], meta: Any) -> McpResult:
    result = await client.call_tool(name, arguments, meta=meta)
    parts = [_read_block(block) for block in result.content]
    return McpResult(
        text="\n".join(part for part in parts if isinstance(part, str)),
        images=tuple(part for part in parts if isinstance(part, Media)),
        structured=result.structured_content,
        is_error=result.is_error,
    )


def _read_block(block: types.ContentBlock) -> str | Media:
    match block.resource if isinstance(block, types.EmbeddedResource) else block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return text
        case (
            types.ImageContent(data=data, mime_type=mime)
            | types.BlobResourceContents(blob=data, mime_type=mime)
        ) if mime and mime.startswith("image/"):
            return Media(mime=mime, data=base64.b64decode(data))
        case types.ResourceLink(name=name, uri=uri):
            return f"[{name}]({uri})"
        case other:
            return f"[{other.mime_type or 'Binary'} content cannot be shown.]"


@asynccontextmanager
async def _http(
    url: str, headers: dict[str, str], auth: httpx2.Auth | None, last_words: bytearray
) -> AsyncIterator[Streams]:
    async def keep_status(response: httpx2.Response) -> None:
        """The SDK's error leaves out the status, which is what tells a bad token from a bad URL."""
        if response.request.method == "POST":
            last_words[:] = b"HTTP %d" % response.status_code if response.is_error else b""

    timeout = httpx2.Timeout(10, read=None)  # the connection times each request itself
    async with (
        httpx2.AsyncClient(
            headers=headers, auth=auth, timeout=timeout, event_hooks={"response": [keep_status]}
        ) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES) as pair,
    ):
        yield pair


@asynccontextmanager
async def _watched(
    transport: AbstractAsyncContextManager[Streams], on_end: Callable[[], None]
) -> AsyncIterator[Streams]:
    """The SDK tells of a dead server only by failing the next call, which would then be lost."""
    forward, received = anyio.create_memory_object_stream[Any]()

    async def relay(source: Any) -> None:
        with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in source:
                await forward.send(message)
        on_end()

    async with transport as (source, sink), anyio.create_task_group() as tasks:
        tasks.start_soon(relay, source)
        yield received, sink
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def _stdio(spawn: Spawn, last_words: bytearray) -> AsyncIterator[Streams]:
    """The SDK's own cannot use a sandbox, buffers without limit, and spares orphaned children."""
    sink, outgoing = anyio.create_memory_object_stream[SessionMessage]()

    async def write(stdin: asyncio.StreamWriter) -> None:
        with outgoing, suppress(ConnectionError, RuntimeError):  # uvloop's word for a closed pipe
            async for item in outgoing:
                line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                stdin.write(line.encode() + b"\n")
                await stdin.drain()

    async def keep_tail(stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(65536):
            last_words[:] = (last_words + chunk)[-600:]

    async with spawn() as process, anyio.create_task_group() as tasks:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        tasks.start_soon(write, process.stdin)
        tasks.start_soon(keep_tail, process.stderr)
        try:
            yield _messages(process.stdout), sink
        finally:
            process.stdin.close()
            with anyio.move_on_after(EXIT_GRACE_SECONDS):
                await process.wait()
            tasks.cancel_scope.cancel()


async def _messages(stdout: asyncio.StreamReader) -> AsyncIterator[SessionMessage]:
    pending = bytearray()
    while chunk := await stdout.read(65536):
        pending += chunk
        if len(pending) > MAX_MESSAGE_BYTES:
            raise McpError(f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB")
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                with suppress(ValueError):  # many servers print a banner or logs here
                    yield SessionMessage(types.jsonrpc_message_adapter.validate_json(line))
