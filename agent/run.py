"""One run of the loop: what it was given, and how far it has come."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent.events import Event, Listener
from agent.hooks import Hook
from agent.journal import Journal, MemoryJournal
from agent.listeners import Backlog
from agent.messages import Message, ToolCall, Usage
from agent.models.base import Model
from agent.models.prices import assumed_cost
from agent.outcome import Outcome, Stop, Waiting
from agent.replies import without_reasoning
from agent.tools.base import Tool

log = logging.getLogger(__name__)

ROUNDS = 50


@dataclass(frozen=True, kw_only=True, slots=True)
class Identity:
    """Whom a run acts for. Tools read it here, never from their arguments."""

    tenant: str = "default"
    session: str = "default"
    person: str | None = None
    group: str | None = None
    """Set in a group chat, where nothing private to `person` may be read."""
    team: bool = True
    """Whether the team's shared memory and documents are open to this run."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    rounds: int = ROUNDS
    """Zero means the default. Below zero, none is left but the closing call."""
    seconds: float = 900
    tokens: int | None = 2_000_000
    usd: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounds", self.rounds or ROUNDS)


@dataclass(kw_only=True, eq=False)
class Run:
    model: Model
    name: str = "assistant"
    instructions: str = ""
    tools: Sequence[Tool] = ()
    journal: Journal = field(default_factory=MemoryJournal)
    identity: Identity = field(default_factory=Identity)
    workspace: Path | None = None
    """The session's own folder. Whoever first writes there creates it."""
    limits: Limits = field(default_factory=Limits)
    hooks: Sequence[Hook] = ()
    listeners: Sequence[Listener] = ()
    stream: bool = False
    purpose: str = "chat"
    visible: Callable[[str], str] = without_reasoning
    """What a person would see of the model's text."""
    keeps_asides: bool = True
    """Whether what the model says beside a tool call is a part of its answer."""
    deps: Any = None
    """Whatever the embedding program's own tools and hooks need."""
    parent: "Run | None" = None
    """Set for a sub-agent, which spends from its parent's limits too."""

    rounds: int = field(default=0, init=False)
    usage: Usage = field(default_factory=Usage, init=False)
    unsaved: list[Message] = field(default_factory=list, init=False)
    waiting: list[Waiting] = field(default_factory=list, init=False)
    ran: list[str] = field(default_factory=list, init=False)
    running: ToolCall | None = field(default=None, init=False)
    """The call that has begun and has no result yet."""
    closing: bool = field(default=False, init=False)
    """The answer at hand is the last: a review cannot send it back."""
    saved: list[Message] = field(default_factory=list, init=False)
    """The stored part of `exchange`."""
    backlog: Backlog = field(default_factory=Backlog, init=False)
    """Awaited before each model call and tool call, and at the end."""
    _counted_usd: float = field(default=0.0, init=False)
    """Against `Limits.usd`. A call with no price is not free, and counts at an assumed one."""
    _ends_at: float = field(default=math.inf, init=False)
    _cancelled: bool = field(default=False, init=False)
    _deadline: asyncio.Timeout | None = field(default=None, init=False)

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def exchange(self) -> list[Message]:
        """The request being served and all that followed, across a crash or an interrupt."""
        return [*self.saved, *self.unsaved]

    async def messages(self) -> list[Message]:
        return [*await self.journal.load(), *self.unsaved]

    async def save(self) -> None:
        """Write what is unsaved."""
        if self.unsaved:
            with self.uninterrupted():
                await self.journal.append(self.unsaved)
                self.saved += self.unsaved
                self.unsaved = []

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Make a stop wait for a write, so that the run always knows what is stored."""
        deadline, self._deadline = self._deadline, None
        if deadline and not deadline.expired():
            deadline.reschedule(None)
        try:
            yield
        finally:
            self._deadline = deadline
            if deadline and not deadline.expired():
                deadline.reschedule(0 if self._cancelled else self._ends_at)

    def emit(self, kind: type[Event], **fields: Any) -> None:
        if not self.listeners:
            return
        event = kind(
            session=self.identity.session,
            agent=self.name,
            at=time.time(),
            depth=self.depth,
            **fields,
        )
        try:
            for listener in self.listeners:
                if (work := listener(event)) is not None and inspect.isawaitable(work):
                    self.backlog.add(work)
        except Exception:
            log.exception("an event listener failed")

    def spend(self, usage: Usage | None) -> None:
        """Count a model call against this run's limits, and its parent's."""
        if usage:
            is_first_unpriced = usage.cost_usd is None and self.usage.cost_usd is not None
            if is_first_unpriced and self.limits.usd is not None:
                log.warning("Limits.usd assumes high prices for a model with none. Set its prices.")
            self.usage += usage
            self._counted_usd += assumed_cost(usage) if usage.cost_usd is None else usage.cost_usd
            if self.parent:
                self.parent.spend(usage)

    def cancel(self) -> None:
        """End the run as cancelled, in the middle of a model call or a tool if need be."""
        self._cancelled = True
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    def check_limits(self) -> None:
        """Raise `Stop` if the run may take no further step."""
        if self._cancelled or asyncio.get_running_loop().time() >= self._ends_at:
            raise self._cut_off()
        limits = self.limits
        if limits.tokens is not None and self.usage.tokens >= limits.tokens:
            raise Stop("blocked", "max_tokens", "I stopped at the token limit for one request.")
        if limits.usd is not None and self._counted_usd >= limits.usd:
            raise Stop("blocked", "max_budget_usd", "I stopped at the cost limit for one request.")
        if self.parent:
            self.parent.check_limits()

    @asynccontextmanager
    async def stoppable(self) -> AsyncIterator[None]:
        """Turn the time limit and `cancel` into `Stop`."""
        self._ends_at = asyncio.get_running_loop().time() + self.limits.seconds
        deadline = asyncio.timeout_at(self._ends_at)
        try:
            async with deadline:
                self._deadline = deadline
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise self._cut_off() from None
        finally:
            self._deadline = None

    def outcome(self, stop: Stop, error: Exception | None = None) -> Outcome:
        return Outcome(
            status=stop.status,
            reason=stop.reason,
            text=stop.text,
            unsaved=tuple(self.unsaved),
            waiting=tuple(self.waiting),
            usage=self.usage,
            rounds=self.rounds,
            ran=tuple(self.ran),
            error=error,
        )

    def _cut_off(self) -> Stop:
        if self._cancelled:
            return Stop("cancelled", "cancelled")
        return Stop("blocked", "max_time", "I stopped at the time limit for one request.")
