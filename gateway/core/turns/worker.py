"""Runs RQ's wake-ups as tasks on the event loop."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

from gateway.background import Background
from gateway.core.turns.rq_worker import ConcurrentWorker
from gateway.store.clients import StoreError

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, url: str, slots: int, wake: Callable[[str], Coroutine[Any, Any, None]]
    ) -> None:
        loop = asyncio.get_running_loop()
        self._wake = wake
        self._turns = Background()
        self._rq = ConcurrentWorker(
            url, slots, lambda job, session: loop.call_soon_threadsafe(self._begin, job, session)
        )
        self._thread = threading.Thread(target=self._supervise, name="rq-worker", daemon=True)
        self._stopping = False

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    async def stop(self, patience: float) -> None:
        """Take no more work, and give running turns so many seconds before handing them back."""
        if self.is_alive:
            await asyncio.to_thread(self._park)
            await self._turns.close(patience)
            self._stopping = True
            self._rq.interrupt(for_good=True)
            await asyncio.to_thread(self._thread.join, 2)
        self._rq.connection.close()

    def _park(self) -> None:
        deadline = time.monotonic() + 2
        while not self._rq.parked.wait(0.01) and time.monotonic() < deadline:
            self._rq.interrupt(for_good=False)

    def _supervise(self) -> None:
        while True:
            try:
                self._rq.work()
            except StoreError as error:
                log.warning("the RQ worker lost Redis: %s", error)
            if self._stopping:
                return
            time.sleep(0.5)

    def _begin(self, job: str, session: str) -> None:
        turn = self._turns.spawn(self._wake(session))
        turn.add_done_callback(lambda _: self._rq.finish(job))
