"""What belongs to the whole process: signals, logs, limits and its supervisor."""

import asyncio
import logging
import math
import resource
import signal
from collections.abc import Callable
from contextlib import suppress

from gateway.app import collector, systemd
from gateway.app.daemon import working
from gateway.app.installed import InstalledGateway
from gateway.app.recycling import watch_size
from gateway.app.reload import Reloader, start_logs
from gateway.app.watchdog import ListenerWatchdog
from gateway.background import Background, to_next_beat, wait_at_most
from gateway.ops.sandboxes import answering_doctor, warn_of_sandbox
from gateway.problem import OperatorError

log = logging.getLogger(__name__)

_OPEN_FILES = 65536
_CLOSING_SECONDS = 30
_STARTING_SECONDS = 600
_PULSE_SECONDS = 5


async def run_until_signalled(
    gateway: InstalledGateway, *, listens: bool, supervised: bool
) -> Callable[[], bool]:
    """With `supervised`, also end, and in failure, once only a restart can help.

    It ends too when it has grown too large. The result says whether to start afresh. Ask it last
    of all, since a signal calls that off.
    """
    start_logs(gateway)
    _allow_many_connections()
    stop, outgrown = asyncio.Event(), asyncio.Event()
    reloader, hearing = Reloader(gateway), ListenerWatchdog(gateway)
    gateway.vitals["hearing"] = hearing.is_well
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, stop.set)
    loop.add_signal_handler(signal.SIGHUP, reloader.asked.set)
    async with answering_doctor(gateway.store), working(gateway, listens=listens):
        watchers = Background()
        watchers.spawn(_finish_start_up(gateway))
        watchers.spawn(reloader.run())
        watchers.spawn(hearing.run())
        watchers.spawn(watch_size(gateway, outgrown))
        systemd.notify("READY=1")
        systemd.set_watchdog()
        failing = await _keep_pulse(gateway, stop, supervised, outgrown)
        recycles = outgrown.is_set() and not stop.is_set()
        longest = math.ceil(gateway.config.gateway.drain) + _CLOSING_SECONDS
        if recycles:
            systemd.set_watchdog(more_seconds=longest + _STARTING_SECONDS)
        else:
            systemd.notify("STOPPING=1", f"EXTEND_TIMEOUT_USEC={longest * 10**6}")
        if failing:
            log.error("ending, so as to be restarted", extra={"failing": failing})
            signal.alarm(longest)  # What is stuck may never let the drain end.
        await watchers.close()
    if failing:
        raise OperatorError(f"Ended so as to be restarted. Failing: {', '.join(failing)}.")
    return lambda: recycles and not stop.is_set()


async def _finish_start_up(gateway: InstalledGateway) -> None:
    """Messages are being accepted meanwhile."""
    await gateway.models.loaded()
    collector.end_start_up()
    await warn_of_sandbox(gateway.config)


async def _keep_pulse(
    gateway: InstalledGateway, stop: asyncio.Event, supervised: bool, outgrown: asyncio.Event
) -> list[str]:
    """Feed the watchdog while all is well. Return what fails, if that is why it ends."""
    watchdog = systemd.watchdog_seconds()
    while not (stop.is_set() or outgrown.is_set()):
        failing = [name for name, is_well in gateway.vitals.items() if not is_well()]
        if failing and supervised:
            return failing
        if watchdog and not failing:
            systemd.notify("WATCHDOG=1")
        await wait_at_most(to_next_beat(min(_PULSE_SECONDS, (watchdog or math.inf) / 4)), stop)
    return []


def _allow_many_connections() -> None:
    """Each waiting turn and each poll holds a socket, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
