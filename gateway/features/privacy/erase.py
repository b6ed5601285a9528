"""Erases a session's words in its own turn, so that no other turn is writing meanwhile."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.sessions import erase
from agent.sessions.erasure import standing
from agent.sessions.rows import SUMMARY
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.feature import Service
from gateway.core.personal_data import Erasure, Order
from gateway.core.retention import scrub_delay
from gateway.core.turns.turn import Turn
from gateway.features.history.feature import History
from gateway.features.privacy import leftovers
from gateway.features.privacy.orders import ERASE, Orders, Pending, further
from gateway.features.privacy.selection import chosen_lines, chosen_messages, files_with_words
from gateway.store import personal_data
from gateway.store.change import Change
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Eraser(Service):
    def __init__(self, gateway: "Gateway", history: History) -> None:
        super().__init__(gateway)
        self.orders = Orders(self.store)
        self._history = history

    async def handle(self, turn: Turn) -> None:
        await self.carry_out(turn, ERASE.payload(turn.entry))
        if turn.ending.state == "failed":
            await self.report_failure(turn)
        else:
            self.orders.pending.delete(turn.change, turn.tenant.name, turn.entry.id)

    async def carry_out(self, turn: Turn, order: Order) -> None:
        """Safe to do again after a crash. Orders for other sessions go in `turn.change`."""
        gateway, messages = self.gateway, await standing(turn.history)
        erasure = Erasure(turn.tenant, turn.session, order)
        erasure.messages.extend(await chosen_messages(gateway, erasure, messages))
        await self._end_open_work(turn, erasure)
        await leftovers.drop_repetitions(turn, erasure, messages)
        await self._erase_history(turn, erasure, messages)
        for other, its_order in (await further(self._history.speakers, erasure)).items():
            self.orders.give(turn.change, turn.tenant.name, other, its_order)
        if erasure.takes_belongings and order.words:
            search = await files_with_words(gateway, erasure)
            await asyncio.to_thread(search.remove, erasure.takes)
        for feature in gateway.features:
            await feature.erase(turn, erasure)
        if erasure.takes_belongings and erasure.is_whole:
            await leftovers.erase_the_rest(turn, erasure)
        if erasure.is_retention and (kept := turn.tenant.retention.history):
            ask_for_scrub(turn.change, turn.config, scrub_delay(kept))
        else:
            ask_for_scrub(turn.change, turn.config)

    async def take_back(self, turn: Turn, messages: list[Message]) -> None:
        """From the history alone, with their open work. The transcript keeps what was said."""
        order = Order(what="undone", person=turn.actor.person)
        await self._end_open_work(turn, Erasure(turn.tenant, turn.session, order, messages))
        had_summary = _has_summary(await turn.history.load())
        assets = self.gateway.files.assets(turn.config, turn.tenant.name)
        await erase(turn.history, ids={each.id for each in messages}, assets=assets)
        if had_summary and not _has_summary(turn.history.messages):
            await self._history.compaction.refill(turn)

    async def report_failure(self, turn: Turn) -> None:
        tenant, failure = turn.tenant.name, turn.ending.detail
        request = ERASE.payload(turn.entry).request
        failed = Pending(session=turn.session, failure=failure, request=request)
        self.orders.pending.put(turn.change, tenant, turn.entry.id, failed)
        session = turn.config.session_called(turn.claim.session)
        text = f"An erasure in {session} did not finish: {failure}"
        await self.gateway.operator.tell(f"erase/{tenant}", text)

    async def _end_open_work(self, turn: Turn, erasure: Erasure) -> None:
        for feature in self.gateway.features:
            await feature.pending(turn, erasure)
        # Stored at once, since only the messages that are about to go lead to them.
        change, whole = Change(), Order(what="everything", request=erasure.order.request)
        for child in erasure.children:
            self.orders.give(change, turn.tenant.name, child, whole)
        if change.steps:
            await self.store.commit(change)

    async def _erase_history(self, turn: Turn, erasure: Erasure, messages: list[Message]) -> None:
        order, history, doomed = erasure.order, turn.history, erasure.messages
        had_summary, ids = _has_summary(await history.load()), {each.id for each in doomed}
        assets = self.gateway.files.assets(turn.config, turn.tenant.name)
        by_id = order.what in ("speaker", "words", "own words")
        await erase(history, ids=ids if by_id else None, before=order.before, assets=assets)
        await self.gateway.files.drop_strays(turn)
        if (again := turn.claim.attempt > 1) and history.position:
            # The first try may have died before the snapshot that tells the indexes.
            await history.commit(history.seal((), "erase"))
        if erasure.is_whole and history.position:
            await history.reset()
        elif (had_summary or again) and not _has_summary(history.messages):
            await self._history.compaction.refill(turn)
        left = (message.created_at for message in messages if message.id not in ids)
        lines = await self._erase_transcript(turn, order, doomed)
        turn.ledger.set_oldest(turn.change, min([*left, *(e.at for e in lines)], default=None))
        if erasure.is_whole or not (history.position or lines):
            personal_data.unlist(turn.change, turn.tenant.name, turn.session)
        if order.words:
            await personal_data.blank_details(
                self.store, turn.change, turn.tenant.name, turn.session, erasure.takes
            )
        else:
            personal_data.blank_traces(turn.change, leftovers.traced(doomed))

    async def _erase_transcript(
        self, turn: Turn, order: Order, erased: list[Message]
    ) -> list[TranscriptLine]:
        """Return the lines that are left."""
        transcripts, tenant = self.store.transcripts, turn.tenant.name

        def spared(lines: list[TranscriptLine]) -> list[TranscriptLine]:
            ids = {line.id for line in chosen_lines(lines, order, erased)}
            return [line for line in lines if line.id not in ids]

        left = await transcripts.edit(tenant, turn.session, spared)
        if order.what != "expired":
            await transcripts.unquote(turn.change, tenant, turn.session)
        if order.what == "speaker":
            transcripts.leave(turn.change, tenant, order.person, turn.session)
        return left


def _has_summary(messages: Iterable[Message]) -> bool:
    return any(message.origin == SUMMARY for message in messages)
