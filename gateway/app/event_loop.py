"""The event loop of a process, whose threads are shared by the rule of `agent.shares`."""

import asyncio
import socket
import sys
from functools import partial
from ipaddress import ip_address
from typing import Any

import uvloop

from agent.shares import Threads

THREADS, LOOK_UPS = 8, 32

_SWITCH_SECONDS = 0.0002


class EventLoop(uvloop.Loop):
    def __init__(self) -> None:
        super().__init__()
        self.set_default_executor(Threads(THREADS, "work"))
        self._look_ups = Threads(LOOK_UPS, "dns")
        # After each of its system calls, the loop waits this long for each thread that computes.
        sys.setswitchinterval(_SWITCH_SECONDS)

    async def getaddrinfo(self, host: Any, port: Any, **options: int) -> Any:
        """libuv gives this two threads, which one person's slow names could hold."""
        look_up = partial(socket.getaddrinfo, host, port, **options)
        if _is_address(host):  # Each new connection asks about the address that it already has.
            return look_up()
        return await asyncio.wrap_future(self._look_ups.submit(look_up))


def _is_address(host: Any) -> bool:
    try:
        ip_address(str(host))
    except ValueError:
        return False
    return True
