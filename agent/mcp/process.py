"""The process behind a stdio server."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.mcp.installation import Installation, find_installation
from agent.mcp.pins import Pins
from agent.mcp.reach import HOME, Reach, reach_of
from agent.mcp.settings import McpServer, McpServerSettings, revealed
from agent.mcp.types import Caller
from agent.sandbox import Grant, Launch, Sandbox, root
from agent.sandbox.disk import DiskMeter
from agent.sandbox.launch import PATH
from agent.sandbox.layout import ReadOnly
from agent.sandbox.resident import WATCH_SECONDS, Process, piped, watched
from agent.sandbox.watch import Watch

Spawn = Callable[[], AbstractAsyncContextManager[Process]]
"""Starts a server with all three streams piped. Leaving the block kills all that it started."""


def spawn_on_host(settings: McpServerSettings) -> AbstractAsyncContextManager[Process]:
    """Run the server with no sandbox, though without this process's secrets."""
    assert settings.command
    env = _inherited() | revealed(settings.env)
    return piped(Launch(command=settings.command, args=list(settings.args), env=env, cwd=Path()))


@asynccontextmanager
async def spawn_in_sandbox(
    server: McpServer, sandbox: Sandbox, caller: Caller, read_only: ReadOnly, pins: Pins | None
) -> AsyncIterator[Process]:
    on_host = sandbox.mode == "none"
    with ExitStack() as stack:
        home = caller.home or Path(stack.enter_context(TemporaryDirectory()), "home")
        at = home if on_host else HOME
        found, reach = await asyncio.to_thread(_prepare, server, sandbox, pins, home, at)
        own = {"HOME": str(at), "PATH": ":".join([*map(str, found.programs), PATH])}
        # The model writes the workspace. A server that took its home or working directory there
        # would load modules and rc files from it, and so lend the model whatever it is granted.
        granted = server.env or reach.hosts or reach.mounts or reach.writable
        cwd = server.cwd.expanduser() if server.cwd else None
        mounts = (*found.mounts, *reach.mounts, *filter(None, [cwd]))
        async with sandbox.launch(
            found.argv,
            workspace=caller.workspace,
            read_only=read_only,
            grant=Grant(hosts=tuple(reach.hosts), mounts=mounts),
            writable={at: home} | {path: path for path in reach.writable},
            env=(_inherited() if on_host else own) | reach.env,
            cwd=str(cwd or (at if granted else ".")),
        ) as launch:
            # A watch meters one folder, so the home has its own.
            disk = await asyncio.to_thread(DiskMeter, home)
            of_home = replace(launch, workspace=home, disk=disk, limits=None, loans=())
            launches = replace(launch, limits=sandbox.limits), of_home
            async with watched(
                launch, [Watch(each, WATCH_SECONDS) for each in launches]
            ) as process:
                yield process


def _prepare(
    server: McpServer, sandbox: Sandbox, pins: Pins | None, home: Path, at: Path
) -> tuple[Installation, Reach]:
    assert server.command
    root.make_workspace(home)
    if pins and (package := server.package):
        program, reach = str(pins.program(package)), reach_of(server, package, sandbox, at)
        reach.env |= pins.variables(package, reach.env)
    else:
        program, reach = server.command, Reach.as_written(server)
    return find_installation(program, reach.args), reach


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in ("HOME", "LANG", "PATH") if name in os.environ}
