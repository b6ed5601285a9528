"""Recall before a turn."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, takewhile
from weakref import WeakKeyDictionary

from agent.hooks import Hook
from agent.memory.service import MemoryService
from agent.memory.stores.base import Unsupported
from agent.memory.telling import memories_in, memories_told, notes_on, sources_of
from agent.messages import Message, ToolCall
from agent.models.base import Request
from agent.notes import is_note
from agent.run import Identity, Run
from agent.sessions.modes import is_from_a_person
from agent.sessions.withdrawal import quoting, withdraw

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Recalled:
    notes: tuple[str, ...] = ()
    withdrawn: set[str] = field(default_factory=set)
    """The ids of stored notes that quote a memory which is gone, or closed to this run."""


class RecallHook(Hook):
    """Adds memories to a run's notes. It searches once in a run, and calls no chat model."""

    def __init__(self, memory: MemoryService, limit: int = 5, timeout: float = 8) -> None:
        self._memory, self._limit, self._timeout = memory, limit, timeout
        self._recalled: WeakKeyDictionary[Run, _Recalled] = WeakKeyDictionary()
        self._searches: set[asyncio.Task[_Recalled]] = set()

    def for_child(self) -> None:
        return None

    async def before_model(self, request: Request, run: Run) -> Request:
        if run not in self._recalled:
            # A slow search is left to finish, since it may be rebuilding the index.
            search = asyncio.create_task(self._recall(run.identity, request.messages))
            self._searches.add(search)
            search.add_done_callback(self._searches.discard)
            await asyncio.wait([search], timeout=self._timeout)
            if not search.done():
                log.warning("answering without memories: recall took over %g s", self._timeout)
            self._recalled[run] = search.result() if search.done() else _Recalled()
            await withdraw(run, self._recalled[run].withdrawn)
        recalled = self._recalled[run]
        messages = [each for each in request.messages if each.id not in recalled.withdrawn]
        return replace(request, messages=messages, notes=(*request.notes, *recalled.notes))

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        if call.name == "memory_delete" and result.status == "ok":
            self._recalled.pop(run, None)
        return result

    async def _recall(self, identity: Identity, messages: Sequence[Message]) -> _Recalled:
        try:
            notes = await self._memory.notes(identity, _question(messages), self._limit)
            return await self._checked(identity, messages, notes)
        except Unsupported:
            return _Recalled()
        except Exception:
            log.exception("answering without memories: recall failed")
            return _Recalled()

    async def _checked(
        self, identity: Identity, messages: Sequence[Message], notes: tuple[str, ...]
    ) -> _Recalled:
        """Add what has become of the memories that earlier turns were told."""
        if not (told := memories_told(messages) - memories_in(notes)):
            return _Recalled(notes)
        try:
            standing = await self._memory.get_all(identity, told)
        except Unsupported:
            return _Recalled(notes)
        gone = told - {memory.id for memory in standing}
        withdrawn = quoting(messages, sources_of(gone))
        kept = memories_told([m for m in messages if m.id not in withdrawn], in_brief=False)
        # Only those that were corrected since will be told again.
        return _Recalled((*notes, *notes_on([m for m in standing if m.id in kept])), withdrawn)


def _question(messages: Sequence[Message]) -> str:
    """The last unbroken run of the user's messages."""
    said = (message for message in reversed(messages) if not is_note(message))
    backwards = dropwhile(lambda message: not is_from_a_person(message), said)
    asked = [message.content for message in takewhile(is_from_a_person, backwards)]
    return "\n".join(reversed(asked))
