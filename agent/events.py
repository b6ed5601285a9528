"""What happens during a run. Previews, metrics and traces all read this one stream."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agent.messages import Message, ToolCall
from agent.outcome import Outcome


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    session: str
    agent: str
    """A sub-agent's events bubble up under its own name."""
    at: float
    depth: int = 0
    """0 for the run itself, 1 for its sub-agents, and so on."""


@dataclass(frozen=True, kw_only=True, slots=True)
class AgentStart(Event):
    model: str
    tools: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class AgentEnd(Event):
    outcome: Outcome


@dataclass(frozen=True, kw_only=True, slots=True)
class TurnStart(Event):
    """One model call begins, with the tool calls that follow from it."""

    round: int


@dataclass(frozen=True, kw_only=True, slots=True)
class TurnEnd(Event):
    round: int


@dataclass(frozen=True, kw_only=True, slots=True)
class MessageStart(Event):
    pass


@dataclass(frozen=True, kw_only=True, slots=True)
class MessageUpdate(Event):
    text: str
    index: int
    """0 starts the text over."""


@dataclass(frozen=True, kw_only=True, slots=True)
class MessageEnd(Event):
    message: Message


@dataclass(frozen=True, kw_only=True, slots=True)
class MessageRejected(Event):
    """A review sent the answer back. Whatever was streamed of it no longer stands."""

    feedback: str


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolStart(Event):
    call: ToolCall


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolUpdate(Event):
    call: ToolCall
    text: str


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolEnd(Event):
    call: ToolCall
    result: Message
    seconds: float


Listener = Callable[[Event], Awaitable[object] | None]
