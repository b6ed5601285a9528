"""The Redis that Pulsegate runs for itself when it is given none."""

import asyncio
import logging
import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from agent.quota import Volume
from gateway.ids import reference
from gateway.problem import OperatorError
from gateway.store.repair import LogFiles

log = logging.getLogger(__name__)

_FOLDER = "redis"
_LONGEST_SOCKET_PATH = 100
_RESTART_SECONDS = 0.5
_REWRITTEN_BYTES = 64 << 20
_OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
    "hz": "2",
}
MISSING = (
    "Redis is not installed: there is no redis-server or valkey-server on PATH. "
    "Run `sudo apt-get install redis-server` (Debian, Ubuntu) or `brew install redis` (macOS), "
    "or set gateway.redis_url to use one that runs elsewhere."
)


def log_files(data_dir: Path) -> LogFiles:
    return LogFiles(data_dir / _FOLDER)


class PrivateRedis:
    """Whoever holds the folder's lock runs the server. Other processes only connect to it."""

    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / _FOLDER
        _make_private(data_dir, self.folder)
        self.socket = _socket_path(self.folder)
        self.url = f"unix://{quote(str(self.socket))}"
        self._lock = FileLock(self.folder / "lock", thread_local=False)
        self._process: subprocess.Popen[bytes] | None = None

    def take(self, patience: float = 0) -> bool:
        """Start the server, unless another process runs it."""
        try:
            self._lock.acquire(timeout=patience)
        except Timeout:
            return False
        try:
            self._spawn()
        except BaseException:
            self._lock.release()
            raise
        return True

    async def wait_until_ready(self) -> None:
        """Loading a large file takes as long as it takes, so only a silent socket times out."""
        deadline = time.monotonic() + 30
        while (answer := self._ask(b"PING")) != b"+PONG":
            exited = self._process is not None and self._process.poll() is not None
            if exited or (not answer and time.monotonic() > deadline):
                raise OperatorError(self._why_not_started())
            await asyncio.sleep(0.01)
        if self._process:
            # A histogram for each command costs memory and time. Redis 6 would refuse the option.
            self._ask(b"CONFIG SET latency-tracking no")

    async def supervise(self) -> None:
        # A thread of its own, as the wait would hold one of the loop's few for good.
        waiter = ThreadPoolExecutor(1, "redis")
        while self._process:
            status = await asyncio.wrap_future(waiter.submit(self._process.wait))
            log.error("the private Redis exited with status %s; starting it again", status)
            await asyncio.sleep(_RESTART_SECONDS)
            try:
                self._spawn()
            except (OSError, OperatorError) as error:
                log.error("the private Redis cannot be started yet: %s", error)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                # Every write is already on disk.
                self._process.kill()
                self._process.wait()
            self._process = None
        self._lock.release()

    def _spawn(self) -> None:
        binary = _binary()
        # A server that outlived a killed daemon would otherwise share the files with the new one.
        while self._ask(b"SHUTDOWN") is not None:
            time.sleep(0.02)
        LogFiles(self.folder).mend_tail()
        options = _OPTIONS | {"dir": str(self.folder), "unixsocket": str(self.socket)}
        # The log, and its rewrite beside it, must fit in the reserve of a small volume.
        least = min(Volume.of(self.folder).reserve // 4, _REWRITTEN_BYTES)
        options["auto-aof-rewrite-min-size"] = str(least)
        with (self.folder / "redis.log").open("wb") as output:
            self._process = subprocess.Popen(
                [
                    binary,
                    *(word for name, value in options.items() for word in (f"--{name}", value)),
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={},
                # Ctrl-C must reach the daemon alone, which needs Redis while it drains.
                start_new_session=True,
            )

    def _ask(self, command: bytes) -> bytes | None:
        """The server's answer, or None if nothing listens."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2)
            try:
                connection.connect(str(self.socket))
            except OSError:
                return None
            with suppress(OSError):
                connection.sendall(command + b"\r\n")
                return connection.recv(200).strip()
            return b""

    def _why_not_started(self) -> str:
        tail = (self.folder / "redis.log").read_text(errors="replace")[-1000:].strip()
        advice = LogFiles(self.folder).advice(tail, Path(_binary()).name)
        return f"The private Redis did not start. Its log ends:\n{tail}\n\n{advice}".strip()


def _binary() -> str:
    if not (binary := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise OperatorError(MISSING)
    return binary


def _socket_path(folder: Path) -> Path:
    if len(os.fsencode(folder / "socket")) > _LONGEST_SOCKET_PATH:
        folder = Path(tempfile.gettempdir(), f"pulsegate-{reference(str(folder))}")
        _make_private(folder)
    return folder / "socket"


def _make_private(*folders: Path) -> None:
    try:
        for folder in folders:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.is_symlink() or os.geteuid() not in (0, folder.stat().st_uid):
            raise OperatorError(f"{folder} belongs to another user. Run Pulsegate as its owner.")
        folder.chmod(0o700)
    except OSError as error:
        raise OperatorError(
            f"Cannot use {error.filename}: {error.strerror}. "
            "Set gateway.data_dir to a folder that this user can write."
        ) from None
