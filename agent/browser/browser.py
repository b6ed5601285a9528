"""One person's browser, as the process that starts it sees it."""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from agent.browser.chromium import find_chromium, problem
from agent.browser.jar import Jar
from agent.mcp.installation import find_installation
from agent.models.base import Json
from agent.sandbox import Grant, Sandbox, SandboxError, proxy
from agent.sandbox.mounts import SYSTEM
from agent.sandbox.resident import WATCH_SECONDS, Process, watched
from agent.sandbox.watch import Watch

CALL_SECONDS = 90
THREADS = 512
"""Chromium has over a hundred before it shows a page."""

_DRIVER = Path(__file__).with_name("driver.py")
_LONGEST_ANSWER = 32 << 20


class BrowserError(Exception):
    """The browser has ended, and the next `open` starts another."""


class CannotStart(BrowserError):
    """The text is for the operator."""


class NoPage(BrowserError):
    pass


class Browser:
    """It starts with its first `open`. Calls take their turns."""

    def __init__(self, sandbox: Sandbox, hosts: Sequence[str], jar: Jar | None = None) -> None:
        """`hosts` are as in a grant. With no `jar`, cookies last as long as the browser."""
        limits = replace(sandbox.limits, processes=THREADS)
        self._sandbox = replace(sandbox, mode="bubblewrap", limits=limits)
        self._hosts, self._jar = tuple(hosts), jar
        self._running, self._turn = AsyncExitStack(), asyncio.Lock()
        self._process: Process | None = None
        self._is_closed = False
        self._cookies: list[Json] | None = None
        """Those that both the browser and the jar were last known to have."""

    async def do(self, action: str, **arguments: object) -> Json:
        """Call one of the driver's methods."""
        async with self._turn:
            if self._is_closed:  # Nobody would stop one that it started now.
                raise NoPage
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    return await self._do(action, arguments)
            except BaseException as error:
                await self._end()  # Or its answer would be taken for the next call's.
                if isinstance(error, TimeoutError):
                    raise BrowserError(f"it gave no answer in {CALL_SECONDS} s") from None
                raise

    async def close(self) -> None:
        """Once it returns, nothing more is written to the jar."""
        self._is_closed = True
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
        async with self._turn:
            with suppress(BrowserError):
                await self._end()

    async def _do(self, action: str, arguments: Json) -> Json:
        order: Json = {"action": action, "arguments": arguments}
        # Another process may have had the last turn, or erased the person.
        stored = await asyncio.to_thread(self._jar.load) if self._jar else None
        is_erased = stored is None and self._cookies is not None
        if is_erased or (self._process and self._process.returncode is not None):
            await self._end()
        if stored is not None and stored != self._cookies:
            order["cookies"] = stored
        if self._process is None and action != "open":
            raise NoPage
        answer = await (self._ask(self._process, order) if self._process else self._start(order))
        cookies = answer.pop("cookies")
        if self._jar and cookies != stored:
            try:
                await asyncio.to_thread(self._jar.save, cookies)
            except OSError as error:
                answer["remarks"].append(f"Cookies could not be kept: {error.strerror}.")
                cookies = stored
        self._cookies = cookies if self._jar else None
        return answer

    async def _start(self, order: Json) -> Json:
        try:
            argv, mounts, env = await asyncio.to_thread(_installation)
            grant = Grant(hosts=self._hosts, mounts=mounts)
            launching = self._sandbox.launch(argv, grant=grant, env=env)
            launch = await self._running.enter_async_context(launching)
            watching = watched(launch, [Watch(launch, WATCH_SECONDS)])
            process = self._process = await self._running.enter_async_context(watching)
        except SandboxError as error:
            raise CannotStart(str(error)) from None
        try:
            await self._ask(process, {"action": "ready", "arguments": {}})
        except BrowserError:
            assert process.stderr
            said = (await process.stderr.read()).decode(errors="replace").strip()
            raise CannotStart(f"Chromium did not start: {said[-1500:]}") from None
        return await self._ask(process, order)

    async def _ask(self, process: Process, order: Json) -> Json:
        assert process.stdin
        assert process.stdout
        with suppress(OSError, EOFError, ValueError):
            process.stdin.write(json.dumps(order).encode() + b"\n")
            await process.stdin.drain()
            if (length := int.from_bytes(await process.stdout.readexactly(4))) <= _LONGEST_ANSWER:
                return dict(json.loads(await process.stdout.readexactly(length)))
        raise BrowserError("it crashed")

    async def _end(self) -> None:
        self._process = self._cookies = None
        try:
            await self._running.aclose()
        except SandboxError as error:
            raise BrowserError(str(error)) from None


def _installation() -> tuple[list[str], tuple[Path, ...], dict[str, str]]:
    """The driver's command line, what it must see of the host, and its environment."""
    chromium, playwright = find_chromium(), find_spec("playwright")
    if not (chromium and playwright):
        raise SandboxError(problem())
    arguments = [str(_DRIVER), str(chromium), proxy.VARIABLES["http_proxy"]]
    found = find_installation(sys.executable, arguments)
    packages = Path(str(playwright.origin)).parents[1]
    shown = [*found.mounts, *map(Path, SYSTEM)]
    more = [
        path for path in (packages, chromium.parent) if not any(map(path.is_relative_to, shown))
    ]
    # Debian's launcher reads this folder, and fails if it is empty or missing.
    more += Path("/etc").glob("chromium.d")
    return found.argv, (*found.mounts, *more), {"HOME": "/tmp", "PYTHONPATH": str(packages)}
