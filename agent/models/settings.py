"""How to reach a model."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

Usd = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

CONNECT_SECONDS = 5
NOT_OPTIONS = {
    *("model", "messages", "input", "instructions", "system", "tools", "stream"),
    *("api_key", "api_base", "headers", "extra_headers", "timeout", "temperature"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
}
"""What a call fills in itself, or has a setting for."""
_SECRET_NAME = re.compile(r"auth|cookie|credential|(?<!cache_)key|passw|secret|token$", re.I)
_PUBLIC_HEADER = re.compile(r"(beta|referer|title|user-agent|version)$")


def checked_url(url: str | None, example: str = "http://localhost:8888") -> str | None:
    if not url:
        return None
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"must be a URL such as {example}")
    return url.rstrip("/")


class Prices(BaseModel):
    """US dollars for a million tokens. Cached tokens cost as `input` unless stated."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Usd | None = None
    """Dollars for a million input tokens."""
    output: Usd | None = None
    """Dollars for a million output tokens."""
    cached_input: Usd | None = None
    """Dollars for a million tokens read from the provider's cache."""
    cache_write: Usd | None = None
    """Dollars for a million tokens written to the provider's cache."""
    audio_minute: Usd | None = None
    """Dollars for one minute of transcription or of speech."""
    characters: Usd | None = None
    """Dollars for a million characters of speech."""
    image: Usd | None = None
    """Dollars for one picture."""


class ModelSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, hide_input_in_errors=True
    )

    model: str = Field(min_length=1)
    """Any litellm name. "openai/…" with `api_base` reaches any OpenAI-compatible server."""
    api_key: SecretStr | None = None
    """Left out, the provider's usual environment variable, unless `api_base` is set."""
    api_base: str | None = None
    """The server's URL, where it is not the provider's own."""
    api: Literal["chat", "responses"] | None = None
    """Which API an "openai/…" model is called by. Left out, "chat" if `api_base` is set."""
    reasoning: Effort | None = None
    """How hard the model thinks. Left out, the provider's own."""
    options: dict[str, Any] = Field(default={}, repr=False)
    """The provider's own parameters, added to every request."""
    headers: dict[str, SecretStr] = {}
    """HTTP headers, added to every request."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Left out, the provider's own."""
    max_tokens: int | None = Field(default=None, gt=0)
    """The longest answer. Left out, the provider's own."""
    timeout: float = Field(default=180, gt=0)
    """Seconds that the provider may stay silent."""
    failover_after: float | None = Field(default=None, gt=0)
    """Seconds in which an answer must begin, where a fallback stands ready."""
    context_window: int | None = Field(default=None, gt=0)
    """Tokens that a prompt may hold, for a model that litellm does not list."""
    prices: Prices | None = None
    """For a model that litellm does not list, or lists at other prices."""
    long_cache: bool | None = None
    """Whether to ask for the longer cache where it pays. Left out, not if `api_base` is set."""
    concurrency: int | None = Field(default=None, gt=0)
    """Calls at once. Further calls wait their turn."""
    capability: int = Field(default=3, ge=1, le=5)
    """From 1 to 5, for a pool whose strategy is "capability"."""

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("holds a line break or a character that no key has; copy it again")
        return SecretStr(text) if text else None

    @field_validator("api_base")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        return checked_url(url, "http://localhost:11434/v1")

    @field_validator("api", "reasoning", mode="before")
    @classmethod
    def _in_any_case(cls, word: object) -> object:
        return (word.strip().lower() or None) if isinstance(word, str) else word

    @field_validator("options")
    @classmethod
    def _leave_the_call_whole(cls, options: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(NOT_OPTIONS & options.keys()):
            raise ValueError(f"may not hold {taken[0]}: each call sets it, or a setting does")
        for name in ("extra_body", "thinking"):
            if not isinstance(options.get(name, {}), dict):
                raise ValueError(f"{name} must be a table")
        return options

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in headers):
            raise ValueError("a header's name may have only letters, digits, dots, - and _")
        return {name: cls._fits_a_header(value) or SecretStr("") for name, value in headers.items()}

    @model_validator(mode="after")
    def _api_is_openais(self) -> Self:
        if self.api and not self.model.startswith("openai/"):
            raise ValueError('api is only for a model whose name begins with "openai/"')
        return self

    def __hash__(self) -> int:
        """Its tables cannot be hashed."""
        return hash((self.model, self.api_base))

    @property
    def first_api(self) -> str:
        """The API that an "openai/…" model is called by, until its server asks for the other."""
        return self.api or ("chat" if self.api_base else "responses")

    @property
    def body_options(self) -> dict[str, Any]:
        """Providers' docs put their own parameters in `extra_body`, which only SDKs know."""
        rest = {name: value for name, value in self.options.items() if name != "extra_body"}
        return rest | dict(self.options.get("extra_body", {}))

    @property
    def sent_headers(self) -> dict[str, str]:
        return {name.lower(): value.get_secret_value() for name, value in self.headers.items()}

    def secrets(self) -> Iterator[str]:
        """What to mask. Masking a plain header, such as a team's name, would garble answers."""
        if self.api_key:
            yield self.api_key.get_secret_value()
        for name, value in self.sent_headers.items():
            is_opaque = re.search(r"\d|\S{20}", value) and not _PUBLIC_HEADER.search(name)
            if is_opaque or _SECRET_NAME.search(name):
                yield from {value, re.sub(r"(?i)^(bearer|basic|token) +", "", value)}
        yield from _secret_options(self.options)

    @property
    def key(self) -> str | None:
        """The key to send. None lets the SDK look in the environment."""
        if self.api_key:
            return self.api_key.get_secret_value()
        # The environment's key belongs to the provider's own host, not to this one.
        return "none" if self.api_base else None


def _secret_options(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _secret_options(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value
