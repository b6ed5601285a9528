"""`/forget`. It cannot be undone, so it says what will go and waits for a yes."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agent.messages import Message, new_id
from channels.messages import Button, Reply
from gateway.config.sentences import spoken
from gateway.core.feature import Service
from gateway.core.personal_data import Erasure, Order, Subject
from gateway.core.turns.turn import Turn
from gateway.features.privacy.erase import Eraser
from gateway.features.privacy.orders import Pending
from gateway.features.privacy.survey import Survey
from gateway.ids import SessionId, reference
from gateway.problem import OperatorError
from gateway.store.change import Change
from gateway.store.ledger import sessions_named
from gateway.store.log_rewrites import rewrite_log

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

CONFIRM_MINUTES = 5

_EVERYTHING = ("", "all", "everything", "me")
_YES = re.compile(r"yes(?: (?P<code>[0-9a-f]{4})(?P<files> files)?)?")
FORGOTTEN = "forgotten"
"""The entry that answers a yes, once nothing is left."""
_GAP = (
    "[As asked, one matter was erased from this chat, with any memories, reminders and files that "
    "had it. What is left above may have gaps.]"
)
"""Else a request would seem unanswered, or an erased reminder still set."""
_WAIT_SECONDS = 2
"""Then the session's other entries get their turn, since one of them may be what it waits for."""


