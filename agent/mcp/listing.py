"""A server's list of tools, kept so that an ordinary turn starts no server."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from agent.mcp.types import McpError, PoolBusy, RemoteTool, SignInRequired
from agent.messages import Record
from agent.sessions.storage import locked, replace_file

log = logging.getLogger(__name__)

FRESH_SECONDS = 24 * 3600
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 30, 900


class _Saved(Record):
    version: Literal[1] = 1
    fetched_at: float
    tools: tuple[RemoteTool, ...]


class Listing:
    """Only the very first fetch is waited for. Renewals and retries run in the background."""

    def __init__(
        self,
        fetch: Callable[[], Awaitable[list[RemoteTool]]],
        file: Path | None,
        first_wait: float,
        on_fetched: Callable[["Listing"], Awaitable[None]],
    ) -> None:
        self.tools: tuple[RemoteTool, ...] = ()
        self.failure: McpError | None = None
        """Of the last fetch. The tools of an earlier one stay."""
        self._fetch, self._file, self._first_wait = fetch, file, first_wait
        self._on_fetched = on_fetched
        self._task: asyncio.Task[None] | None = None
        self._due = self._wait_until = 0.0
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._read_stamp = 0

    @property
    def is_due(self) -> bool:
        self._read_if_newer()
        return time.time() >= self._due

    def renew(self) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._renew(), context=contextvars.Context())
        return self._task

    async def first_fetch(self, since: float) -> None:
        """`since` is when the caller began to wait, for this list or another."""
        self._wait_until = self._wait_until or since + self._first_wait
        if self._task and not self._due and (left := self._wait_until - time.monotonic()) > 0:
            await asyncio.wait([self._task], timeout=left)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _read_if_newer(self) -> None:
        """Another process may have fetched it, as the one that installs the server does."""
        # A file that is damaged or of another version is only a cache miss.
        with suppress(OSError, ValueError):
            if self._file and (stamp := self._file.stat().st_mtime_ns) != self._read_stamp:
                self._read_stamp = stamp
                saved = _Saved.model_validate_json(self._file.read_bytes())
                self.tools, self.failure = saved.tools, None
                self._due = saved.fetched_at + FRESH_SECONDS

    async def _renew(self) -> None:
        self._read_if_newer()
        try:
            tools = await self._fetch()
        except PoolBusy:
            self._due = time.time() + FIRST_RETRY_SECONDS
            return
        except SignInRequired as error:
            self.failure, self._due = error, time.time() + FRESH_SECONDS
        except McpError as error:
            self.failure, self._due = error, time.time() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, LAST_RETRY_SECONDS)
        else:
            self.tools, self.failure = tuple(tools), None
            self._due, self._retry_seconds = time.time() + FRESH_SECONDS, FIRST_RETRY_SECONDS
            if self._file:
                saved = _Saved(fetched_at=time.time(), tools=self.tools)
                await asyncio.to_thread(_save, self._file, saved)
        await self._on_fetched(self)


def _save(file: Path, saved: _Saved) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file.parent):
            replace_file(file, [saved.model_dump_json().encode()])
    except OSError as error:
        log.warning("could not keep a list of MCP tools: %s", error)
