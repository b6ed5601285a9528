"""Erases a session's words in its own turn, so that no other turn is writing meanwhile."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from agent.memory import StoreError, Unsupported, own_scope
from agent.messages import Message, Record
from agent.sessions import SlidingWindow, TokenBudget, erase
from agent.sessions.compaction import MOST_MESSAGES
from agent.sessions.erasure import refill, standing
from agent.sessions.rows import SUMMARY
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.delivery.overflow import remove_answers
from gateway.core.feature import EntryHandler, Feature
from gateway.core.turns.turn import Turn
from gateway.features.files.assets import SessionAssets
from gateway.features.files.inbound import remove_copies
from gateway.features.history.compaction import Compaction
from gateway.features.history.speakers import Speakers
from gateway.features.memory.index_upkeep import ERASED
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.memory.learning import LEARN
from gateway.features.privacy import leftovers
from gateway.features.privacy.holdings import Holdings
from gateway.features.privacy.orders import Order, chosen_lines
from gateway.features.privacy.words import having
from gateway.features.tasks.personal_data import erase_tasks, tasks_started
from gateway.features.tools.subagents import sub_agents_of
from gateway.records import NOBODY, EntryKind
from gateway.store import background_jobs, personal_data
from gateway.store.change import Change
from gateway.store.ledger import sessions_named
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

KIND = "erase"
ERASE = EntryKind[Order](KIND, Order.model_dump_json, Order.model_validate_json)


class Pending(Record):
    session: str
    failure: str = ""
    request: str = ""


class Erasure(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.pending = self.store.table("erasing", Pending)
        """By the id of the entry that carries the order."""

    def entries(self) -> Mapping[str, EntryHandler]:
        return {KIND: self._handle}

    def order(self, change: Change, tenant: str, session: str, order: Order) -> None:
        entry = ERASE.entry(order, tenant=tenant, session=session, actor=NOBODY)
        if order.what == "everything":
            self.store.mailboxes.stop(change, tenant, session)
        self.pending.put(change, tenant, entry.id, Pending(session=session, request=order.request))
        change.post(entry)

    async def carry_out(self, turn: Turn, order: Order) -> None:
        """Safe to do again after a crash. Orders for other sessions go in `turn.change`."""
        tenant, session = turn.tenant.name, turn.session
        if order.what == "everything":
            await leftovers.end_open_work(turn, order.person)
        holdings = Holdings(self.gateway, turn.tenant, session, order)
        await self._erase_history(turn, holdings)
        if session.is_chat:
            async with self.gateway.feature(TenantIndexes).of(turn.tenant) as shelf:
                await shelf.history.catch_up(tenant, session)
        if order.what == "speaker":
            self.gateway.feature(Speakers).leave(turn.change, tenant, order.person, session)
        for other, its_order in (await holdings.further()).items():
            self.order(turn.change, tenant, other, its_order)
        if holdings.are_own:
            await self._erase_the_rest(turn, holdings)
        ask_for_scrub(turn.change.signal(ERASED, tenant), turn.config)

    async def give_up(self, turn: Turn) -> None:
        if turn.entry.kind == KIND:
            await self._report(turn)

    async def _handle(self, turn: Turn) -> None:
        await self.carry_out(turn, ERASE.payload(turn.entry))
        if turn.ending.state == "failed":
            await self._report(turn)
        else:
            self.pending.delete(turn.change, turn.tenant.name, turn.entry.id)

    async def _report(self, turn: Turn) -> None:
        tenant, failure = turn.tenant.name, turn.ending.detail
        request = ERASE.payload(turn.entry).request
        failed = Pending(session=turn.session, failure=failure, request=request)
        self.pending.put(turn.change, tenant, turn.entry.id, failed)
        session = turn.config.session_called(turn.claim.session)
        text = f"An erasure in {session} did not finish: {failure}"
        await self.gateway.operator.tell(f"erase/{tenant}", text)

    async def _erase_history(self, turn: Turn, holdings: Holdings) -> None:
        order, history, messages = holdings.order, turn.history, await standing(turn.history)
        had_summary = _has_summary(await history.load())
        doomed = await holdings.chosen(messages)
        ids = {message.id for message in doomed}
        if order.what != "expired":
            # Before the history, by which a second try finds them.
            has_words = having(order.words) if order.what == "words" else None
            if order.what != "everything" and turn.session.is_chat:
                started = tasks_started(doomed)
                await erase_tasks(self.gateway, turn.tenant.name, turn.session, started, has_words)
            await self._order_helpers(turn, order, doomed)
            await leftovers.withdraw_calls(turn, ids)
            await leftovers.drop_held_parts(turn, order)
            await leftovers.drop_answers(turn, messages, ids, has_words)
            await leftovers.drop_quotations(turn, order)
        await asyncio.to_thread(remove_copies, turn.workspace, doomed)
        if doomed:
            where = turn.config, turn.tenant.name, turn.session
            await asyncio.to_thread(remove_answers, *where, order.before)
        assets = self.gateway.feature(SessionAssets).assets(turn.config, turn.tenant.name)
        by_id = order.what in ("speaker", "words", "own words")
        await erase(history, ids=ids if by_id else None, before=order.before, assets=assets)
        await self.gateway.feature(SessionAssets).drop_strays(turn)
        if (again := turn.claim.attempt > 1) and history.position:
            # The first try may have died before the snapshot that tells the indexes.
            await history.commit(history.seal((), "erase"))
        # Whoever is learning from this session has read what is now gone.
        await self.store.commit(background_jobs.interrupt(Change(), LEARN, turn.claim.session))
        if order.what == "everything" and history.position:
            await history.reset()
        elif (had_summary or again) and not _has_summary(history.messages):
            await self._refill(turn)
        left = (message.created_at for message in messages if message.id not in ids)
        lines = await self._erase_transcript(turn, order, doomed)
        turn.ledger.set_oldest(turn.change, min([*left, *(e.at for e in lines)], default=None))
        if order.what == "everything" or not (history.position or lines):
            personal_data.unlist(turn.change, turn.tenant.name, turn.session)
        if order.words:
            await personal_data.blank_details(
                self.store, turn.change, turn.tenant.name, turn.session, having(order.words)
            )
        else:
            personal_data.blank_traces(turn.change, leftovers.traced(doomed))

    async def _order_helpers(self, turn: Turn, order: Order, doomed: list[Message]) -> None:
        """Stored at once, since only the messages that are about to go lead to them."""
        tenant, change = turn.tenant.name, Change()
        helpers = sub_agents_of(turn.session, doomed)
        for task in tasks_started(doomed):
            helpers.update(
                await sessions_named(
                    self.store, tenant, turn.session.child(f"task-{task}").children_prefix
                )
            )
        for helper in helpers:
            self.order(change, tenant, helper, Order(what="everything", request=order.request))
        await self.store.commit(change)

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

    async def _refill(self, turn: Turn) -> None:
        """With too little to call for a new summary at once, so that no model is paid for it."""
        compaction = self.gateway.feature(Compaction)
        limit = compaction.compactor(turn.config, turn.tenant, turn.model_name).limit
        budget, few = TokenBudget(limit // 2), SlidingWindow(MOST_MESSAGES // 2)
        await refill(turn.history, lambda left: few(budget(left)))

    async def _erase_the_rest(self, turn: Turn, holdings: Holdings) -> None:
        """What belongs to the session's person or group."""
        order, who = holdings.order, holdings.who
        if order.words:
            await holdings.erase_words(turn.change)
        else:
            await leftovers.erase_of_session(turn)
            if not who.group:
                await leftovers.erase_of_person(turn, order.person)
                await leftovers.erase_display_names(turn, order.person)
        try:
            await self._erase_memories(turn, holdings)
        except (Unsupported, StoreError) as error:
            turn.fail(f"memories were not erased: {error}", "forget_memories_stay")

    async def _erase_memories(self, turn: Turn, holdings: Holdings) -> None:
        order, who = holdings.order, holdings.who
        own = await holdings.memories() if order.words else []
        team = await holdings.team_memories()
        async with self.gateway.feature(TenantIndexes).of(turn.tenant) as shelf:
            for chosen in filter(None, (own, team)):
                await shelf.memory.discard(chosen[0].scope, chosen)
            if not order.words and (scope := own_scope(who)):
                await shelf.documents.forget(who)
                await shelf.memory.erase(scope)


def _has_summary(messages: Iterable[Message]) -> bool:
    return any(message.origin == SUMMARY for message in messages)
