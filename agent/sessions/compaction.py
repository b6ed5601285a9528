"""Replacing the older part of what is loaded with a summary. The originals stay stored."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from agent.hooks import Hook
from agent.messages import Message, Record
from agent.models.base import Model, ModelError, Request
from agent.models.tokens import estimate_tokens
from agent.run import Run
from agent.sessions.ledger import Batch
from agent.sessions.modes import exchanges, suffix, tokens_of
from agent.sessions.rows import SUMMARY
from agent.sessions.session import Session
from agent.sessions.summaries import SMALLEST_PIECE, SummaryFailed, write_summary
from agent.sessions.trimming import pinned, trim

log = logging.getLogger(__name__)

RETRIES = 3
USUAL_WINDOW = 128_000
"""Assumed of a model whose window is unknown, until it says that a request is too long."""
ANSWER_TOKENS = 16_000
MOST_MESSAGES = 250
"""Past this many, even short messages are worth a summary: every turn pays to load them."""

Writer = Callable[[Sequence[Message], Model, int], Awaitable[Message]]
"""Makes a summary, as `write_summary` does."""


class Summary(Record):
    """A summary that is not yet applied, and the ids of the messages that it stands for."""

    message: Message
    covers: frozenset[str]


@dataclass
class _Progress:
    most: int = sys.maxsize
    """Falls each time that the provider finds a request too long."""
    sent: int = 0
    retries: int = 0
    summary_failed: bool = False


class Compactor(Hook):
    """Holds earlier turns under `limit` tokens. The running turn may use the whole window.

    As a hook it summarises only once a request would pass the limit. To spare replies that wait,
    check `needs_compaction` after each one, `summarise` in the background, and `apply` the result.
    """

    def __init__(
        self,
        limit: int = 24_000,
        *,
        context_window: int | None = None,
        write: Writer = write_summary,
    ) -> None:
        self._write = write
        self.limit = min(limit, context_window // 2) if context_window else limit
        self._window = context_window or USUAL_WINDOW
        self._runs: WeakKeyDictionary[Run, _Progress] = WeakKeyDictionary()

    def needs_compaction(self, session: Session, unsaved: Sequence[Message] = ()) -> bool:
        """Whether a loaded session is near enough to the limit to be summarised now."""
        messages = [*session.messages, *unsaved]
        if len(messages) > MOST_MESSAGES and len(_older(messages, self.limit)) > MOST_MESSAGES // 4:
            return True
        near = estimate_tokens(messages) > self.limit * 2 // 3
        return near and _worthwhile(_older(messages, self.limit), self.limit)

    async def summarise(self, session: Session, model: Model) -> Summary | None:
        """Write nothing; return None if there is nothing to summarise, or raise `SummaryFailed`."""
        await session.load()
        return await self._summarise(_older(session.messages, self.limit), model, self.limit)

    def seal(self, session: Session, summary: Summary) -> Batch | None:
        """Make the batch that applies a summary to a loaded session, which may have gone on since.

        Returns None if a reset, an erasure or another summary has overtaken it.
        """
        if not summary.covers <= {message.id for message in session.messages}:
            return None
        kept = [message for message in session.messages if message.id not in summary.covers]
        return session.seal_summary(summary.message, kept)

    async def apply(self, session: Session, summary: Summary) -> bool:
        await session.load()
        if batch := self.seal(session, summary):
            await session.commit(batch)
        return batch is not None

    async def compact(self, session: Session, model: Model) -> bool:
        """Summarise and apply at once. Returns whether there was anything to summarise."""
        summary = await self.summarise(session, model)
        return summary is not None and await self.apply(session, summary)

    async def before_model(self, request: Request, run: Run) -> Request:
        progress = self._runs.setdefault(run, _Progress())
        progress.sent = estimate_tokens(request.messages)
        if progress.sent <= min(self.limit, progress.most):
            return request
        room = min(self._room(request), progress.most)
        running = {message.id for message in run.exchange}
        for_earlier = room - estimate_tokens(m for m in request.messages if m.id in running)
        # Earlier turns make way first. The running one gives only when it fills the window itself.
        if for_earlier >= min(self.limit, room // 8):
            messages = await self._fit(request, run, min(self.limit, for_earlier), running)
        else:
            messages = await self._fit(request, run, room, set())
        progress.sent = estimate_tokens(messages)
        return replace(request, messages=messages)

    async def recover(self, error: ModelError, run: Run) -> bool:
        progress = self._runs.get(run)
        if not error.is_too_large or progress is None or progress.retries >= RETRIES:
            return False
        progress.retries += 1
        half = min(progress.sent, progress.most, error.allowance or sys.maxsize) // 2
        # Refused twice, the window is far smaller than was thought.
        progress.most = max(min(half, self.limit) if progress.retries > 1 else half, SMALLEST_PIECE)
        return progress.sent > progress.most

    def _room(self, request: Request) -> int:
        """What the window leaves for messages, beside instructions, tools and an answer."""
        fixed = estimate_tokens(replace(request, messages=()))
        return max(self._window - fixed - min(self._window // 4, ANSWER_TOKENS), self.limit)

    async def _fit(self, request: Request, run: Run, limit: int, spared: set[str]) -> list[Message]:
        """Bring all but the spared messages, which come last, under the limit."""
        progress = self._runs[run]
        messages = [message for message in request.messages if message.id not in spared]
        if estimate_tokens(messages) > limit and (
            summary := await self._compact_now(run, limit, spared)
        ):
            messages = [summary.message, *(m for m in messages if m.id not in summary.covers)]
        if estimate_tokens(messages) > limit:
            messages = trim(messages, limit, whole_request=not spared and progress.retries < 2)
        return [*messages, *(message for message in request.messages if message.id in spared)]

    async def _summarise(
        self, older: Sequence[Message], model: Model, limit: int
    ) -> Summary | None:
        if all(message.origin == SUMMARY for message in older):
            return None
        message = await self._write(older, model, limit)
        return Summary(message=message, covers=frozenset(m.id for m in older))

    async def _compact_now(self, run: Run, limit: int, spared: set[str]) -> Summary | None:
        session, progress = run.journal, self._runs[run]
        if progress.summary_failed or not isinstance(session, Session):
            return None
        unsaved = {message.id for message in run.unsaved}
        loaded = [each for each in (*session.messages, *run.unsaved) if each.id not in spared]
        if not _worthwhile(older := _older(loaded, limit, unsaved), limit):
            return None
        try:
            summary = await self._summarise(older, run.model, min(self.limit, progress.most))
        except SummaryFailed as failure:
            log.warning("could not compact %s: %s", session.name, failure)
            progress.summary_failed = True
            return None
        if summary is None:
            return None
        run.spend(summary.message.usage)
        applying = asyncio.ensure_future(self.apply(session, summary))
        try:
            return summary if await asyncio.shield(applying) else None
        finally:
            # A stop waits for the write, so that the run's last batch is for the right position.
            await applying


def _older(messages: Sequence[Message], limit: int, unsaved: Collection[str] = ()) -> list[Message]:
    """What a summary should stand for: all but the recent, the pinned and the unsaved."""
    budget = min(limit // 4, estimate_tokens(messages) // 4)
    cut = len(messages) - len(suffix(messages, budget, tokens_of))
    keep = pinned(messages)
    for exchange in exchanges(messages):
        if exchange[-1].id in unsaved:
            keep.update(message.id for message in exchange)
    return [message for message in messages[:cut] if message.id not in keep]


def _worthwhile(older: Sequence[Message], limit: int) -> bool:
    return estimate_tokens(m for m in older if m.origin != SUMMARY) > limit // 8
