"""One lazy connection to one MCP server."""

import asyncio
import contextvars
import importlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from agent.mcp.process import Spawn, spawn_on_host
from agent.mcp.settings import McpServerSettings
from agent.mcp.types import McpError, McpResult, RemoteTool, SignInRequired

if TYPE_CHECKING:
    from httpx2 import Auth
    from mcp import Client

T = TypeVar("T")

CLOSE_SECONDS = 5


class McpConnection:
    """Connects at the first request, and again after the server dies. Any task may use it.

    Every failure is an `McpError`. A request that may have reached the server is never repeated.
    """

    def __init__(
        self, settings: McpServerSettings, spawn: Spawn | None = None, auth: "Auth | None" = None
    ) -> None:
        self.settings, self._auth = settings, auth
        self._spawn = spawn or partial(spawn_on_host, settings)
        self._link: _Link | None = None
        self._links: set[_Link] = set()

    async def list_tools(self) -> list[RemoteTool]:
        await self._load_sdk()
        from agent.mcp import sdk

        return await self._request(sdk.list_tools)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], meta: dict[str, str] | None = None
    ) -> McpResult:
        await self._load_sdk()
        from agent.mcp import sdk

        return await self._request(
            partial(sdk.call_tool, name=name, arguments=arguments, meta=meta)
        )

    async def close(self) -> None:
        """Stop the server and all that it started. A later request would start it again."""
        await asyncio.gather(*(link.close() for link in self._links))

    async def _load_sdk(self) -> None:
        if self._link is None:
            await asyncio.to_thread(importlib.import_module, "agent.mcp.sdk")

    async def _request(self, send: Callable[["Client"], Awaitable[T]], retry: bool = True) -> T:
        from agent.mcp import sdk

        link = self._live_link()
        client = await link.client()
        try:
            async with asyncio.timeout(self.settings.timeout):
                return await send(client)
        except TimeoutError:
            raise McpError(f"no answer came within {self.settings.timeout:g} s") from None
        except (sdk.ConnectionClosedError, sdk.SessionNotFoundError) as error:
            await link.close()
            # A restarted server refuses the old session without running the request.
            if retry and isinstance(error, sdk.SessionNotFoundError):
                return await self._request(send, retry=False)
            raise link.failure() from None
        except Exception as error:
            raise link.failure(error) from error

    def _live_link(self) -> "_Link":
        if self._link is None or self._link.ending.is_set():
            link = self._link = _Link(self.settings, self._spawn, self._auth)
            self._links.add(link)
            link.task.add_done_callback(lambda _: self._links.discard(link))
        return self._link


class _Link:
    """One life of the server, held by a task of its own: the SDK must be left where entered."""

    def __init__(self, settings: McpServerSettings, spawn: Spawn, auth: "Auth | None") -> None:
        self.ending = asyncio.Event()
        self._settled = asyncio.Event()
        self._client: Client | None = None
        self._cause: BaseException = McpError("the connection closed")
        self._last_words = bytearray()
        self._deadline: asyncio.Timeout | None = None
        # It outlives the turn that starts it, so it must not keep that turn's context.
        self.task = asyncio.create_task(
            self._hold(settings, spawn, auth), context=contextvars.Context()
        )

    async def client(self) -> "Client":
        await self._settled.wait()
        if self._client is None:
            raise self.failure()
        return self._client

    def failure(self, error: BaseException | None = None) -> McpError:
        from agent.mcp import sdk

        error = error or self._cause
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = str(error) or type(error).__name__
        if isinstance(error, sdk.AuthorizationRequiredError):
            return SignInRequired(cause)
        said = self._last_words.decode(errors="replace").strip()
        return McpError(f"{cause}; the server's last output: {said}" if said else cause)

    async def close(self) -> None:
        if self._deadline and not self._deadline.expired() and not self.ending.is_set():
            grace = CLOSE_SECONDS if self._client else 0
            self._deadline.reschedule(asyncio.get_running_loop().time() + grace)
        self.ending.set()
        await asyncio.wait([self.task])

    async def _hold(self, settings: McpServerSettings, spawn: Spawn, auth: "Auth | None") -> None:
        from agent.mcp import sdk

        try:
            async with (
                asyncio.timeout(settings.timeout) as self._deadline,
                sdk.connect(
                    settings, spawn, auth, self._last_words, self.ending.set
                ) as self._client,
            ):
                if not self.ending.is_set():
                    self._deadline.reschedule(None)
                self._settled.set()
                await self.ending.wait()
        except Exception as error:
            if not isinstance(error, TimeoutError):
                self._cause = error
            elif self._client is None:
                self._cause = McpError(f"it did not start within {settings.timeout:g} s")
        finally:
            self._client = self._deadline = None
            self.ending.set()
            self._settled.set()
