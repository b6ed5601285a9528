"""Recall before a turn."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from weakref import WeakKeyDictionary

from agent.hooks import Hook
from agent.memory.service import MemoryService
from agent.memory.stores.base import Unsupported
from agent.messages import Message
from agent.models.base import Request
from agent.run import Identity, Run
from agent.sessions.modes import is_from_a_person

log = logging.getLogger(__name__)


class RecallHook(Hook):
    """Adds memories to each request's notes. It searches once in a run, and calls no chat model."""

    def __init__(self, memory: MemoryService, limit: int = 5, timeout: float = 8) -> None:
        self._memory, self._limit, self._timeout = memory, limit, timeout
        self._notes: WeakKeyDictionary[Run, tuple[str, ...]] = WeakKeyDictionary()
        self._searches: set[asyncio.Task[tuple[str, ...]]] = set()

    def for_child(self) -> None:
        return None

    async def before_model(self, request: Request, run: Run) -> Request:
        if run not in self._notes:
            # A slow search is left to finish, since it may be rebuilding the index.
            search = asyncio.create_task(self._recall(run.identity, _question(request.messages)))
            self._searches.add(search)
            search.add_done_callback(self._searches.discard)
            await asyncio.wait([search], timeout=self._timeout)
            if not search.done():
                log.warning("answering without memories: recall took over %g s", self._timeout)
            self._notes[run] = search.result() if search.done() else ()
        return replace(request, notes=(*request.notes, *self._notes[run]))

    async def _recall(self, identity: Identity, question: str) -> tuple[str, ...]:
        try:
            return await self._memory.notes(identity, question, self._limit)
        except Unsupported:
            return ()
        except Exception:
            log.exception("answering without memories: recall failed")
            return ()


def _question(messages: Sequence[Message]) -> str:
    """The last unbroken run of the user's messages."""
    backwards = dropwhile(lambda message: not is_from_a_person(message), reversed(messages))
    asked = [message.content for message in takewhile(is_from_a_person, backwards)]
    return "\n".join(reversed(asked))
