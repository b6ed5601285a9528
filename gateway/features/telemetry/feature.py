"""Listens to every run: to time it, and to trace it where a collector is named."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agent import events
from agent.extras import MissingExtra
from agent.run import Run
from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.core.turns.turn import Turn
from gateway.store.timings import count_run

if TYPE_CHECKING:
    from gateway.features.telemetry.traces import Exporter

log = logging.getLogger(__name__)


class Telemetry(Feature):
    _exporter: "Exporter | None" = None

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        if config.gateway.otlp_endpoint and not find_spec("opentelemetry"):
            yield "gateway.otlp_endpoint needs the 'traces' extra, so no traces will be sent."

    async def configure(self, config: Config) -> None:
        endpoint, former = config.gateway.otlp_endpoint, self._exporter
        if endpoint == (former and former.endpoint):
            return
        try:
            self._exporter = await asyncio.to_thread(_exporter, endpoint) if endpoint else None
        except MissingExtra as error:
            log.error("no traces will be sent: %s", error)
        if former:
            self.gateway.background.spawn(asyncio.to_thread(former.close))

    async def equip(self, turn: Turn, run: Run) -> None:
        run.listeners = [*run.listeners, _timer(turn, run.purpose)]
        if self._exporter:
            run.listeners = [*run.listeners, self._exporter.listener(turn, run)]

    async def close(self) -> None:
        if self._exporter:
            await asyncio.to_thread(self._exporter.close)


def _timer(turn: Turn, purpose: str) -> Callable[[events.Event], None]:
    began = time.monotonic()

    def count(event: events.Event) -> None:
        # In the turn's last write: no round trip, and a worker with no listener counts too.
        if isinstance(event, events.AgentEnd) and not event.depth:
            seconds = time.monotonic() - began
            count_run(turn.change, turn.tenant.name, purpose, event.outcome.status, seconds)

    return count


def _exporter(endpoint: str) -> "Exporter":
    from gateway.features.telemetry.traces import Exporter

    return Exporter(endpoint)
