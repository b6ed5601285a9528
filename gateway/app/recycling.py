"""Finds that this process has grown too large, and puts a fresh one in its place."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from gateway.app.reload import NEED_A_RESTART
from gateway.config.errors import BadConfig
from gateway.config.load import load_config
from gateway.core.gateway import Gateway
from gateway.store.clients import StoreError

log = logging.getLogger(__name__)

SETTLING_SECONDS = 3600.0
"""What a process takes in this time it needs, and a fresh one would take again."""
LOOK_SECONDS = 60.0

_SIZES = Path("/proc/self/statm")


async def watch_size(gateway: Gateway, outgrown: asyncio.Event) -> None:
    """Set the event once the process is past its limit and a fresh one would do the same work."""
    await asyncio.sleep(SETTLING_SECONDS)
    settled, told = _resident_mb(), ""
    while True:
        size, limit = _resident_mb(), gateway.config.gateway.memory_limit_mb
        is_due, trouble = size > (limit if settled <= limit else 2 * settled), ""
        if is_due and await asyncio.to_thread(_would_start_alike, gateway):
            log.warning("recycling", extra={"mb": size, "limit_mb": limit})
            outgrown.set()
            return
        if is_due:
            trouble = (
                "A process is past gateway.memory_limit_mb, but is not recycled, since its config "
                "file is broken or has changes that wait for a restart. Run `pulsegate check`."
            )
        elif settled > limit:
            trouble = (
                f"gateway.memory_limit_mb is {limit}, but a process needs {settled} MB. "
                f"Until you raise it, that process is recycled only at {2 * settled} MB."
            )
        with suppress(StoreError):
            if trouble and trouble != told:
                await gateway.operator.tell(f"memory/{'stuck' if is_due else 'limit'}", trouble)
            told = trouble
        await asyncio.sleep(LOOK_SECONDS)


def start_afresh(environment: Mapping[str, str]) -> NoReturn:
    """Run the same command under the same process id, so that no supervisor is needed."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # It stays so until the new one handles it.
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def _resident_mb() -> int:
    """0 but on Linux. `getrusage` would not do: its peak outlasts an exec."""
    with suppress(OSError):
        return int(_SIZES.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
    return 0


def _would_start_alike(gateway: Gateway) -> bool:
    """A running process keeps its last good config. A fresh one has only the file."""
    running = gateway.config
    assert running.path
    try:
        fresh = load_config(running.path, gateway.tools.keys)
    except BadConfig:
        return False
    return fresh.tenants.keys() >= running.tenants.keys() and all(
        getattr(fresh.gateway, key) == getattr(running.gateway, key) for key in NEED_A_RESTART
    )
