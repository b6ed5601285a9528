"""What a provider's error means, and when to try again."""

import asyncio
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self, TypeVar

from agent.messages import Message, Usage
from agent.models.base import Failure, ModelError, Request

T = TypeVar("T")

PAUSES = (0.25, 1.0)
LONGEST_WAIT = 6.0
"""Seconds of waiting for one call, all its retries together."""
LONGEST_DETAIL = 600

_BILLING = re.compile(
    r"insufficient[_ ](quota|credits|balance|funds)|credit[_ ]balance"
    r"|billing_(hard_limit|error|not_active)|api usage limits|usage_limit_(exceeded|reached)"
    r"|spend_limit|(reached|exceeded) .{0,30}spend(ing)? (limit|cap)"
    r"|blocked_api_access|key limit exceeded"
    r"|credits are depleted|used all available credits",
    re.I,
)
_RATE = re.compile(r"tokens per (minute|hour|day)|rate_limit_exceeded", re.I)
_OVER_ALLOWANCE = re.compile(r"request too large.{0,300}?\blimit:? ([1-9]\d{2,8})\b", re.I)
_TOO_LONG = re.compile(
    r"context[_ ]?(length|window|size|limit)|(prompt|input) is too long"
    r"|exceeds the maximum number of tokens|reduce the length",
    re.I,
)
_BAD_KEY = re.compile(
    r"api[_ ]key[_ ](not valid|invalid)|missing.{0,20}(api[_ ]key|credentials)"
    r"|incorrect api key|organization has been disabled|organization_on_hold",
    re.I,
)
_WAIT = re.compile(
    r"(?:retry_?delay\W{1,8}|(?:try again|retry) (?:in|after) )((?:[\d.]{1,18} ?[hms][a-z]* ?)+)",
    re.I,
)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "millisecond": 0.001}
_STATUSES = {
    "rate_limit|resource_exhausted|slow_down": 429,
    "too_large": 413,
    "authentication|permission": 401,
    "invalid|not_found|context_length|policy": 400,
}
"""What an error's type or code would have been as a status."""
_SECRET = re.compile(r"\bsk-[\w*-]{8,}|(?<=[?&]key=)[\w-]+|(?<=://)[^/\s@]+(?=@)|(?<=Bearer )\S+")


class TimedOut(ModelError):
    """The provider took the request and stayed silent. Another try would double the wait."""


class ProviderFault(Exception):
    """An error that came in the body of a response whose status said all was well."""

    def __init__(self, detail: object, status_code: object = None) -> None:
        super().__init__(str(detail))
        self.status_code = status_code

    @classmethod
    def within(cls, error: object) -> Self:
        """From the error that a stream or a body holds, in any provider's form."""
        if not isinstance(error, dict):
            return cls(error)
        code = str(error.get("code"))
        kind = f"{code} {error.get('type')} {error.get('status')}".lower()
        meant = (status for words, status in _STATUSES.items() if re.search(words, kind))
        return cls(error, int(code) if re.fullmatch(r"[45]\d\d", code) else next(meant, None))


def classify(error: Exception, model: str, secrets: Iterable[str]) -> ModelError:
    """All SDKs raise errors that carry the response's status and headers."""
    said = str(error) or type(error).__name__
    causes = list(causes_of(error))
    if said.startswith(("Connection error.", "Request timed out")):
        said = f"The connection failed: {error.__cause__!r}"
    detail = f"{model}: {' '.join(_redact(said, secrets).split())[:LONGEST_DETAIL]}"
    if any(type(cause).__name__ in ("ReadTimeout", "SocketTimeoutError") for cause in causes):
        return TimedOut("unavailable", detail)
    # The provider's own code, such as "insufficient_quota", may be left only in a cause.
    raw = " ".join(f"{cause} {getattr(cause, 'body', '')}" for cause in causes)
    failure = _failure(getattr(error, "status_code", None), raw)
    if failure == "auth":
        detail += " Check the model's api_key."
    # A spent limit may be raised at any moment, whenever the provider says that it will lapse.
    wait = _retry_after(error, raw) if failure in ("rate_limit", "unavailable") else None
    classified = ModelError(failure, detail, wait)
    if failure == "rate_limit" and (stated := _OVER_ALLOWANCE.search(raw)):
        classified.allowance = int(stated[1])
    return classified


def may_pass(error: ModelError) -> bool:
    return error.failure in ("rate_limit", "unavailable") and not isinstance(error, TimedOut)


async def retrying(attempt: Callable[[], Awaitable[T]]) -> T:
    waited = 0.0
    for pause in PAUSES:
        try:
            return await attempt()
        except ModelError as error:
            # The jitter keeps calls that failed together from returning together.
            wait = (error.retry_after or 0) + pause * random.uniform(0.5, 1)
            waited += wait
            if not may_pass(error) or waited > LONGEST_WAIT:
                raise
        await asyncio.sleep(wait)
    return await attempt()


async def answer_with_retries(
    attempt: Callable[[], Awaitable[Message]], request: Request
) -> Message:
    """Retry if the request allows it, and count what the failed attempts used."""
    wasted = Usage()

    async def counted() -> Message:
        nonlocal wasted
        try:
            return await attempt()
        except ModelError as error:
            wasted = error.usage = wasted + error.usage
            raise

    answer = await (retrying(counted) if request.retry else counted())
    return also_charged(answer, wasted)


def also_charged(answer: Message, wasted: Usage) -> Message:
    if not wasted.tokens:
        return answer
    return answer.model_copy(update={"usage": wasted + (answer.usage or Usage())})


def _failure(status: object, said: str) -> Failure:
    if status == 402 or _BILLING.search(said):
        return "billing"
    # Groq's limit on tokens a minute is a 413.
    if status == 429 or (status == 413 and _RATE.search(said)):
        return "rate_limit"
    if status in (401, 403) or _BAD_KEY.search(said):
        return "auth"
    if status == 413 or _TOO_LONG.search(said):
        return "too_long"
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 409, 498):
        return "rejected"
    return "unavailable"


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    # A `ModelError` here belongs to an earlier call, which the caller is recovering from.
    while error and id(error) not in seen and not isinstance(error, ModelError):
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(error: Exception, said: str) -> float | None:
    headers: Mapping[str, str] = getattr(error, "litellm_response_headers", None) or getattr(
        getattr(error, "response", None), "headers", {}
    )
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", stated := headers.get(name, "")):
            return float(stated) * unit
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(stated).timestamp() - time.time())
    return max(map(_seconds, _WAIT.findall(said)), default=None) or None


def _seconds(duration: str) -> float:
    """Such as "34s", "1m23.4s", "250ms" or "6 seconds"."""
    spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|millisecond|[hms])", duration.lower())
    return sum(float(count) * _SECONDS[unit] for count, unit in spans)


def _redact(text: str, secrets: Iterable[str]) -> str:
    keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
    for secret in sorted([*secrets, *keys], key=len, reverse=True):
        # Anything shorter is a placeholder such as "none", and also an ordinary word.
        if len(secret) > 5:
            text = text.replace(secret, "[secret]")
    return _SECRET.sub("[secret]", text)
