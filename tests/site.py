"""An installation for a test: a config file, fake platforms and a fake model.

site.add_channel(telegram)          # Ada is an owner there, and MEMBER is let in
site.tenant["while_busy"] = "queue"
gateway = await site.start()        # in this process; `site.spawn()` starts a real one
assert await site.ask(ADA, "Hello") == "echo: Hello"
"""

import asyncio
import itertools
import os
import re
import signal
import socket
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import tomli_w
from aiohttp import ClientError, ClientSession

from gateway.app.daemon import working
from gateway.app.installed import open_gateway
from gateway.config.load import load_config
from gateway.store.open import open_store
from tests.fakes.model_server import CONSTRAINTS, LEARNING
from tests.waiting import until

CHECKOUT = Path(__file__).parents[1]
ADA, MEMBER, STRANGER = 1, 2, 3
"""Numbers for `platform.user`."""
SHORT_LEASE = "3s"
"""For tests that wait for a lease to lapse. A loaded machine would lose a shorter one unasked."""
_APOLOGY = re.compile(r"\. Reference: \w+$")


def _own_ports():
    """A range below the ports that the kernel gives out. Holding its first keeps other runs off."""
    with socket.socket() as claim:
        for first in range(12000, 32000, 500):
            with suppress(OSError):
                claim.bind(("127.0.0.1", first))
                break
        yield from itertools.cycle(range(first + 1, first + 500))


_PORTS = _own_ports()


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


@dataclass
class Finished:
    status: int
    out: str
    err: str


class Site:
    def __init__(self, folder, model, redis_url=None):
        self.folder, self.model = folder, model
        model.set_aside(LEARNING, CONSTRAINTS)
        self.path = folder / "pulsegate.toml"
        self.data_dir = folder / "data"
        self.url, self.admin_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.settings = {
            "listen": self.url.removeprefix("http://"),
            "admin_listen": self.admin_url.removeprefix("http://"),
            "public_url": self.url,
            "data_dir": str(self.data_dir),
        } | ({"redis_url": redis_url} if redis_url else {})
        self.tenant = {"people": {"ada": {"role": "owner", "ids": []}}}
        self.tables = {
            "gateway": self.settings,
            "models": {"default": model.settings()},
            "tenant_defaults": {},
            "tenants": {"acme": self.tenant},
        }
        self.platform = None
        """The first one added."""
        self.gateway = None
        self._running = AsyncExitStack()
        self._daemons = []
        self._log_numbers = itertools.count()

    def add_channel(self, platform, tenant="acme"):
        """Return the channel's table."""
        table = self.tables["tenants"].setdefault(tenant, {})
        channel = platform.settings | {"allow": [platform.user(MEMBER)]}
        table.setdefault("channels", {})[platform.name] = channel
        ada = table.setdefault("people", {}).setdefault("ada", {"role": "owner", "ids": []})
        ada["ids"].append(f"{platform.name}:{platform.user(ADA)}")
        platform.webhook_url = f"{self.url}/hooks/{tenant}/{platform.name}"
        self.platform = self.platform or platform
        return channel

    def use_private_redis(self):
        del self.settings["redis_url"]

    def write(self):
        # In one step, because another command may be reading it.
        fresh = self.path.with_suffix(".new")
        fresh.write_text(tomli_w.dumps(self.tables))
        fresh.replace(self.path)
        return self.path

    # In this process

    async def start(self, *, listens=True):
        """Start a daemon, and wait until each bot is set up or has failed."""
        config = load_config(self.write())
        store = await self._running.enter_async_context(open_store(config.gateway))
        gateway = await self._running.enter_async_context(open_gateway(config, store))
        await self._running.enter_async_context(working(gateway, listens=listens))
        await until(lambda: all(bot.fault is not None for bot in gateway.bots))
        self.gateway = gateway
        return gateway

    async def stop(self):
        await self._running.aclose()
        self.gateway = None

    async def reload(self):
        await self.gateway.apply(load_config(self.write()))

    async def drain(self):
        """Wait until platforms have been polled, every turn has ended and every letter has gone."""
        store, tenants = self.gateway.store, list(self.gateway.config.tenants)

        async def quiet():
            loads = (await store.reports.loads(tenants)).values()
            return not any(load.running or load.waiting or load.undelivered for load in loads)

        for _ in range(3):
            await asyncio.sleep(0.03)
            await until(quiet)

    async def ask(self, person, text, *, on=None, fails=False, **where):
        """Write as the person with that number, and return the next reply in that chat.

        It is an apology only if `fails`: what a test looks for is absent from every apology.
        """
        platform = on or self.platform
        sender = platform.user(person)
        chat = where.get("room") or sender
        before = len(platform.replies(chat))
        await platform.say(sender, text, **where)
        await until(lambda: len(platform.replies(chat)) > before)
        reply = platform.replies(chat)[before]
        assert bool(_APOLOGY.search(reply)) == fails, reply
        return reply

    async def get(self, path):
        """The public listener's status for a path, or 0."""
        with suppress(ClientError):
            async with ClientSession() as http, http.get(self.url + path) as response:
                return response.status
        return 0

    # As real processes

    async def spawn(self, command="serve", *, wait=True, env=None, program=None):
        self.write()
        log = self.folder / f"daemon-{next(self._log_numbers)}.log"
        with log.open("wb") as output:
            process = await self._process(
                [command],
                env,
                program,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        daemon = Daemon(process, log)
        self._daemons.append(daemon)
        if wait:
            await until(lambda: "started" in daemon.output or process.returncode is not None, 60)
            assert process.returncode is None, daemon.output
        return daemon

    async def run(self, *arguments, stdin="", env=None):
        """Run a `pulsegate` command with this config, to its end."""
        self.write()
        pipe = asyncio.subprocess.PIPE
        process = await self._process(arguments, env, None, stdin=pipe, stdout=pipe, stderr=pipe)
        self._daemons.append(Daemon(process, None))
        out, err = await process.communicate(stdin.encode())
        return Finished(process.returncode, out.decode(), err.decode())

    async def close(self):
        self.model.release()
        await self.stop()
        for daemon in self._daemons:
            await daemon.kill()

    async def _process(self, arguments, env, program, **streams):
        own = {"PULSEGATE_CONFIG": str(self.path), "PYTHONPATH": "" if program else str(CHECKOUT)}
        return await asyncio.create_subprocess_exec(
            *([program] if program else [sys.executable, "-m", "gateway"]),
            *arguments,
            cwd=self.folder,
            env=os.environ | own | (env or {}),
            **streams,
        )


class Daemon:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text()

    def children(self):
        with suppress(psutil.Error):
            if self.process.returncode is None:
                return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def redis(self):
        (server,) = [child for child in self.children() if _is_redis(child)]
        return server

    async def terminate(self):
        """SIGTERM, and the exit status."""
        self.process.terminate()
        return await self.process.wait()

    async def kill(self, *, children=True):
        """SIGKILL, for its private Redis and its tools too unless `children` is off."""
        doomed = self.children() if children else []
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGKILL)
        for child in doomed:
            with suppress(psutil.Error):
                child.kill()
        await self.process.wait()


def _is_redis(process):
    with suppress(psutil.Error):
        return process.name() in ("redis-server", "valkey-server")
    return False


class Clock:
    """Moves this process's wall clock, which timers go by. Waits and flags go by Redis's."""

    def __init__(self, time_machine):
        self._machine = time_machine

    def move_to(self, moment):
        self._machine.move_to(moment, tick=True)

    def advance(self, seconds):
        self.move_to(time.time() + seconds)
