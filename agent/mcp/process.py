"""The process behind a stdio server."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from agent.mcp.installation import find_installation
from agent.mcp.settings import McpServer, McpServerSettings, revealed
from agent.mcp.types import McpError
from agent.sandbox import Launch, Sandbox
from agent.sandbox.family import kill_group
from agent.sandbox.launch import PATH
from agent.sandbox.layout import ReadOnly
from agent.sandbox.process import yielding
from agent.sandbox.watch import Watch

WATCH_SECONDS = 1

Process = asyncio.subprocess.Process
Spawn = Callable[[], AbstractAsyncContextManager[Process]]
"""Starts a server with all three streams piped. Leaving the block kills all that it started."""


def spawn_on_host(settings: McpServerSettings) -> AbstractAsyncContextManager[Process]:
    """Run the server with no sandbox, though without this process's secrets."""
    assert settings.command
    env = _inherited() | revealed(settings.env)
    return _spawn(Launch(command=settings.command, args=list(settings.args), env=env, cwd=Path()))


@asynccontextmanager
async def spawn_in_sandbox(
    server: McpServer, sandbox: Sandbox, workspace: Path | None, read_only: ReadOnly
) -> AsyncIterator[Process]:
    assert server.command
    found = await asyncio.to_thread(find_installation, server.command, server.args)
    # The model writes the workspace. A server that took its home or working directory there would
    # load modules and rc files from it, and so lend the model whatever the server is granted.
    granted = server.env or server.hosts or server.mounts
    own = {"HOME": "/tmp", "PATH": ":".join([*map(str, found.programs), PATH])}
    async with sandbox.launch(
        found.argv,
        workspace=workspace,
        read_only=read_only,
        grant=server.grant(*found.mounts),
        env=(_inherited() if sandbox.mode == "none" else own) | revealed(server.env),
        cwd=str(server.cwd.expanduser()) if server.cwd else "/" if granted else ".",
    ) as launch:
        watch = Watch(replace(launch, limits=sandbox.limits), WATCH_SECONDS)
        command, *args = yielding(launch)
        try:
            with ExitStack() as watching:
                async with _spawn(replace(launch, command=command, args=args)) as process:
                    watching.enter_context(watch.over(process.pid))
                    yield process
        finally:
            if watch.complaint:
                raise McpError(f"it was stopped: {watch.complaint}")


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in ("HOME", "LANG", "PATH") if name in os.environ}


@asynccontextmanager
async def _spawn(launch: Launch) -> AsyncIterator[Process]:
    process = await asyncio.create_subprocess_exec(
        launch.command,
        *launch.args,
        env=launch.env,
        cwd=launch.cwd,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        kill_group(process.pid)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await process.communicate()  # the pipes close once drained
