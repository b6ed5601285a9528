"""How schedules join the daemon."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.run import Run
from gateway.config.schema import Config
from gateway.core.feature import (
    Ability,
    ChatCommand,
    Corrector,
    EntryHandler,
    Feature,
    TimerHandler,
)
from gateway.core.people.team import TOLD_TIMER
from gateway.core.personal_data import Erasure, Inventory, Subject
from gateway.core.turns.turn import Turn
from gateway.features.schedules.awaiting import note_answer
from gateway.features.schedules.batches import Reviser
from gateway.features.schedules.chat import WHOLE_GROUP, schedules_command, tools_for
from gateway.features.schedules.clock_correction import correct_jobs
from gateway.features.schedules.declared import store_declared, timing_warnings
from gateway.features.schedules.personal_data import (
    erase_jobs,
    occurrences_of,
    reminders_sent_for,
    schedules_of,
    schedules_taken,
)
from gateway.features.schedules.results import RESULT_TIMER, RunResults
from gateway.features.schedules.run import RUN, run_job
from gateway.features.schedules.timers import ScheduleTimers
from gateway.store.clock import Correction
from gateway.store.schedules import DUE_TIMER, FULFILLED_TIMER, Jobs

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Schedules(Feature):
    tools = ("schedule", "schedules")

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._jobs = Jobs(self.store)
        self._timers, self._results = ScheduleTimers(gateway), RunResults(gateway)

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        return timing_warnings(config)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("schedules", schedules_command, aside=True)]

    def entries(self) -> Mapping[str, EntryHandler]:
        return {RUN: run_job}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {
            DUE_TIMER: Reviser(self.store, self._timers.fire),
            FULFILLED_TIMER: Reviser(self.store, self._timers.end_watch),
            TOLD_TIMER: partial(note_answer, self.gateway),
            RESULT_TIMER: Reviser(self.store, self._results.look),
        }

    def correctors(self) -> Mapping[str, Corrector]:
        return {DUE_TIMER: self._correct}

    async def configure(self, config: Config) -> None:
        await store_declared(self._jobs, config)
        await self._timers.resume_held(config)

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        advice = "You act later only if you set it up: schedule, for a set time. "
        advice += 'To nag: until="done", and by default cron="0 9,12,15,18 * * *".'
        if turn.session.in_room:
            advice += f' For "remind us", give person="{WHOLE_GROUP}": any member can change that.'
        yield Ability(name="reminders", tool="schedule", advice=advice, setting="schedule_limits")

    async def equip(self, turn: Turn, run: Run) -> None:
        run.tools = [*run.tools, *tools_for(turn)]

    async def give_up(self, turn: Turn) -> None:
        """No apology at each due time: `RunResults` tells the creator once, and on recovery."""
        if turn.entry.kind == RUN:
            turn.ending.replied = True

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.takes_belongings:
            await erase_jobs(self.gateway, erasure)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        return {
            "schedules": await schedules_of(self.gateway, subject.tenant, subject.names[0]),
            "reminders_sent": await reminders_sent_for(self.gateway, subject),
        }

    async def take_stock(self, erasure: Erasure, inventory: Inventory) -> None:
        taken = await schedules_taken(self.gateway, erasure)
        inventory.reminders |= {each.job.id: each.job.text for each in taken}

    def sequels(self, messages: Sequence[Message]) -> Callable[[Message], bool]:
        return occurrences_of(messages)

    async def _correct(self, correction: Correction) -> None:
        await correct_jobs(self._jobs, self.gateway.config, correction)
