"""The event loop of a process, whose threads are shared by the rule of `agent.shares`."""

import asyncio
import socket
import sys
from functools import partial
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
        return await asyncio.wrap_future(self._look_ups.submit(look_up))
