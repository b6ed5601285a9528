"""In a room a guest's turn is shown what was said there, and none of the work done for members."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from pydantic import JsonValue

from agent.documents import Collection, Documents
from agent.hooks import Hook
from agent.messages import Message
from agent.models.base import Model, Request
from agent.notes import TIME, is_note, told_by
from agent.outcome import Outcome
from agent.run import Identity, Run
from agent.sessions.modes import Mode, exchanges, is_from_a_person, is_request
from agent.sessions.rows import SUMMARY
from agent.sessions.summaries import write_summary
from channels.markup import visible
from gateway.core.run_kinds import SCHEDULE
from gateway.core.turns.turn import Turn
from gateway.ids import SessionId
from gateway.records import Entry

_OPEN = "open"
"""In the details of a guest's message, and of a summary that was made from nothing closed."""
_ASIDES = "asides"
_UNSPOKEN = ("", SCHEDULE.name)
"""The origins of requests that nobody wrote in the chat."""
_NOTHING = Message(role="assistant", content="(Work with tools, which is left out.)")


def opened_if_a_guests(turn: Turn, entry: Entry, message: Message) -> Message:
    is_guest_in_room = turn.actor.role == "guest" and not entry.private
    return _with_details(message, {_OPEN: True}) if is_guest_in_room else message


def guests_view(who: Identity) -> list[Hook]:
    return [_GuestsView()] if who.group and not who.team else []


def note_asides(turn: Turn, outcome: Outcome) -> None:
    """Note which of the words beside tool calls went into the chat with the answer."""
    unsaved = turn.ending.messages
    if turn.entry.private or not unsaved or unsaved[-1].role != "assistant":
        return
    earlier = reversed([*turn.history.messages, *unsaved[:-1]])
    asides = [
        each.id
        for each in takewhile(lambda each: not is_request(each), earlier)
        if each.role == "assistant" and (text := visible(each.content).strip())
        if text in outcome.text and text not in unsaved[-1].content
    ]
    if asides:
        unsaved[-1] = _with_details(unsaved[-1], {_ASIDES: [*reversed(asides)]})


def open_to_guests(messages: Sequence[Message], own: Container[str] = ()) -> list[Message]:
    """What appeared in the chat, and all of the work on guests' messages and on `own`."""
    shown, is_open = [], False
    steps, by_id = exchanges(messages), {message.id: message for message in messages}
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        first, is_draft = step[0], following is not None and following[0].origin == "lint"
        if is_request(first):
            is_open = _is_open(first) or first.id in own
        if first.origin == SUMMARY:
            shown += step if _is_open(first) else []
        elif is_open:
            shown += step
        elif _was_said(first) and not is_draft:
            shown.append(_as_delivered(first, by_id) if first.role == "assistant" else first)
        if first.role == "assistant" and not (first.tool_calls or is_draft):
            is_open = False
    return shown


async def write_rooms_summary(messages: Sequence[Message], model: Model, limit: int) -> Message:
    """One from before summaries were made so keeps every later one closed, until `/new`."""
    closed = [each for each in messages if each.origin == SUMMARY and not _is_open(each)]
    summary = await write_summary([*closed, *open_to_guests(messages)] or [_NOTHING], model, limit)
    return summary if closed else _with_details(summary, {_OPEN: True})


def searchable(who: Identity, session: str) -> Mode | None:
    """A guest also searches, from private, the rooms that they wrote in."""
    return open_to_guests if SessionId(session).room and not who.team else None


class RoomsDocuments(Documents):
    def own(self, who: Identity) -> Collection:
        """Only members can add to a room's, from files that a guest may not read."""
        return super().own(
            who if who.team or not who.group else replace(who, group=None, person=None)
        )


class _GuestsView(Hook):
    async def before_model(self, request: Request, run: Run) -> Request:
        own = {message.id for message in run.exchange if is_request(message)}
        return replace(request, messages=open_to_guests(request.messages, own))


def _was_said(message: Message) -> bool:
    if is_note(message):
        return TIME in told_by(message) and told_by(message).keys() <= {TIME, "place"}
    if message.role == "user":
        return is_from_a_person(message) and message.origin not in _UNSPOKEN
    return message.role == "assistant" and not message.tool_calls


def _as_delivered(answer: Message, by_id: Mapping[str, Message]) -> Message:
    """Without its reasoning, which would repeat what the model had read."""
    ids = (answer.details or {}).get(_ASIDES)
    asides = (
        [by_id[each] for each in map(str, ids) if each in by_id] if isinstance(ids, list) else []
    )
    text = "\n\n".join(visible(each.content) for each in (*asides, answer))
    return answer.model_copy(update={"content": text, "provider_data": None})


def _is_open(message: Message) -> bool:
    return _OPEN in (message.details or {})


def _with_details(message: Message, details: dict[str, JsonValue]) -> Message:
    return message.model_copy(update={"details": (message.details or {}) | details})
