"""The entries of a conversation, in a form that belongs to no provider."""

import secrets
import time
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Role = Literal["user", "assistant", "tool"]
Kind = Literal["episodic", "instrumental", "semantic", "procedural"]
ToolStatus = Literal["ok", "error", "waiting"]


def new_id() -> str:
    return secrets.token_hex(8)


class Record(BaseModel):
    """An immutable value that can be stored as JSON."""

    model_config = ConfigDict(
        frozen=True, ser_json_bytes="base64", val_json_bytes="base64", defer_build=True
    )


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its cache."""
    cost_usd: float | None = 0.0
    """None when a model has no known price. Unpriced is not free."""
    estimated: bool = False
    saved_usd: float = 0.0
    """How much more it would have cost with no cache. Below 0 where writing cost more."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Self) -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost_usd=None if mine is None or theirs is None else mine + theirs,
            estimated=self.estimated or other.estimated,
            saved_usd=self.saved_usd + other.saved_usd,
        )


class Media(Record):
    """A file in a message: its bytes, or the id of the stored asset that holds them."""

    mime: str
    name: str = ""
    data: bytes | None = Field(default=None, repr=False)
    asset: str | None = None


class ToolCall(Record):
    id: str
    name: str
    arguments: str = "{}"
    """JSON as the model wrote it, so possibly malformed."""
    resumed: dict[str, JsonValue] | None = None
    """Set when an interrupted call is restarted. A model cannot set it."""


class Message(Record):
    role: Role
    content: str = ""
    id: str = Field(default_factory=new_id)
    created_at: float = Field(default_factory=lambda: time.time())
    origin: str = ""
    """Where it came from: a channel's name, "model", "tool", "heartbeat" and so on."""
    kind: Kind | None = None
    media: tuple[Media, ...] = ()

    # An assistant's message.
    tool_calls: tuple[ToolCall, ...] = ()
    model: str = ""
    usage: Usage | None = None
    cache_seconds: int = 0
    """How long the provider keeps the prompt that led to it. 0 if it promises nothing."""
    finish_reason: str = ""
    provider_data: dict[str, JsonValue] | None = None
    """Signed reasoning that only `model` may be shown again."""

    # A tool's result.
    tool_call_id: str = ""
    status: ToolStatus = "ok"
    details: dict[str, JsonValue] | None = None
    """Facts for programs, such as an exit code. The model never sees them."""
