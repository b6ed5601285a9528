"""Erases a session's words in its own turn, so that no other turn is writing meanwhile."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Literal

from agent.memory import Memory, StoreError, Unsupported, own_scope
from agent.messages import Message, Record
from agent.run import Identity
from agent.sessions import SlidingWindow, TokenBudget, erase
from agent.sessions.compaction import MOST_MESSAGES
from agent.sessions.erasure import refill, standing, texts_of, with_answers
from agent.sessions.rows import SUMMARY
from gateway.feature import EntryHandler, Feature
from gateway.media.receiving import remove_copies
from gateway.memory import leftovers
from gateway.memory.compaction import Compaction
from gateway.memory.files import Files
from gateway.memory.indexing import ERASED
from gateway.memory.learning import LEARN
from gateway.memory.scrubbing import ask_for_scrub
from gateway.memory.shelves import Shelves
from gateway.memory.speakers import Speakers, is_chat, speaker
from gateway.records import NOBODY, Entry, room_of
from gateway.store import chores, erasing
from gateway.store.change import Change
from gateway.store.ledger import sessions_named
from gateway.tools.erasing import erase_tasks, tasks_started
from gateway.transcript import TranscriptLine, with_letters
from gateway.turns.turn import Turn

if TYPE_CHECKING:
    from gateway.core import Gateway

KIND = "erase"

_WORD = re.compile(r"[0-9A-Za-z]+")


class Order(Record):
    what: Literal["everything", "speaker", "words", "expired"]
    person: str = ""
    """Whose session it is or, for "speaker", whose messages go."""
    words: str = ""
    before: float | None = None


class Pending(Record):
    session: str
    failure: str = ""


def having(words: str) -> Callable[[str], bool]:
    """Whether a text has these whole words in this order, whatever their case and spacing."""
    phrase = r"\s+".join(map(re.escape, words.split()))
    # A script without spaces has no edges to its words.
    edges = (r"(?<![^\W_])", r"(?![^\W_])") if words.isascii() else ("", "")
    pattern = re.compile(phrase.join(edges), re.IGNORECASE)
    return lambda text: pattern.search(text) is not None


class Erasure(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.pending = self.store.table("erasing", Pending)
        """By the id of the entry that carries the order."""

    def entries(self) -> Mapping[str, EntryHandler]:
        return {KIND: self._handle}

    def order(self, change: Change, tenant: str, session: str, order: Order) -> None:
        entry = Entry(
            kind=KIND, tenant=tenant, session=session, actor=NOBODY, text=order.model_dump_json()
        )
        if order.what == "everything":
            self.store.mailboxes.stop(change, tenant, session)
        self.pending.put(change, tenant, entry.id, Pending(session=session))
        change.post(entry)

    async def carry_out(self, turn: Turn, order: Order) -> None:
        """Safe to do again after a crash. Orders for other sessions go in `turn.change`."""
        tenant, session = turn.tenant.name, turn.session
        if order.what == "everything":
            await leftovers.end_open_work(turn, order.person)
        await self._erase_history(turn, order)
        if is_chat(session):
            async with self.gateway.feature(Shelves).of(turn.tenant) as shelf:
                await shelf.history.catch_up(tenant, session)
        if order.what == "speaker":
            self.gateway.feature(Speakers).leave(turn.change, tenant, order.person, session)
        if is_chat(session) and order.what in ("everything", "words"):
            for child in await sessions_named(self.store, tenant, f"{session}~"):
                self.order(turn.change, tenant, child, order)
            await self._erase_the_rest(turn, order)
        ask_for_scrub(turn.change.signal(ERASED, tenant), turn.config)

    async def chosen_memories(self, turn: Turn, who: Identity, words: str) -> list[Memory]:
        has, scope = having(words), own_scope(who)
        assert scope
        async with self.gateway.feature(Shelves).of(turn.tenant) as shelf:
            memories = await shelf.memory.export(scope)
        return [each for each in memories if any(map(has, (each.content, *each.earlier)))]

    async def give_up(self, turn: Turn) -> None:
        if turn.entry.kind == KIND:
            await self._report(turn)

    async def _handle(self, turn: Turn) -> None:
        await self.carry_out(turn, Order.model_validate_json(turn.entry.text))
        if turn.ending.state == "failed":
            await self._report(turn)
        else:
            self.pending.delete(turn.change, turn.tenant.name, turn.entry.id)

    async def _report(self, turn: Turn) -> None:
        tenant, failure = turn.tenant.name, turn.ending.detail
        self.pending.put(
            turn.change, tenant, turn.entry.id, Pending(session=turn.session, failure=failure)
        )
        text = f"An erasure in {turn.claim.session} did not finish: {failure}"
        await self.gateway.operator.tell(f"erase/{tenant}", text)

    async def _erase_history(self, turn: Turn, order: Order) -> None:
        history, messages = turn.history, await standing(turn.history)
        had_summary = _has_summary(await history.load())
        doomed = await asyncio.to_thread(chosen_messages, messages, order)
        ids = {message.id for message in doomed}
        if order.what != "expired":
            # Before the history, by which a second try finds them.
            has_words = having(order.words) if order.words else None
            if order.what != "everything" and is_chat(turn.session):
                started = tasks_started(doomed)
                await erase_tasks(self.gateway, turn.tenant.name, turn.session, started, has_words)
            await leftovers.withdraw_calls(turn, ids)
            await leftovers.drop_answers(turn, messages, ids, has_words)
        await asyncio.to_thread(remove_copies, turn.workspace, doomed)
        assets = self.gateway.feature(Files).assets(turn.config, turn.tenant.name)
        by_id = order.what in ("speaker", "words")
        await erase(history, ids=ids if by_id else None, before=order.before, assets=assets)
        if (again := turn.claim.attempt > 1) and history.position:
            # The first try may have died before the snapshot that tells the indexes.
            await history.commit(history.seal((), "erase"))
        # Whoever is learning from this session has read what is now gone.
        await self.store.commit(chores.interrupt(Change(), LEARN, turn.claim.session))
        if order.what == "everything" and history.position:
            await history.reset()
        elif (had_summary or again) and not _has_summary(history.messages):
            await self._refill(turn)
        left = (message.created_at for message in messages if message.id not in ids)
        lines = await self._erase_transcript(turn, order, doomed)
        turn.ledger.set_oldest(turn.change, min([*left, *(e.at for e in lines)], default=None))
        if order.what == "everything" or not (history.position or lines):
            erasing.unlist(turn.change, turn.tenant.name, turn.session)
        if order.what != "words":
            erasing.blank_traces(turn.change, leftovers.traced(doomed))

    async def _erase_transcript(
        self, turn: Turn, order: Order, erased: list[Message]
    ) -> list[TranscriptLine]:
        """Return the lines that are left."""
        transcripts, tenant = self.store.transcripts, turn.tenant.name
        lines = await transcripts.read(tenant, turn.session)
        ids = {line.id for line in await asyncio.to_thread(chosen_lines, lines, order, erased)}
        await transcripts.drop(turn.change, tenant, turn.session, ids)
        if order.what == "speaker":
            transcripts.leave(turn.change, tenant, order.person, turn.session)
        return [line for line in lines if line.id not in ids]

    async def _refill(self, turn: Turn) -> None:
        """With too little to call for a new summary at once, so that no model is paid for it."""
        compaction = self.gateway.feature(Compaction)
        limit = compaction.compactor(turn.config, turn.tenant, turn.model_name).limit
        budget, few = TokenBudget(limit // 2), SlidingWindow(MOST_MESSAGES // 2)
        await refill(turn.history, lambda left: few(budget(left)))

    async def _erase_the_rest(self, turn: Turn, order: Order) -> None:
        """What belongs to the session's person or group."""
        tenant, session = turn.tenant.name, turn.session
        who = Identity(tenant=tenant, session=session, person=order.person, group=room_of(session))
        if order.what == "everything":
            await leftovers.erase_of_session(turn)
            if not who.group:
                await leftovers.erase_of_person(turn, order.person)
                self.gateway.names.latest.delete(turn.change, tenant, order.person)
                await self._order_rooms(turn, order.person)
        try:
            await self._erase_memories(turn, who, order)
        except (Unsupported, StoreError) as error:
            turn.fail(f"memories were not erased: {error}", "forget_memories_stay")

    async def _order_rooms(self, turn: Turn, person: str) -> None:
        tenant = turn.tenant.name
        visited = await self.gateway.feature(Speakers).rooms(tenant, person)
        for room in {*visited, *await self.store.transcripts.rooms(tenant, person)}:
            self.order(turn.change, tenant, room, Order(what="speaker", person=person))

    async def _erase_memories(self, turn: Turn, who: Identity, order: Order) -> None:
        chosen = await self.chosen_memories(turn, who, order.words) if order.words else []
        async with self.gateway.feature(Shelves).of(turn.tenant) as shelf:
            if chosen:
                await shelf.memory.discard(chosen[0].scope, chosen)
            if order.what == "everything" and (scope := own_scope(who)):
                await shelf.documents.forget(who)
                await shelf.memory.erase(scope)


