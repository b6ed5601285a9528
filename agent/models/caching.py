"""How long a provider is asked to keep a prompt.

The longer lifetime costs more at each write, and spares a write after each pause that only it
outlasts. So it is asked for where the latest pauses show that it would have paid.
"""

import time
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from agent.models.base import Request
from agent.models.prices import CACHE_READ, CACHE_WRITE, Listing
from agent.models.settings import ModelSettings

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
        settings = self._settings
        if "cache_control" in avoid or not (lifetimes := _lifetimes(settings, listing)):
            return CachePlan()
        if not (settings.long_cache and listing.long_write) or "long_cache" in avoid:
            return CachePlan(lifetimes.usual)
        premium, now = listing.long_write - CACHE_WRITE, time.time()

        def gain(pauses: Sequence[float]) -> float:
            """What the long lifetime would have saved, in prompts at the price of input."""
            spared = CACHE_WRITE - CACHE_READ
            return sum(spared if pause <= lifetimes.long else -premium for pause in pauses)

        shared = self._pauses_of_start(request.instructions, now, lifetimes)
        calls = [each.created_at for each in request.messages if each.model]
        # Whatever the pauses, each token of a history is written once.
        if gain(_pauses([*calls, now], lifetimes)[-PAUSES_WEIGHED:]) > premium:
            return CachePlan(lifetimes.long, lifetimes.ttl, lifetimes.ttl)
        # Until there is a record, only a chat is expected to go on.
        pays = gain(shared) > 0 if shared else request.purpose == "chat"
        return CachePlan(lifetimes.usual, lifetimes.ttl if pays else None)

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
    """For the models whose prompts a wire marks. The others cache unasked, if at all."""
    if listing.provider and "claude" in settings.model:
        return CLAUDE
    takes_breakpoints = listing.provider == "openai" and listing.supports("prompt_cache_breakpoint")
    is_marked = settings.model.startswith("openai/") and settings.api != "chat"
    return GPT if takes_breakpoints and is_marked else None


def _pauses(calls: Sequence[float], lifetimes: Lifetimes) -> list[float]:
    """Those in which the usual cache lapses."""
    gaps = (later - earlier for earlier, later in pairwise(calls))
    return [gap for gap in gaps if gap > lifetimes.usual]
