"""`/forget`, the orders that it gives, and the retention of history."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from agent.outcome import Outcome
from agent.run import Run
from gateway.config.schema import Config
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import ChatCommand, EntryHandler, Feature, TimerHandler
from gateway.core.personal_data import Erasure, Order
from gateway.core.retention import begin_retention, next_look, retention_period
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.history.feature import History
from gateway.features.privacy.erase import Eraser
from gateway.features.privacy.forget_command import FORGOTTEN, ForgetCommand
from gateway.features.privacy.forget_tool import ForgetTool
from gateway.features.privacy.orders import KIND
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.ledger import RedisLedger, sessions_older
from gateway.store.personal_data import drop_dead_letters

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

SESSIONS_A_STEP = 50
"""Each takes a turn, and people's messages must not queue behind thousands."""

_OLD = "old-history"
_STEP_SECONDS = 3


class Privacy(Feature):
    tools = ("forget",)

    def __init__(self, gateway: "Gateway", history: History) -> None:
        super().__init__(gateway)
        self._eraser = Eraser(gateway, history)
        self._forget = ForgetCommand(gateway, self._eraser)
        self._tool = ForgetTool(self._forget)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("forget", self._forget.run)]

    def entries(self) -> Mapping[str, EntryHandler]:
        return {KIND: self._eraser.handle, FORGOTTEN: self._forget.answer}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {_OLD: partial(background_jobs.do, self.store, self._erase_old)}

    async def configure(self, config: Config) -> None:
        kept = {name: tenant.retention.history for name, tenant in config.tenants.items()}
        await begin_retention(self.store, _OLD, kept)

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.session.person and turn.session.is_chat and turn.actor.role != "guest":
            own = [self._tool.tool]
            run.tools = [
                *run.tools,
                *(own if turn.entry.message else withheld(turn, own, NOT_UNASKED)),
            ]

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        if turn.entry.message and outcome.status != "cancelled":
            await self._tool.ask(turn, turn.stop.runs[-1])

    async def give_up(self, turn: Turn) -> None:
        if turn.entry.kind == KIND:
            await self._eraser.report_failure(turn)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        """A question that was never answered holds the words that it asked about."""
        if erasure.order.what in ("everything", "speaker"):
            self._forget.drop_question(turn, erasure.order.person)

    async def _erase_old(self, name: str, lease: Lease) -> Change:
        tenant = self.gateway.config.tenants.get(name)
        if tenant is None or not (kept := tenant.retention.history):
            return Change()
        change = next_look(_OLD, name, kept)
        before = self.store.clock.cutoff(kept)
        sessions = await sessions_older(self.store, name, before, SESSIONS_A_STEP)
        for session in sessions:
            self._eraser.orders.give(change, name, session, Order(what="expired", before=before))
            # Its turn sets the true time. Should that fail, it comes up again next time.
            RedisLedger(self.store, name, session).set_oldest(
                change, before + retention_period(kept)
            )
        if await drop_dead_letters(self.store, name, lambda letter: letter.created_at < before):
            ask_for_scrub(change, self.gateway.config)
        if len(sessions) == SESSIONS_A_STEP:
            background_jobs.ask(change, _OLD, name, _STEP_SECONDS)
        return change
