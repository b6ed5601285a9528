"""Several providers that answer as one model."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, get_args

from agent.messages import Message, Usage
from agent.models.base import ConnectedModel, Hint, ModelError, OnText, Request
from agent.models.endpoint import slots
from agent.models.failures import also_charged, answer_with_retries, may_pass

log = logging.getLogger(__name__)

Strategy = Literal["failover", "round_robin", "random", "least_load", "capability"]

COOLDOWN = {"rate_limit": 30, "unavailable": 30, "auth": 300, "billing": 300}
"""Seconds for which a provider is asked last. Other failures are the request's fault."""
LONGEST_COOLDOWN = 3600


class Provider:
    """A model in a pool. Pools that share one also share its load and its cooldown."""

    def __init__(
        self,
        model: ConnectedModel,
        *,
        name: str = "",
        capability: int = 3,
        concurrency: int | None = None,
        on_failure: Callable[[ModelError], object] = lambda error: None,
    ) -> None:
        self.model = model
        self.on_failure = on_failure
        """Hears of each failure, also of one that a fallback hides from the caller."""
        self.name = name or model.name
        self.capability = capability
        self.concurrency = concurrency
        self.slots = slots(concurrency)
        self.load = 0
        """Calls that are running or waiting for a slot."""
        self.last_error: ModelError | None = None
        self.cool_until = 0.0

    @property
    def full(self) -> bool:
        return self.concurrency is not None and self.load >= self.concurrency

    def suits(self, hint: Hint) -> bool:
        return (
            hint.provider in (None, self.name)
            and hint.model in (None, self.model.name, self.model.name.partition("/")[2])
            and self.capability >= hint.min_capability
        )


class Pool(ConnectedModel):
    def __init__(
        self,
        providers: Sequence[Provider | ConnectedModel],
        strategy: Strategy = "failover",
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not providers:
            raise ValueError("A pool needs at least one provider.")
        if strategy not in get_args(Strategy):
            raise ValueError(f"{strategy!r} is not one of {', '.join(get_args(Strategy))}.")
        self.providers = [p if isinstance(p, Provider) else Provider(p) for p in providers]
        self._strategy = strategy
        self._clock = clock
        self._turn = -1

    @property
    def name(self) -> str:
        return self.providers[0].model.name

    @property
    def context_window(self) -> int | None:
        """The smallest, since any provider may have to take over."""
        return min(filter(None, (p.model.context_window for p in self.providers)), default=None)

    async def warm_up(self) -> None:
        await asyncio.gather(*(provider.model.warm_up() for provider in self.providers))

    async def close(self) -> None:
        await asyncio.gather(*(provider.model.close() for provider in self.providers))

    async def quote(self, request: Request) -> Usage:
        quotes = [await provider.model.quote(request) for provider in self.providers]
        longest = max(quotes, key=lambda usage: usage.tokens)
        dearest = max((q.cost_usd for q in quotes if q.cost_usd), default=None)
        if dearest in (None, longest.cost_usd):
            return longest
        return longest.model_copy(update={"cost_usd": dearest})

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        # Nobody is asked twice until everyone has been asked once.
        once = replace(request, retry=False)
        failed: dict[Provider, ModelError] = {}
        return await answer_with_retries(lambda: self._ask_each(once, on_text, failed), request)

    async def _ask_each(
        self, request: Request, on_text: OnText | None, failed: dict[Provider, ModelError]
    ) -> Message:
        wasted = Usage()
        waiting = [p for p in self._in_order(request) if p not in failed or may_pass(failed[p])]
        while waiting:
            provider = waiting.pop(0)
            if stated_wait := self._stated_wait(provider):
                failed[provider] = stated_wait
                continue
            # One that is asked again is the last hope, so it gets all the time that it needs.
            impatient = provider not in failed and self._has_stand_in(provider, waiting)
            asked = replace(request, impatient=True) if impatient else request
            try:
                if answer := await self._ask(provider, asked, on_text, waiting):
                    return also_charged(answer, wasted)
                waiting.append(provider)
            except ModelError as error:
                log.warning("provider %s failed (%s): %s", provider.name, error.failure, error)
                provider.on_failure(error)
                failed[provider] = error
                wasted += error.usage
        raise _summary(list(failed.values()), wasted)

    async def _ask(
        self, provider: Provider, request: Request, on_text: OnText | None, others: list[Provider]
    ) -> Message | None:
        """None if the provider broke down while this call queued, and another is well."""
        was_well = not self._cooling(provider)
        provider.load += 1
        try:
            async with provider.slots:
                if was_well and self._cooling(provider) and not all(map(self._cooling, others)):
                    return None
                answer = await provider.model.complete(request, on_text)
        except ModelError as error:
            if error.failure in COOLDOWN and not error.is_too_large:
                seconds = min(error.retry_after or COOLDOWN[error.failure], LONGEST_COOLDOWN)
                provider.last_error, provider.cool_until = error, self._clock() + seconds
            raise
        finally:
            provider.load -= 1
        if not was_well:
            provider.last_error, provider.cool_until = None, 0
        return answer

    def _in_order(self, request: Request) -> list[Provider]:
        providers = list(self.providers)
        match self._strategy:
            case "round_robin":
                self._turn = (self._turn + 1) % len(providers)
                providers = providers[self._turn :] + providers[: self._turn]
            case "random":
                random.shuffle(providers)
            case "least_load":
                providers.sort(key=lambda provider: provider.load)
            case "capability":
                providers.sort(key=lambda provider: -provider.capability)
        hint = request.hint or Hint()
        # Failover means the first provider whenever it works, even if that means queueing.
        spread = self._strategy != "failover"
        return sorted(
            providers, key=lambda p: (self._cooling(p), not p.suits(hint), spread and p.full)
        )

    def _has_stand_in(self, provider: Provider, others: list[Provider]) -> bool:
        return any(self._cooling(provider) or not self._cooling(other) for other in others)

    def _cooling(self, provider: Provider) -> bool:
        return self._clock() < provider.cool_until

    def _stated_wait(self, provider: Provider) -> ModelError | None:
        """A provider that said when to come back is not asked sooner, even as a last resort."""
        error, left = provider.last_error, provider.cool_until - self._clock()
        if error and error.retry_after and left > 0:
            return ModelError(error.failure, str(error), left)
        return None


def _summary(errors: list[ModelError], wasted: Usage) -> ModelError:
    """Name every failure, under the one that the caller can do most about."""
    best = min(errors, key=lambda e: (not e.is_too_large, not may_pass(e), e.retry_after or 0))
    summary = type(best)(best.failure, " | ".join(map(str, errors)), best.retry_after)
    summary.usage, summary.allowance = wasted, best.allowance
    return summary
