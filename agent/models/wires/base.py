"""What every wire does."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from agent.models.base import Json
from agent.models.prompt import Prompt

Take = Callable[[Json], None]
"""Takes one chunk, in the form that Chat Completions streams.

Three keys are ours. A delta's "part" adds to the answer's `Layout`. Its "draft" is a piece of
reasoning or of a call that will come again whole. A chunk's "done" is the end of the stream.
"""
Pace = Callable[[], Awaitable[None]]
"""Awaited before more of a stream is read. It raises to end the stream."""


class Wire(Protocol):
    """A module of this package."""

    PATH: str

    def body(self, prompt: Prompt, model: str, options: Json) -> Json:
        """The request, with the operator's `options` laid over it."""

    def reader(self, take: Take) -> Take:
        """What turns one response's events, or its whole body, into chunks."""


def chunk(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def cache_mark(ttl: str | None) -> Json:
    """Claude caches a prompt only up to such a mark."""
    return {"cache_control": merged({"type": "ephemeral", "ttl": ttl}, {})}


def merged(body: Json, options: Json) -> Json:
    """Leave out what is unset, and lay the options over the rest, table by table."""
    result = {key: value for key, value in body.items() if value is not None}
    for key, value in options.items():
        both_tables = isinstance(result.get(key), dict) and isinstance(value, dict)
        result[key] = merged(result[key], value) if both_tables else value
    return result
