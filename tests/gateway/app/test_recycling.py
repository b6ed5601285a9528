"""A process that leaks must not grow until the host kills it, and starting afresh loses nothing."""

import json
import os
import signal
import socket
import sys
from contextlib import suppress

import psutil
import pytest

from tests.site import ADA, CHECKOUT, MEMBER
from tests.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

LEAKY = f"""#!{sys.executable}
import signal, sys
sys.path.insert(0, {str(CHECKOUT)!r})
from gateway.cli import main
from gateway.app import recycling

recycling.SETTLING_SECONDS, recycling.LOOK_SECONDS = 0, 0.05
leaked = []
signal.signal(signal.SIGUSR1, lambda *_: leaked.append(b"x" * (300 << 20)))
main(sys.argv[1:])
"""


@pytest.fixture
def spawn(site):
    site.use_private_redis()
    site.settings |= {"memory_limit_mb": 300, "drain": "1s", "lease": "60s"}
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{site.platform.user(ADA)}"}
    (program := site.folder / "leaky").write_text(LEAKY)
    program.chmod(0o700)

    async def ready(**options):
        daemon = await site.spawn(program=program, **options)
        assert await site.ask(MEMBER, "Hello") == "echo: Hello"
        return daemon

    return ready


def leak(daemon):
    os.kill(daemon.process.pid, signal.SIGUSR1)


def starts(daemon):
    return [json.loads(line)["event"] for line in daemon.output.splitlines()].count("started")


async def test_a_process_that_has_grown_comes_back_small_and_loses_nothing(spawn, telegram, model):
    daemon, ada = await spawn(), telegram.user(ADA)
    model.hold()
    await telegram.say(ada, "Running")
    await until(lambda: len(model.requests) == 2)

    leak(daemon)
    await until(lambda: "draining" in daemon.output)
    await telegram.say(ada, "Sent meanwhile")
    await until(lambda: starts(daemon) == 2, 60)
    model.release()

    await until(lambda: telegram.replies(ada) == ["echo: Running", "echo: Sent meanwhile"])
    assert psutil.Process(daemon.process.pid).memory_info().rss < 300 << 20
    assert daemon.redis().is_running()
    assert await daemon.terminate() == 0


async def test_systemd_is_not_told_of_a_stop_and_its_watchdog_waits(spawn):
    notices = []

    def heard():
        with suppress(BlockingIOError):
            while True:
                notices.extend(set(systemd.recv(4096).decode().split()) - {"WATCHDOG=1"})
        return len(notices) >= 5

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind("")
        address = "@" + systemd.getsockname()[1:].decode()
        daemon = await spawn(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "60000000"})
        heard()
        leak(daemon)
        await until(heard, 60)

    start = ["READY=1", "WATCHDOG_USEC=60000000"]
    assert notices == [*start, "WATCHDOG_USEC=691000000", *start]


async def test_a_stop_during_the_drain_is_a_stop(site, spawn, telegram, model):
    site.settings["drain"] = "60s"
    daemon = await spawn()
    model.hold()
    await telegram.say(telegram.user(ADA), "Running")
    await until(lambda: len(model.requests) == 2)
    leak(daemon)
    await until(lambda: "draining" in daemon.output)

    daemon.process.terminate()
    model.release()

    await until(lambda: daemon.process.returncode == 0)
    assert (starts(daemon), telegram.replies(telegram.user(ADA))) == (1, ["echo: Running"])


async def test_a_limit_below_what_a_fresh_process_needs_makes_no_restart_loop(
    site, spawn, telegram
):
    site.settings["memory_limit_mb"] = 10
    daemon = await spawn()

    (notice,) = await until(lambda: telegram.replies(telegram.user(ADA)))

    assert "gateway.memory_limit_mb is 10, but a process needs" in notice
    assert await site.ask(MEMBER, "Still there?") == "echo: Still there?"
    assert "recycling" not in daemon.output


async def test_it_waits_while_a_fresh_process_could_not_read_the_config(site, spawn, telegram):
    daemon = await spawn()
    site.settings["retired_key"] = True
    site.write()

    leak(daemon)
    await until(lambda: "is not recycled" in "".join(telegram.replies(telegram.user(ADA))))
    assert await site.ask(MEMBER, "Still there?") == "echo: Still there?"
    del site.settings["retired_key"]
    site.write()

    await until(lambda: starts(daemon) == 2, 60)
