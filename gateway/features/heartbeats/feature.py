"""How heartbeats join the daemon."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from agent.heartbeat.checklist import UnreadableChecklist, read_checklist
from agent.outcome import Outcome
from agent.run import Run
from gateway.config.schema import Config
from gateway.core.feature import ChatCommand, Corrector, EntryHandler, Feature, TimerHandler
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.alerts import NOBODY_TO_ALERT
from gateway.features.heartbeats.commands import ack, snooze
from gateway.features.heartbeats.heartbeat import KIND, TenantHeartbeat
from gateway.features.heartbeats.run import narrow
from gateway.features.heartbeats.ticks import Ticks, beat_of
from gateway.features.heartbeats.timers import HeartbeatTimers

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Heartbeats(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._ticks, self._timers = Ticks(gateway), HeartbeatTimers(gateway)

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        return (warning for beat in TenantHeartbeat.every(config) for warning in _warnings(beat))

    def commands(self) -> Iterable[ChatCommand]:
        return [
            ChatCommand("ack", ack, ("owner", "member"), aside=True),
            ChatCommand("snooze", snooze, ("owner", "member"), aside=True),
        ]

    def entries(self) -> Mapping[str, EntryHandler]:
        return {KIND: self._ticks.run}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {KIND: self._timers.fire}

    def correctors(self) -> Mapping[str, Corrector]:
        return {KIND: self._timers.correct}

    async def configure(self, config: Config) -> None:
        await self._timers.plan(config)

    async def equip(self, turn: Turn, run: Run) -> None:
        if beat := beat_of(turn):
            narrow(run, beat)

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        await self._ticks.allow_asking(turn, outcome)

    async def give_up(self, turn: Turn) -> None:
        await self._ticks.give_up(turn)


def _warnings(beat: TenantHeartbeat) -> Iterator[str]:
    """Of a heartbeat that is valid, yet would never tell anyone anything."""
    tenant, settings = beat.tenant, beat.settings
    key = f"tenants.{tenant.name}.{tenant.heartbeat_key(beat.name)}"
    people = tenant.alerted_by(settings)
    ids = (each for p in people for each in (tenant.people[p].ids if p in tenant.people else [p]))
    if not (settings.target == "none" or settings.has_fixed_chat or any(map(tenant.knows, ids))):
        yield f"{key} {NOBODY_TO_ALERT}"
    try:
        is_empty = beat.checklist is not None and not read_checklist(beat.checklist)
    except UnreadableChecklist as error:
        yield f"{key}: {error}"
        return
    if is_empty and (settings.checklist or not settings.check):
        yield f"{key}: its checklist, {beat.checklist}, is missing or empty."
