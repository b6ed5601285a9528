"""A program that stays, and is talked to through its standard streams."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace

from agent.sandbox.errors import SandboxError
from agent.sandbox.family import kill_group
from agent.sandbox.launch import Launch
from agent.sandbox.process import yielding
from agent.sandbox.watch import Watch

WATCH_SECONDS = 1

Process = asyncio.subprocess.Process


@asynccontextmanager
async def watched(launch: Launch, watches: Sequence[Watch]) -> AsyncIterator[Process]:
    """Like `piped`, but it gives way to us, and is stopped if it takes more than its share."""
    command, *args = yielding(launch)
    try:
        with ExitStack() as watching:
            async with piped(replace(launch, command=command, args=args)) as process:
                for watch in watches:
                    watching.enter_context(watch.over(process.pid))
                yield process
    finally:
        for watch in watches:
            if watch.complaint:
                raise SandboxError(f"it was stopped: {watch.complaint}")


@asynccontextmanager
async def piped(launch: Launch) -> AsyncIterator[Process]:
    """Leaving the block kills all that it started."""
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