def chosen_messages(messages: list[Message], order: Order) -> list[Message]:
    if order.what == "speaker":
        return _with_work(messages, lambda message: speaker(message) == order.person)
    if order.what == "words":
        has = having(order.words)
        return _with_work(messages, lambda message: any(map(has, texts_of(message))))
    return [each for each in messages if order.before is None or each.created_at < order.before]


def chosen_lines(
    lines: list[TranscriptLine], order: Order, erased: list[Message]
) -> list[TranscriptLine]:
    if order.what == "speaker":
        return with_letters(lines, lambda line: line.person == order.person, erased)
    if order.what == "words":
        has = having(order.words)
        return with_letters(lines, lambda line: any(map(has, line.texts)), erased)
    return [line for line in lines if order.before is None or line.at < order.before]


def _with_work(messages: list[Message], chosen: Callable[[Message], bool]) -> list[Message]:
    """With the answers, and the later reports of the tasks that those started."""
    found = with_answers(messages, chosen)
    tasks, ids = tasks_started(found), {message.id for message in found}
    notes = (each for each in messages if each.origin == "note" and each.id not in ids)
    return found + [note for note in notes if not tasks.isdisjoint(_WORD.findall(note.content))]


def _has_summary(messages: Iterable[Message]) -> bool:
    return any(message.origin == SUMMARY for message in messages)
