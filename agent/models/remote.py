"""A chat model at a provider."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from agent.messages import Message, Usage
from agent.models.accumulator import Accumulator
from agent.models.base import RUNAWAY, ConnectedModel, Json, ModelError, OnText, Request
from agent.models.caching import CachePlanner
from agent.models.endpoint import Endpoint, Sdk
from agent.models.failures import ProviderFault, TimedOut, answer_with_retries
from agent.models.prices import LONGEST_ANSWER, Listing
from agent.models.prompt import Prompt, build_prompt
from agent.models.refusals import find_refusal
from agent.models.settings import ModelSettings
from agent.models.tokens import USUAL_LONGEST_ANSWER, upper_estimate
from agent.models.toolset import OnLeftOut, Toolset
from agent.models.wires.base import Pace
from agent.outcome import Stop

log = logging.getLogger(__name__)

FAILOVER_SECONDS = 8
SILENT_THINKER_SECONDS = 30
MOST_STALE = 20_000
UNSEEN_A_SECOND, MOST_UNSEEN = 50, 4_096
"""Tokens of reasoning that silence is taken for. It may be a queue, hence the limit."""


class RemoteModel(Endpoint, ConnectedModel):
    def __init__(self, settings: ModelSettings, on_left_out: OnLeftOut) -> None:
        super().__init__(settings)
        self._toolset = Toolset(settings.model, self._attempt, on_left_out)
        self._caching = CachePlanner(settings)
        self._refused: set[str] = set()
        self._stale: set[str] = set()
        """Answers whose reasoning was refused, and would be again in each later call."""
        self._longest_so_far = USUAL_LONGEST_ANSWER
        self._allowance: int | None = None

    @property
    def context_window(self) -> int | None:
        window = self._listing.context_window if self._listing else self.settings.context_window
        return min(filter(None, (window, self._allowance)), default=None)

    async def quote(self, request: Request) -> Usage:
        listing = await self.listing()
        longest = self.settings.max_tokens or listing.longest_answer or self._longest_so_far
        estimate = upper_estimate(self._under_ceiling(request, listing), longest)
        return self._caching.dearest(request, listing, self._refused, estimate)

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        return await answer_with_retries(lambda: self._toolset.answer(request, on_text), request)

    def _under_ceiling(self, request: Request, listing: Listing) -> Request:
        longest = request.max_tokens or self.settings.max_tokens or listing.longest_answer or 0
        is_lower = request.ceiling and request.ceiling < longest
        return replace(request, max_tokens=request.ceiling) if is_lower else request

    async def _attempt(self, request: Request, on_text: OnText | None) -> Message:
        """Ask once, and again at once without each part that the provider refuses."""
        listing = await self.listing()
        request = self._under_ceiling(request, listing)
        avoid, learnt = set(self._refused), set()
        usual = SILENT_THINKER_SECONDS if listing.thinks_silently else FAILOVER_SECONDS
        patience = (self.settings.failover_after or usual) if request.impatient else None
        while True:
            # Only a stream tells a slow answer from none.
            stream = bool(on_text or patience) and "stream" not in avoid
            prompt = build_prompt(
                request,
                self.settings,
                listing,
                stream=stream,
                cache=self._caching.plan(request, listing, avoid),
                avoid=avoid,
                stale=self._stale,
            )
            answer = Accumulator(prompt, on_text)
            try:
                async with self.calling() as sdk:
                    with suppress(_Runaway), _pacing(request, prompt, answer) as pace:
                        await _listen(sdk, prompt, answer, pace, patience if stream else None)
                    answer.check_finished()
                    message = answer.message(request, self.name, listing)
                break
            except ModelError as error:
                if answer.is_looping:  # A retry would buy the loop again.
                    answer.cut_off()
                    message = answer.message(request, self.name, listing)
                    break
                self._allowance = error.allowance or self._allowance
                if answer.began or answer.given_up or isinstance(error, TimedOut):
                    error.usage = answer.spent_so_far(request, listing)
                    raise
                if not (refusal := find_refusal(error, prompt)):
                    raise
                part, for_good = refusal
                log.info("trying again without %s, after: %s", part, error)
                avoid.add(part)
                if for_good:
                    learnt.add(part)
        # Only an answer shows that those parts were to blame.
        self._refused |= learnt
        if "reasoning" in avoid - self._refused:
            if len(self._stale) > MOST_STALE:
                self._stale.clear()
            self._stale.update(each.id for each in request.messages if each.provider_data)
        if message.usage and message.finish_reason != RUNAWAY:
            self._longest_so_far = max(self._longest_so_far, message.usage.output_tokens)
        return message


class _Runaway(Exception):
    pass


@contextmanager
def _pacing(request: Request, prompt: Prompt, answer: Accumulator) -> Iterator[Pace]:
    """Report a stream's growth, and end one that has outgrown any real answer."""
    longest, reported = max(LONGEST_ANSWER, prompt.max_tokens or 0), 0
    sent_at, first_token_at = time.monotonic(), 0.0

    async def pace() -> None:
        nonlocal reported, first_token_at
        if answer.written and not first_token_at:
            first_token_at = time.monotonic()
        if answer.is_ending:
            return
        added, reported = answer.written - reported, answer.written
        if added and request.on_growth:
            await request.on_growth(added)
        if reported >= longest:
            answer.cut_off()
            raise _Runaway

    try:
        yield pace
    except (asyncio.CancelledError, Stop):
        if request.on_unseen:
            request.on_unseen(_unseen(prompt, (first_token_at or time.monotonic()) - sent_at))
        raise


def _unseen(prompt: Prompt, silence: float) -> int:
    reasons = prompt.effort != "none" if prompt.effort else prompt.listing.supports("reasoning")
    most = min(MOST_UNSEEN, prompt.max_tokens or MOST_UNSEEN)
    return min(int(silence) * UNSEEN_A_SECOND, most) if reasons else 0


async def _listen(
    sdk: Sdk, prompt: Prompt, answer: Accumulator, pace: Pace, patience: float | None
) -> None:
    """The first chunk, be it only reasoning, must come within `patience` seconds."""
    if patience is None:
        return await sdk.chat(prompt, answer.take, pace)
    deadline = asyncio.timeout(patience)

    def take(chunk: Json) -> None:
        if deadline.when() is not None and not deadline.expired():
            deadline.reschedule(None)
        answer.take(chunk)

    try:
        async with deadline:
            await sdk.chat(prompt, take, pace)
    except TimeoutError:
        if not deadline.expired():
            raise
        answer.given_up = True
        raise ProviderFault(f"No answer had begun after {patience:g} s.") from None
