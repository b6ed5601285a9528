"""A person's messages become a run of the agent, and its outcome a reply."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from agent.hooks import Hook, Telling
from agent.messages import Message
from agent.models.base import ModelError
from agent.notes import TIME, Note
from agent.outcome import Outcome
from agent.run import Run
from channels.markup import visible
from channels.messages import Reply
from gateway.core.feature import EntryHandler, Feature
from gateway.core.turns.agent_run import converse, new_run
from gateway.core.turns.incoming import CAME_OF, credited, marked, message_of, one_line
from gateway.core.turns.previews import Presence
from gateway.core.turns.turn import NOTHING_TO_ADD, Turn

_FAILURES = {
    "auth": "failed_model_account",
    "billing": "failed_model_account",
    "rate_limit": "failed_model_busy",
    "unavailable": "failed_model_busy",
    "too_long": "failed_too_long",
}
_LIMITS = {"max_time": "limit_time", "max_tokens": "limit_tokens"}


class Chat(Feature):
    def entries(self) -> Mapping[str, EntryHandler]:
        return {"message": self._answer, "note": self._note}

    async def equip(self, turn: Turn, run: Run) -> None:
        run.hooks = [*run.hooks, Telling(_circumstances(turn))]

    async def _answer(self, turn: Turn) -> None:
        for feature in self.gateway.features:
            if await feature.intercept(turn):
                return
        await respond(turn)

    async def _note(self, turn: Turn) -> None:
        """Something that the person was sent joins their history, with no model call."""
        entry = turn.entry
        note = Message(id=entry.id, role="assistant", origin="note", content=entry.text)
        if entry.came_of:
            note = note.model_copy(update={"details": {CAME_OF: entry.came_of}})
        note = credited(note, entry.subject) if entry.subject else note
        turn.ending.messages.append(marked(note) if entry.outside else note)


async def respond(turn: Turn, incoming: Sequence[Message] = ()) -> Outcome:
    """Run the agent on these messages, or else the turn's own, and reply where they came from."""
    run = new_run(turn)
    if turn.tenant.while_busy == "steer" and not incoming:
        run.hooks = [*run.hooks, _MidTurnMessages(turn)]
    async with Presence(turn, run):
        incoming = incoming or await _messages_of(turn)
        if not (readable := [each for each in incoming if not _is_empty(each)]):
            if not turn.ending.replied:
                turn.say("message_empty")
            return Outcome(status="blocked", reason="refusal")
        outcome = await converse(turn, run, readable)
    await reply_with(turn, outcome)
    return outcome


async def reply_with(turn: Turn, outcome: Outcome) -> None:
    if outcome.status == "blocked":
        turn.ending.detail = outcome.reason
    last = turn.ending.messages[-1].content.strip() if turn.ending.messages else ""
    said = outcome.text.rstrip().removesuffix(last).rstrip()
    if isinstance(error := outcome.error, ModelError):
        _model_failed(turn, error)
    elif outcome.status == "cancelled":
        if outcome.ran:
            turn.say("stop_ran", tools=", ".join(dict.fromkeys(outcome.ran)))
    elif outcome.status == "blocked" and outcome.reason in _LIMITS:
        turn.say(_LIMITS[outcome.reason])
    elif _adds_nothing(turn, outcome.text):
        turn.ending.replied, turn.ending.detail = True, "a confirmation was its whole answer"
    elif _adds_nothing(turn, last) and visible(said).strip():
        turn.reply(Reply(text=said))  # It was said beside the call.
    elif visible(outcome.text).strip():
        turn.reply(Reply(text=outcome.text))
    elif outcome.status != "interrupted":
        turn.fail(f"the model gave no answer ({outcome.reason})", "no_answer")


async def _messages_of(turn: Turn) -> list[Message]:
    earlier = [each for feature in turn.gateway.features for each in await feature.precede(turn)]
    return [*earlier, *[await message_of(turn, entry) for entry in turn.entries]]


def _adds_nothing(turn: Turn, answer: str) -> bool:
    """Whoever waits for the answer, as a terminal or a page does, gets one all the same."""
    if not turn.ending.confirmed or turn.capabilities.hosted or not turn.capabilities.pushes:
        return False
    return visible(answer).strip(" \n.!").upper() == NOTHING_TO_ADD


def _is_empty(message: Message) -> bool:
    return message.role == "user" and not (message.content.strip() or message.media)


def _model_failed(turn: Turn, error: ModelError) -> None:
    turn.fail(f"model: {error}", _FAILURES.get(error.failure, "failed"))
    if error.failure in ("rejected", "too_long"):
        # Left in the history, what the provider refused would be refused in every later turn too.
        turn.ending.messages[:] = [m for m in turn.ending.messages if m.role != "user"]


def _circumstances(turn: Turn) -> Note:
    """When a message came and, whenever that changes, from whom and where."""
    zone = turn.audience.zone
    parts = {TIME: f"It is {datetime.now(zone):%A %Y-%m-%d %H:%M} in {zone.key}."}
    if address := turn.entry.address:
        name = one_line(turn.actor.name) or "someone"
        place = "private" if turn.entry.private else "group"
        parts["place"] = f'You are answering "{name}" in a {place} chat on {address.channel}.'
    return Note(parts, separator=" ")


class _MidTurnMessages(Hook):
    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    async def new_messages(self, run: Run) -> Sequence[Message]:
        turn = self._turn
        if run.rounds == 1 or turn.claim.attempt > 1:
            return ()
        entries = await turn.gateway.store.mailboxes.take_more(turn.claim)
        turn.entries.extend(entries)
        return [await message_of(turn, entry) for entry in entries]
