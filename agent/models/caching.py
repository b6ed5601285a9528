"""How long a provider is asked to keep a prompt.

The longer lifetime costs more at each write, and spares a write after each pause that only it
outlasts. So it is asked for where the latest pauses show that it would have paid.
"""

import time
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from agent.messages import Usage
from agent.models.base import Request
from agent.models.prices import CACHE_READ, CACHE_WRITE, Listing
from agent.models.settings import ModelSettings
from agent.models.tokens import upper_estimate

PAUSES_WEIGHED = 8
MOST_STARTS = 4_096


class Lifetimes(NamedTuple):
    usual: int
    long: int
    """Both in seconds, counted from the last use."""
    ttl: str
    """The provider's name for the long one."""


CLAUDE = Lifetimes(5 * 60, 3600, "1h")
GPT = Lifetimes(30 * 60, 12 * 3600, "12h")


@dataclass(frozen=True, slots=True)
class CachePlan:
    seconds: int = 0
    """How long the whole prompt will be kept. 0 where the provider promises nothing."""
    start_ttl: str | None = None
    """For the tools and instructions, which many chats share. None is the usual lifetime."""
    history_ttl: str | None = None


class CachePlanner:
    """One model's. It knows a chat's pauses from its history, and a start's from this process."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._starts: dict[int, tuple[float, tuple[float, ...]]] = {}
        """By the hash of some instructions: when they were last sent, and their latest pauses."""

    def plan(self, request: Request, listing: Listing, avoid: Set[str]) -> CachePlan:
        """For a call that is made now."""
        plan = self._longest(request, listing, avoid)
        if not (plan.start_ttl and (lifetimes := _lifetimes(self._settings, listing))):
            return plan
        pauses = self._pauses_of_start(request.instructions, time.time(), lifetimes)
        # Until there is a record, only a chat is expected to go on.
        pays = _gain(pauses, lifetimes, listing) > 0 if pauses else request.purpose == "chat"
        # Claude refuses a longer lifetime after a shorter one.
        return plan if pays or plan.history_ttl else CachePlan(plan.seconds)

    def dearest(self, request: Request, listing: Listing, avoid: Set[str], usage: Usage) -> Usage:
        """Price an estimate as if the cache held nothing, and the whole prompt were written."""
        plan, whole = self._longest(request, listing, avoid), usage.input_tokens
        plain = listing.priced(usage)
        if not (plan.seconds or "claude" in self._settings.model or listing.charges_writes):
            return plain
        long_writes = whole if plan.history_ttl else 0
        if plan.start_ttl and not plan.history_ttl:
            long_writes = upper_estimate(replace(request, messages=(), notes=())).input_tokens
        written = listing.priced(usage, whole, long_writes).cost_usd
        is_dearer = written and plain.cost_usd and written > plain.cost_usd
        return plain.model_copy(update={"cost_usd": written}) if is_dearer else plain

    def _longest(self, request: Request, listing: Listing, avoid: Set[str]) -> CachePlan:
        """The most that `plan` may ask. It goes by no clock, so a reservation cannot go stale."""
        if "cache_control" in avoid or not (lifetimes := _lifetimes(self._settings, listing)):
            return CachePlan()
        if "long_cache" in avoid or not (listing.long_write and _may_ask(self._settings)):
            return CachePlan(lifetimes.usual)
        calls = [each.created_at for each in request.messages if each.model]
        calls += [each.created_at for each in request.messages[-1:]]
        pauses = _pauses(calls, lifetimes)[-PAUSES_WEIGHED:]
        # Whatever the pauses, each token of a history is written once.
        if _gain(pauses, lifetimes, listing) > listing.long_write - CACHE_WRITE:
            return CachePlan(lifetimes.long, lifetimes.ttl, lifetimes.ttl)
        return CachePlan(lifetimes.usual, lifetimes.ttl)

    def _pauses_of_start(
        self, instructions: str, now: float, lifetimes: Lifetimes
    ) -> tuple[float, ...]:
        last, pauses = self._starts.pop(key := hash(instructions), (now, ()))
        pauses = (*pauses, *_pauses([last, now], lifetimes))[-PAUSES_WEIGHED:]
        self._starts[key] = now, pauses
        if len(self._starts) > MOST_STARTS:
            del self._starts[next(iter(self._starts))]
        return pauses


def _lifetimes(settings: ModelSettings, listing: Listing) -> Lifetimes | None:
    """For the models whose makers state them. The others cache unasked, if at all."""
    if listing.provider and "claude" in settings.model:
        return CLAUDE
    is_gpt = listing.provider == "openai" and listing.supports("prompt_cache_breakpoint")
    return GPT if is_gpt else None


def _may_ask(settings: ModelSettings) -> bool:
    """A server that stands in for the provider may refuse the longer lifetime."""
    if not (settings.api_base is None if settings.long_cache is None else settings.long_cache):
        return False
    # Of OpenAI's two APIs, only Responses has it.
    by_responses = settings.model.startswith("openai/") and settings.first_api == "responses"
    return by_responses or "claude" in settings.model


def _gain(pauses: Sequence[float], lifetimes: Lifetimes, listing: Listing) -> float:
    """What the long lifetime would have saved, in prompts at the price of input."""
    spared, premium = CACHE_WRITE - CACHE_READ, (listing.long_write or 0) - CACHE_WRITE
    return sum(spared if pause <= lifetimes.long else -premium for pause in pauses)


def _pauses(calls: Sequence[float], lifetimes: Lifetimes) -> list[float]:
    """Those in which the usual cache lapses."""
    gaps = (later - earlier for earlier, later in pairwise(calls))
    return [gap for gap in gaps if gap > lifetimes.usual]
