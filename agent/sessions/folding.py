"""Showing old tool results and passages as one line each. What is stored does not change.

A fold changes how the prompt begins, which costs the provider's cache. So it waits until much can
go at once, or until the cache has lapsed anyway. Where the folds lie is worked out from the
history alone, and so is the same in every process and at every later call.
"""

from collections.abc import Sequence
from dataclasses import replace

from agent.hooks import Hook
from agent.messages import Message
from agent.models.base import Request
from agent.notes import PASSAGE, stored_note, told_by
from agent.run import Run
from agent.sessions.modes import is_request
from agent.tools.base import LASTING

REOPENER = "search-session-memory"
"""Given a message's id as its query, it returns that message."""
WHOLE_EXCHANGES = 3
SMALLEST = 400
BATCH = 6_000
"""Both in characters."""
CACHE_SECONDS = 600

_NO_PASSAGES = stored_note("Passages from the documents were shown here.").content


class Folding(Hook):
    """Put it before the hooks that add notes, so that a folded passage can be told again."""

    async def before_model(self, request: Request, run: Run) -> Request:
        if not (end := _end_of_folds(request.messages)):
            return request
        if not any(tool.name == REOPENER for tool in run.tools):
            return request
        old = [_folded(each) if _can_fold(each) else each for each in request.messages[:end]]
        return replace(request, messages=[*old, *request.messages[end:]])


def _end_of_folds(messages: Sequence[Message]) -> int:
    end = size = size_at_end = 0
    starts: list[tuple[int, int]] = []
    """Where each exchange begins, and how much that can be folded lies before it."""
    for index, message in enumerate(messages):
        if _can_fold(message):
            size += len(message.content)
        elif is_request(message) and (not index or messages[index - 1].role == "assistant"):
            starts.append((index, size))
            if len(starts) <= WHOLE_EXCHANGES:
                continue
            start, before = starts[-1 - WHOLE_EXCHANGES]
            has_lapsed = message.created_at - messages[index - 1].created_at > CACHE_SECONDS
            if before - size_at_end >= (SMALLEST if has_lapsed else BATCH):
                end, size_at_end = start, before
    return end


def _can_fold(message: Message) -> bool:
    if len(message.content) < SMALLEST:
        return False
    if message.role == "tool":
        return LASTING not in (message.details or {})
    return any(source.startswith(PASSAGE) for source in told_by(message))


def _folded(message: Message) -> Message:
    if message.role == "tool":
        return message.model_copy(update={"content": f"[Folded. Query {REOPENER}: {message.id}]"})
    return message.model_copy(update={"content": _NO_PASSAGES, "details": None})