class ForgetCommand(Service):
    def __init__(self, gateway: "Gateway", eraser: Eraser) -> None:
        super().__init__(gateway)
        self._eraser = eraser

    async def run(self, turn: Turn, typed: str) -> None:
        words = typed.strip(" .!\"'\u201c\u201d\u2018\u2019")
        if not (turn.entry.private or turn.actor.role == "owner"):
            turn.say("command_not_allowed")
        elif yes := _YES.fullmatch(words.lower()):
            await self._confirmed(turn, yes["code"], with_files=bool(yes["files"]))
        elif words.lower() in _EVERYTHING:
            await self.offer(turn, ())
        else:
            await turn.withhold()
            await self.offer(turn, [words])

    def drop_question(self, turn: Turn, person: str) -> None:
        self.store.flags.clear(turn.change, _question(turn, person))

    async def survey(self, turn: Turn, words: Sequence[str]) -> Survey:
        orders = await self._with_kin(turn, _order(turn, words))
        erasures = (Erasure(turn.tenant, *each) for each in orders.items())
        return await Survey.of(self.gateway, erasures, turn.entry.id)

    async def offer(self, turn: Turn, words: Sequence[str], *, by_the_model: bool = False) -> None:
        """Words that the model chose are shown, since their person has not seen them."""
        survey = await self.survey(turn, words)
        if words and survey.is_empty:
            # A yes after this must not confirm an earlier question.
            self.drop_question(turn, turn.actor.person)
            turn.say("forget_nothing")
            return
        order = _order(turn, words).model_copy(update={"files": (*survey.made_and_staying,)})
        flag, asked = _question(turn, turn.actor.person), order.model_dump_json()
        self.store.flags.set(turn.change, flag, CONFIRM_MINUTES * 60, asked)
        listing = survey.told(turn.sentence, in_private=turn.entry.private, briefly=by_the_model)
        question = (
            "forget_words" if words else "forget_person" if turn.entry.private else "forget_room"
        )
        if by_the_model:
            heading = turn.sentence("forget_about", words=" ".join(" / ".join(words).split()))
            listing, question = f"{heading}\n{listing}", "forget_if_confirmed"
        counts = {"messages": survey.count, "memories": len(survey.memories)}
        text = f"{listing}\n\n{turn.sentence(question, minutes=CONFIRM_MINUTES, **counts)}"
        yes = f"/forget yes {_code_of(turn, asked)}"
        choices = {"forget_button": yes} if by_the_model or order.files else {}
        choices |= {"forget_files_button": f"{yes} files"} if order.files else {}
        buttons = tuple(Button(label=turn.sentence(name), command=c) for name, c in choices.items())
        # It quotes what is about to go, so the transcript must not keep its words.
        turn.ending.relays = True
        turn.reply(Reply(text=text, verbatim=True, buttons=buttons))

    async def _confirmed(self, turn: Turn, code: str | None, *, with_files: bool) -> None:
        asked = await self.store.flags.get(_question(turn, turn.actor.person))
        # An old button must not confirm a later question, which may be about everything.
        if asked is None or code not in (None, _code_of(turn, asked)):
            turn.say("forget_unasked")
            return
        order = Order.model_validate_json(asked)
        files = order.files if with_files else ()
        order = order.model_copy(update={"request": turn.entry.id, "files": files})
        self.drop_question(turn, turn.actor.person)
        await self._eraser.carry_out(turn, order)
        for session, its_order in (await self._with_kin(turn, order)).items():
            if session != turn.session:
                self._eraser.orders.give(turn.change, turn.tenant.name, session, its_order)
        if order.words and turn.history.messages:
            turn.ending.messages.append(Message(role="assistant", origin="gateway", content=_GAP))
        if turn.ending.state != "failed":
            _answer_later(turn)

    async def answer(self, turn: Turn) -> None:
        turn.audience.hint = spoken(turn.entry.text) or turn.audience.hint
        primary, pending = await self.store.primary(), await self._pending(turn)
        if any(not each.failure for each in pending):
            _answer_later(turn)
            return
        failures = [each.failure for each in pending]
        try:
            if turn.config.gateway.redis_url is None:
                await rewrite_log(self.store)
        except OperatorError as problem:
            failures.append(str(problem))
        if failures:
            turn.fail("; ".join(failures), "forget_unfinished")
        elif await self._is_final(turn, primary):
            turn.say("forget_done")
        else:
            _answer_later(turn)

    async def _is_final(self, turn: Turn, primary: str) -> bool:
        """Whether no failover can undo what that primary has erased, however long that takes."""
        await self.store.await_replicas(Change().holding(turn.claim.lease), insists=True)
        return primary == await self.store.primary()

    async def _pending(self, turn: Turn) -> list[Pending]:
        """The orders that came of the turn's message, and that have failed or still wait."""
        table, deadline = self._eraser.orders.pending, time.monotonic() + _WAIT_SECONDS
        while True:
            every = (await table.all(turn.tenant.name)).values()
            own = [each for each in every if each.request == turn.entry.id]
            if all(each.failure for each in own) or time.monotonic() > deadline:
                return own
            await asyncio.sleep(0.05)

    async def _with_kin(self, turn: Turn, order: Order) -> dict[SessionId, Order]:
        """For this session, then the room with its threads or the person's earlier histories."""
        if room := turn.session.room:
            threads = await sessions_named(self.store, turn.tenant.name, room.threads_prefix)
            chats = [each for each in threads if each.is_chat]
            return dict.fromkeys([turn.session, room, *chats], order)
        names = Subject.of(turn.tenant, turn.actor.person).names
        plain = order.model_copy(update={"files": ()})  # Those are of this workspace alone.
        theirs = {SessionId.of_person(n): plain.model_copy(update={"person": n}) for n in names}
        return dict([(turn.session, order), *theirs.items()])


def _order(turn: Turn, words: Sequence[str]) -> Order:
    return Order(
        what="words" if words else "everything",
        person=turn.actor.person,
        words=words[0] if words else "",
        or_words=(*words[1:],),
        team=turn.identity.team,
    )


def _answer_later(turn: Turn) -> None:
    """In a turn after this one's last write. It takes over the message, so this must not end it."""
    language = turn.audience.language  # The profile that gave it may be gone by then.
    turn.change.post(turn.entry.model_copy(update={"kind": FORGOTTEN, "text": language}))
    turn.entries[-1] = turn.entry.model_copy(update={"id": new_id()})


def _question(turn: Turn, person: str) -> str:
    return f"forget/{turn.claim.session}/{person}"


def _code_of(turn: Turn, question: str) -> str:
    """Too short to give away the words."""
    return reference(turn.tenant.name, question)[:4]
