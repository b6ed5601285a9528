"""Runs one program to its end, and leaves none of its processes behind."""

import asyncio
import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

from agent.sandbox.errors import SandboxError
from agent.sandbox.family import kill_group
from agent.sandbox.launch import Launch
from agent.sandbox.watch import Watch

OnOutput = Callable[[bytes], Awaitable[None]]

CHUNK_BYTES = 1024 * 1024
WATCH_SECONDS = 0.25
_FLOOD_BYTES = 32 * 1024
# Leaves a watcher that kills the process group when our pipe closes, as it does if we are killed.
# On the host nothing else would, nor in the moment in which a sandbox is still being built.
_LIFELINE = "exec 3<&0 </dev/null; (read _ <&3; kill -9 0) >/dev/null 2>&1 & "


async def run(launch: Launch, on_output: OnOutput) -> int:
    """Return the exit code. Cancelling, or our own death, kills the program and its children.

    So does taking more than their share, which the output then says.
    """
    child = _Child(launch)
    try:
        while chunk := await _read(child.output):
            await on_output(chunk)
        code = await asyncio.wrap_future(child.exit_code)
        if complaint := await child.watch.verdict():
            await on_output(f"\n[Stopped: {complaint}.]".encode())
            return code or 1
        return code
    finally:
        child.kill()
        os.close(child.output)


def yielding(launch: Launch, first: str = "") -> list[str]:
    """The command line, such that it gives way to us for the CPU and when memory runs out."""
    script = f'{first}{{ echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null; exec nice "$@" 3<&-'
    return ["/bin/sh", "-c", script, "sh", launch.command, *launch.args]


async def _read(pipe: int) -> bytes:
    # Not `connect_read_pipe`: when that is cancelled, uvloop closes the descriptor twice.
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    chunk = None
    loop.add_reader(pipe, ready.set)
    try:
        while chunk is None:
            await ready.wait()
            ready.clear()
            with suppress(BlockingIOError):  # The command can open its own pipe and read first.
                chunk = os.read(pipe, CHUNK_BYTES)
    finally:
        loop.remove_reader(pipe)
    if len(chunk) > _FLOOD_BYTES and sys.platform == "linux":
        with suppress(OSError):  # A flood is cheaper to take in large pieces.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
    return chunk


class _Child:
    """A process, started and awaited by a thread of its own.

    The kernel kills a sandbox when the thread that started it ends, so that cannot be a pool's.
    `Popen` also spares us the copy of our memory that uvloop's `fork` would make.
    """

    def __init__(self, launch: Launch) -> None:
        self.watch = Watch(launch, WATCH_SECONDS)
        self.pid: Future[int] = Future()
        self.exit_code: Future[int] = Future()
        for promise in (self.pid, self.exit_code):
            promise.set_running_or_notify_cancel()  # So that a cancelled waiter leaves it be.
        self.output, theirs = os.pipe()
        os.set_blocking(self.output, False)
        with suppress(OSError):  # Lets a command that runs as another user open /dev/stderr.
            os.fchmod(theirs, 0o666)
        threading.Thread(target=self._attend, args=(launch, theirs), daemon=True).start()

    def kill(self) -> None:
        """Kill the process group now, or as soon as it has started."""
        if not self.exit_code.done():
            self.pid.add_done_callback(lambda pid: kill_group(pid.result()))

    def _attend(self, launch: Launch, output: int) -> None:
        try:
            process = subprocess.Popen(
                yielding(launch, _LIFELINE),
                env=launch.env,
                cwd=launch.cwd,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self.exit_code.set_exception(SandboxError(f"The command could not start: {error}."))
            return
        finally:
            os.close(output)
        with process:
            self.pid.set_result(process.pid)
            with self.watch.over(process.pid):
                code = process.wait()
                self.kill()
        self.exit_code.set_result(code if code >= 0 else 128 - code)
