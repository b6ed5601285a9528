"""How heartbeats join the daemon."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agent.heartbeat.checklist import UnreadableChecklist, read_checklist
from agent.outcome import Outcome
from agent.run import Run
from agent.tools.versions import MOUNT
from agent.trees import remove_tree
from gateway.config.schema import Config
from gateway.core.feature import (
    ChatCommand,
    Corrector,
    EntryHandler,
    Feature,
    Restriction,
    TimerHandler,
)
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.alerts import NOBODY_TO_ALERT
from gateway.features.heartbeats.commands import ack, snooze
from gateway.features.heartbeats.heartbeat import KIND, TenantHeartbeat
from gateway.features.heartbeats.run import restriction_of
from gateway.features.heartbeats.state import HeartbeatStates
from gateway.features.heartbeats.ticks import Ticks, beat_of
from gateway.features.heartbeats.timers import HeartbeatTimers
from gateway.features.heartbeats.watch import Watch, name_of, pages_folder, watch_in
from gateway.features.tools.file_versions import versions_of
from gateway.ids import SessionId, in_tenant

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Heartbeats(Feature):
    tools = ("heartbeat_report",)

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

    async def restrict(self, turn: Turn, run: Run) -> Restriction | None:
        return restriction_of(beat) if (beat := await beat_of(turn)) else None

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        await self._ticks.allow_asking(turn, outcome)

    async def give_up(self, turn: Turn) -> None:
        await self._ticks.give_up(turn)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        """What was found from the person's context, and all of a watch that has ended."""
        states, tenant = HeartbeatStates(self.store), turn.tenant.name
        if erasure.is_whole and (job_id := watch_in(turn.session)):
            await states.forget(turn.change, in_tenant(tenant, name_of(job_id)))
            pages = pages_folder(turn.config, tenant, turn.session) / job_id
            await asyncio.to_thread(remove_tree, pages)
        watches = await Watch.all_of(self.store, turn.config, turn.tenant, erasure.owner)
        for beat in [*self._with_context_of(erasure), *watches]:
            found = (await states.logbook(beat)).model_dump_json()
            if erasure.takes(found.replace("\\n", " ")):
                await states.forget(turn.change, beat.id)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        config, tenant, states = self.gateway.config, subject.tenant, HeartbeatStates(self.store)
        watches = await Watch.all_of(self.store, config, tenant, subject.names[0])
        pages = subject.folders(
            "pages", lambda who: pages_folder(config, who.tenant, SessionId(who.session))
        )
        return {"watches": {each.job.id: await states.logbook(each) for each in watches}, **pages}

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        found = {pages_folder(self.gateway.config, erasure.tenant.name, erasure.session): "pages"}
        for beat in self._with_context_of(erasure):
            workspace = self.gateway.config.workspace(erasure.tenant.name, beat.session)
            found |= {workspace: beat.name, versions_of(workspace): MOUNT}
        return found

    def _with_context_of(self, erasure: Erasure) -> list[TenantHeartbeat]:
        if not erasure.takes_belongings:
            return []
        beats = TenantHeartbeat.every(self.gateway.config, erasure.tenant)
        return [b for b in beats if b.person and SessionId.of_person(b.person) == erasure.session]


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
