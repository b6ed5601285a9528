"""Takes a person's last message and its answer out of the history, for good or to try again."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING

from agent.messages import Message, Record
from agent.notes import is_note, stored_note
from agent.run import Run
from agent.sessions.erasure import standing, with_answers
from agent.sessions.rows import read_entries
from agent.sessions.trimming import gist
from channels.messages import Reply
from gateway.core.feature import ChatCommand, Feature
from gateway.core.turns.chat import respond
from gateway.core.turns.turn import Turn
from gateway.features.history.feature import History
from gateway.features.history.speakers import speaker
from gateway.features.privacy.erase import Eraser
from gateway.features.undo.effects import MarkHarmless, tools_that_acted, what_stands
from gateway.ids import reference
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

AGAIN = (
    "The user asked for a new answer to this. Your earlier one is gone, but what it did with {} "
    "still stands: check before you do any of that again."
)
UNDONE = (
    "(A message was taken back here, and I no longer see it. What I did for it with {} still "
    "stands, and I can look that up.)"
)

_QUOTED = 64
_PLAN = "undoing"
_DROPPED = "undone"
"""A session's setting: the last message that `/undo` found missing from the history."""
_ACTED = "acted"
"""In the details of a retried message: the tools that acted in its earlier tries."""


class Plan(Record):
    """Stored before anything goes, so that a try after a crash takes no second message."""

    entry: str
    asked: list[str]
    going: list[str]
    acted: list[str]


class Undo(Feature):
    def __init__(self, gateway: "Gateway", history: History) -> None:
        super().__init__(gateway)
        self._eraser = Eraser(gateway, history)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("retry", self._retry), ChatCommand("undo", self._undo)]

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.session.is_chat:
            run.hooks = [*run.hooks, MarkHarmless()]

    async def _undo(self, turn: Turn, words: str) -> None:
        if words:  # "/undo 3" or "/undo the reminder" must not take something else.
            turn.say("undo_alone")
        elif (lost := await self._lost(turn)) and lost != turn.claim.settings.get(_DROPPED):
            turn.set(_DROPPED, lost)
            turn.say("undo_never_kept")
        elif plan := await self._plan(turn):
            asked = [each.content for each in await turn.history.load() if each.id in plan.asked]
            await self._eraser.take_back(turn, await _going(turn, plan))
            turn.ending.relays = True
            done = turn.sentence("undo_done", message=gist(" ".join(asked), _QUOTED) or "…")
            turn.reply(Reply(text="\n".join([done, *what_stands(turn, plan.acted)]), verbatim=True))
            if plan.acted:
                left = UNDONE.format(", ".join(plan.acted))
                turn.ending.messages.append(Message(role="assistant", origin="note", content=left))

    async def _retry(self, turn: Turn, words: str) -> None:
        if words:
            turn.say("undo_alone")
            return
        # From here on it stands for the message, which tools and hand-overs tell by its kind.
        turn.entries[-1] = turn.entry.model_copy(update={"kind": "message"})
        for feature in self.gateway.features:
            if await feature.intercept(turn):
                return
        if (lost := await self._lost(turn)) and lost != turn.claim.settings.get(_DROPPED):
            turn.say("retry_never_kept")
        elif plan := await self._plan(turn):
            await respond(turn, await self._ask_again(turn, plan))
            if lines := what_stands(turn, plan.acted):
                turn.reply(Reply(text="\n".join(lines), verbatim=True))

    async def _lost(self, turn: Turn) -> str:
        """The id of the person's last message, if a limit or a refusal kept it from the history."""
        lines = await self.store.transcripts.read(turn.tenant.name, turn.session)
        earlier = takewhile(lambda line: line.id != turn.entry.id, lines)
        own = [each.id for each in earlier if each.is_request and each.person == turn.actor.person]
        kept = (entry.message.id for entry in read_entries(await turn.ledger.read(0)))
        return own[-1] if own and not await asyncio.to_thread(lambda: own[-1] in kept) else ""

    async def _plan(self, turn: Turn) -> Plan | None:
        """None, with the reason said, if there is nothing of theirs to take back."""
        turn.set(_PLAN, None)
        stored = turn.claim.settings.get(_PLAN)
        if stored and (plan := Plan.model_validate_json(stored)).entry == turn.entry.id:
            return plan
        history = await turn.history.load()
        asked = _last_asked(history)
        if not (asked and (turn.entry.private or speaker(asked[0]) == turn.actor.person)):
            turn.say("undo_not_yours" if asked else "undo_nothing")
            return None
        going = self._with_its_work(history, asked)
        before = (asked[-1].details or {}).get(_ACTED)
        acted = [*map(str, before if isinstance(before, list) else ()), *tools_that_acted(going)]
        plan = Plan(
            entry=turn.entry.id,
            asked=[each.id for each in asked],
            going=[each.id for each in going],
            acted=[*dict.fromkeys(acted)],
        )
        change, where = Change().holding(turn.claim.lease), (turn.tenant.name, turn.session)
        self.store.mailboxes.set(change, *where, _PLAN, plan.model_dump_json())
        await self.store.commit_held(change)
        return plan

    def _with_its_work(self, history: Sequence[Message], asked: list[Message]) -> list[Message]:
        found = with_answers(history, asked.__contains__)
        sequels = [feature.sequels(found) for feature in self.gateway.features]
        own = {each.id for each in found}
        return [each for each in history if each.id in own or any(of(each) for of in sequels)]

    async def _ask_again(self, turn: Turn, plan: Plan) -> list[Message]:
        """The copies are stored before the old ones go, so that no fault can lose the words."""
        # A message's files in the inbox are known by the start of its id.
        ids = [old[:6] + reference(plan.entry, old)[6:] for old in plan.asked]
        history = await turn.history.load()
        if all(each.id not in ids for each in history):
            asked = [each for each in history if each.id in plan.asked]
            note = [stored_note(AGAIN.format(", ".join(plan.acted)))] if plan.acted else []
            await turn.history.append([*map(partial(_copy, plan), asked, ids), *note])
        # Blank, or those files would go with them.
        blank = [Message(role="user", id=old) for old in plan.asked]
        work = [each for each in await _going(turn, plan) if each.id not in plan.asked]
        await self._eraser.take_back(turn, [*blank, *work])
        return [each for each in await turn.history.load() if each.id in ids]


async def _going(turn: Turn, plan: Plan) -> list[Message]:
    return [each for each in await standing(turn.history) if each.id in plan.going]


def _last_asked(history: Sequence[Message]) -> list[Message]:
    """The last unbroken run of one person's messages, which share an answer."""
    said = (each for each in reversed(history) if not is_note(each))
    backwards = [*dropwhile(lambda each: not speaker(each), said)]
    return [*takewhile(lambda each: speaker(each) == speaker(backwards[0]), backwards)][::-1]


def _copy(plan: Plan, message: Message, new_id: str) -> Message:
    details = (message.details or {}) | {_ACTED: [*plan.acted]}
    return message.model_copy(update={"id": new_id, "details": details})
