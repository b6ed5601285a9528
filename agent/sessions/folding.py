"""Showing old tool results and passages as one line each. What is stored does not change.

A fold changes how the prompt begins, which costs the provider's cache. So it waits until much can
go at once, or until the cache has lapsed anyway. Where the folds lie is worked out from the
history alone, and so is the same in every process and at every later call.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agent.hooks import Hook
from agent.messages import Message
from agent.models.base import Request
from agent.models.tokens import BYTES_A_TOKEN, PER_IMAGE
from agent.notes import PASSAGE, in_place_of, is_note, told_by
from agent.run import Run
from agent.sessions.modes import is_request
from agent.tools.base import LASTING

REOPENER = "search-session-memory"
"""Given a message's id as its query, it returns that message."""
REOPENED = "reopened"
"""In the details of such a result, if it brings nothing new into the conversation."""
WHOLE_EXCHANGES = 3
SMALLEST = 400
BATCH = 3_000
"""Both in characters."""
CACHE_SECONDS = 600
"""Assumed of a provider that promises nothing."""


class _Waiting(NamedTuple):
    """A message that is yet to be folded."""

    position: int
    offset: int
    """The characters before it."""
    size: int


class Folding(Hook):
    """Put it before the hooks that add notes, so that a folded passage can be told again."""

    async def before_model(self, request: Request, run: Run) -> Request:
        if not (end := _end_of_folds(request.messages)):
            return request
        if not any(tool.name == REOPENER and not tool.refusal for tool in run.tools):
            return request
        old = [_folded(each) if _can_fold(each) else each for each in request.messages[:end]]
        return replace(request, messages=[*old, *request.messages[end:]])


def folds_named(messages: Sequence[Message], query: str) -> list[Message]:
    """What lines stand for, given their ids. Models put words or quotes around those."""
    return [each for each in messages if each.id in query and _can_fold(each)]


def _end_of_folds(messages: Sequence[Message]) -> int:
    end = length = 0
    cached_until = 0.0
    starts: list[int] = []
    waiting: list[_Waiting] = []
    for index, message in enumerate(messages):
        if message.model:
            cached_until = message.created_at + (message.cache_seconds or CACHE_SECONDS)
        if _can_fold(message):
            waiting.append(_Waiting(index, length, _size(message)))
        elif is_request(message) and (not index or messages[index - 1].role == "assistant"):
            starts.append(index)
            whole_from = starts[-1 - WHOLE_EXCHANGES] if len(starts) > WHOLE_EXCHANGES else 0
            old = [each for each in waiting if each.position < whole_from]
            if old and (message.created_at > cached_until or _is_a_batch(old, length)):
                end, waiting = whole_from, waiting[len(old) :]
        length += _size(message)
    return end


def _is_a_batch(old: Sequence[_Waiting], length: int) -> bool:
    """Whether enough goes to be worth sending afresh all that comes after it."""
    spared = sum(each.size for each in old)
    afresh = length - old[0].offset - spared
    return spared >= max(BATCH, afresh / 2)


def _size(message: Message) -> int:
    return len(message.content) + len(message.media) * PER_IMAGE * BYTES_A_TOKEN


def _can_fold(message: Message) -> bool:
    if _size(message) < SMALLEST:
        return False
    if message.role == "tool":
        return LASTING not in (message.details or {})
    return any(source.startswith(PASSAGE) for source in told_by(message))


def _folded(message: Message) -> Message:
    line = f"[Folded. To see it again, query {REOPENER}: {message.id}]"
    if is_note(message):
        return in_place_of(message, f"Passages from the documents: {line}")
    return message.model_copy(update={"content": line, "media": ()})
