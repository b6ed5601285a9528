"""What the loop asks of a model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from agent.messages import Message, Usage

Json = dict[str, Any]
Vectors = Sequence[Sequence[float]]

Failure = Literal["auth", "billing", "rate_limit", "unavailable", "too_long", "rejected"]

OnText = Callable[[str, int], None]
"""Takes a piece of streamed text and its index. Index 0 starts over, as after a retry."""

RUNAWAY = "runaway"
"""The finish reason of an answer that would not end, whoever cut it off."""


def unheard(text: str, index: int) -> None:
    """An `OnText` for a call that is to be streamed though nobody reads along."""


class ToolSpec(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def parameters(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True, kw_only=True, slots=True)
class Hint:
    """Which of a pool's providers to try first. The others remain as fallbacks."""

    provider: str | None = None
    model: str | None = None
    min_capability: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    messages: Sequence[Message]
    instructions: str = ""
    """The same from turn to turn, so that the provider's cache hits."""
    notes: tuple[str, ...] = ()
    """New context, such as recalled memories. The loop stores it with the last message."""
    tools: Sequence[ToolSpec] = ()
    purpose: str = "chat"
    """What the meter files the call under."""
    json_schema: Mapping[str, Any] | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    ceiling: int | None = None
    """Like `max_tokens`, but sent only to a model whose longest answer is known to be longer."""
    tool_choice: Literal["none", "required"] | None = None
    hint: Hint | None = None
    retry: bool = True
    """False gives up at the first fault, for a caller that has somewhere else to go."""
    impatient: bool = False
    """Give up on a provider whose answer does not begin soon, because another stands ready."""
    on_growth: Callable[[int], Awaitable[None]] | None = None
    """Takes the tokens that a stream has added, reasoning and calls included. The stream waits for
    it, and ends if it raises `Stop`."""
    on_unseen: Callable[[int], None] | None = None
    """Takes the tokens that a call is thought to have reasoned in private, when it is stopped."""


class ModelError(Exception):
    """A call failed. The text is for the operator, never for a chat."""

    def __init__(self, failure: Failure, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.failure: Failure = failure
        self.retry_after = retry_after
        self.usage = Usage()
        """What the provider is thought to have charged all the same."""
        self.allowance: int | None = None
        """The tokens that a rate limit allows in all, if this request alone had more."""

    @property
    def is_too_large(self) -> bool:
        """Whether only a shorter prompt can help."""
        return self.failure == "too_long" or self.allowance is not None


class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        """Return the assistant's next message, or raise `ModelError`.

        Stream only when `on_text` is given.
        """


class Connection(Protocol):
    """Something that loads an SDK or weights on first use, and may hold sockets."""

    async def warm_up(self) -> None:
        """Load now, off the event loop. Optional: a first call does the same."""
        return

    async def close(self) -> None:
        return

    async def retire(self) -> None:
        """Close, without cutting off whoever still uses it."""
        await self.close()


class ConnectedModel(Model, Connection, Protocol):
    """A model that also knows its size and its price."""

    @property
    def context_window(self) -> int | None:
        """How many tokens a prompt may hold, if known. Ask after `warm_up`."""
        return None

    async def quote(self, request: Request) -> Usage:
        """Estimate, on the high side, what the request will use."""


class Embedder(Protocol):
    @property
    def name(self) -> str: ...

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one vector for each text, in order, or raise `ModelError`."""


class Transcriber(Protocol):
    @property
    def name(self) -> str: ...

    async def transcribe(self, audio: bytes, mime: str) -> str:
        """Return the words spoken, or raise `ModelError`."""


class ConnectedEmbedder(Embedder, Connection, Protocol):
    async def quote(self, texts: Sequence[str]) -> Usage: ...

    async def embed_counted(self, texts: Sequence[str]) -> tuple[Vectors, Usage]: ...

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return (await self.embed_counted(texts))[0]


class ConnectedTranscriber(Transcriber, Connection, Protocol):
    async def quote(self, audio: bytes) -> Usage: ...

    async def transcribe_counted(self, audio: bytes, mime: str) -> tuple[str, Usage]: ...

    async def transcribe(self, audio: bytes, mime: str) -> str:
        return (await self.transcribe_counted(audio, mime))[0]
