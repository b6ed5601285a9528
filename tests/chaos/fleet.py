"""Real `serve` and `worker` processes, restarted when they die."""

import asyncio
import multiprocessing
import os
import signal
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

from tests.chaos.launcher import launch
from tests.chaos.network import Host
from tests.chaos.record import Blow
from tests.chaos.starvation import Starvation
from tests.waiting import until

# Forking from a process that has done the imports makes a hundred restarts cheap.
_FORKS = multiprocessing.get_context("forkserver")
_PRELOADED = [
    "tests.chaos.launcher",
    "gateway.process",
    *("agent.models.openai_sdk", "openai.resources.chat", "httpcore2", "markdown_it"),
    "twilio.rest.api.v2010.account.message",
    *(f"channels.{name}.adapter" for name in ("telegram", "slack", "whatsapp", "zoom")),
]


def _reserved_port():
    """Bound but not listening, so that no stranger gets the port while its process is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


@dataclass(eq=False)
class Member:
    command: str
    log: Path
    host: Host | None = None
    ports: list = field(default_factory=lambda: [_reserved_port(), _reserved_port()])
    process: multiprocessing.Process | None = None
    is_wanted: bool = True
    is_leaving: bool = False
    keeper: asyncio.Task | None = None
    failed_starts: int = 0
    _log_start: int = 0
    _has_started: bool = False

    @property
    def addresses(self):
        address = self.host.address if self.host else "127.0.0.1"
        return [f"{address}:{holder.getsockname()[1]}" for holder in self.ports]

    @property
    def is_up(self):
        if self.process is None or self.is_leaving or self.process.exitcode is not None:
            return False
        if not self._has_started:
            with self.log.open("rb") as log:
                log.seek(self._log_start)
                self._has_started = b"started" in log.read()
        return self._has_started

    def start(self, *arguments):
        self.log.touch()
        self._log_start, self._has_started, self.is_leaving = self.log.stat().st_size, False, False
        self.process = _FORKS.Process(target=launch, args=(self.command, *arguments, self.host))
        self.process.start()

    def signal(self, number):
        if self.process and self.process.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)


class Fleet:
    def __init__(self, folder, tables, record, plan):
        _FORKS.set_forkserver_preload(_PRELOADED)
        self.folder, self.tables, self.record, self.plan = folder, tables, record, plan
        self.members = []
        self.traps = folder / "traps"
        self.traps.mkdir()
        (folder / "clock").write_bytes(struct.pack("d", 0))

    @property
    def up(self):
        return [member for member in self.members if member.is_up]

    def join(self, command, host=None):
        member = Member(command, self.folder / f"{command}-{len(self.members)}.log", host)
        self.members.append(member)
        member.keeper = asyncio.create_task(self._keep(member))
        return member

    async def leave(self, member):
        """SIGTERM, for good."""
        member.is_wanted = False
        await self.drain(member)

    async def drain(self, member):
        await until(lambda: member.is_up, 60)
        process, member.is_leaving = member.process, True
        member.signal(signal.SIGTERM)
        await until(lambda: process.exitcode is not None, 90)

    async def until_all_up(self):
        for member in [member for member in self.members if member.is_wanted]:
            await until(lambda member=member: member.is_up or member.failed_starts > 9, 60)
            assert member.is_up, member.log.read_text()[-1000:]

    def set_clock(self, seconds_ahead):
        with (self.folder / "clock").open("r+b") as file:
            file.write(struct.pack("d", seconds_ahead))

    async def close(self):
        for member in self.members:
            member.keeper.cancel()
            member.signal(signal.SIGKILL)
        await asyncio.gather(*(member.keeper for member in self.members), return_exceptions=True)
        for member in self.members:
            if member.process:
                member.process.join()
            for holder in member.ports:
                holder.close()

    async def _keep(self, member):
        """What systemd or Kubernetes would do."""
        listen, admin_listen = member.addresses
        settings = self.tables["gateway"] | {"listen": listen, "admin_listen": admin_listen}
        config = member.log.with_suffix(".toml")
        config.write_text(tomli_w.dumps(self.tables | {"gateway": settings}))
        environment = os.environ | {"XDG_CACHE_HOME": str(self.folder / "cache")}
        while member.is_wanted:
            member.start(config, self.folder, member.log, self.plan.mutation, environment)
            process, was_up, alive_at = member.process, False, time.monotonic()
            starvation = Starvation(self.record, process.pid, self.plan.lease)
            while process.exitcode is None:
                was_up, alive_at = was_up or member.is_up, time.monotonic()
                starvation.look()
                await asyncio.sleep(0.02)
            if process.exitcode == -signal.SIGKILL:
                self.record.injected["SIGKILL in all"] += 1
                self.record.blows.append(Blow("kill", alive_at, time.monotonic(), process.pid))
            elif was_up and not (member.is_leaving and process.exitcode == 0):
                text = f"{member.log.name} ended with status {process.exitcode}"
                self.record.faults.append(("crashed", text))
            elif not was_up:
                await asyncio.sleep(0.3)  # It found no Redis.
            member.failed_starts = 0 if was_up else member.failed_starts + 1
