"""What a provider's error means, and when to try again."""

import asyncio
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from agent.messages import Message, Usage
from agent.models.base import Failure, ModelError, Request

T = TypeVar("T")

PAUSES = (0.25, 1.0)
LONGEST_WAIT = 6.0
"""Seconds of waiting for one call, all its retries together."""
LONGEST_DETAIL = 600

_BILLING = re.compile(
    r"insufficient[_ ](quota|credits|balance|funds)|credit balance|billing_hard_limit", re.I
)
_TOO_LONG = re.compile(
    r"context[_ ]?(length|window|size|limit)|(prompt|input) is too long"
    r"|exceeds the maximum number of tokens|reduce the length",
    re.I,
)
_BAD_KEY = re.compile(
    r"api[_ ]key[_ ](not valid|invalid)|missing.{0,20}(api[_ ]key|credentials)", re.I
)
_SECRET = re.compile(r"\bsk-[\w*-]{8,}|(?<=[?&]key=)[\w-]+|(?<=://)[^/\s@]+(?=@)|(?<=Bearer )\S+")


class TimedOut(ModelError):
    """The provider took the request and stayed silent. Another try would double the wait."""


class ProviderFault(Exception):
    """An error that came in the body of a response whose status said all was well."""

    def __init__(self, detail: object, status_code: object = None) -> None:
        super().__init__(str(detail))
        self.status_code = status_code


def classify(error: Exception, model: str, key: str | None) -> ModelError:
    """Both SDKs raise errors that carry the response's status and headers."""
    said = str(error) or type(error).__name__
    causes = list(_causes(error))
    if said in ("Connection error.", "Request timed out."):
        said = f"The connection failed: {error.__cause__!r}"
    detail = f"{model}: {' '.join(_redact(said, key).split())[:LONGEST_DETAIL]}"
    if any(type(cause).__name__ in ("ReadTimeout", "SocketTimeoutError") for cause in causes):
        return TimedOut("unavailable", detail)
    # The provider's own code, such as "insufficient_quota", may be left only in a cause.
    raw = " ".join(f"{cause} {getattr(cause, 'body', '')}" for cause in causes)
    failure = _failure(getattr(error, "status_code", None), raw)
    if failure == "auth":
        detail += " Check the model's api_key."
    return ModelError(failure, detail, _retry_after(error))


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
    if status == 429:
        return "rate_limit"
    if status in (401, 403) or _BAD_KEY.search(said):
        return "auth"
    if status == 413 or _TOO_LONG.search(said):
        return "too_long"
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 409):
        return "rejected"
    return "unavailable"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    # A `ModelError` here belongs to an earlier call, which the caller is recovering from.
    while error and id(error) not in seen and not isinstance(error, ModelError):
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(error: Exception) -> float | None:
    headers: Mapping[str, str] = getattr(error, "litellm_response_headers", None) or getattr(
        getattr(error, "response", None), "headers", {}
    )
    stated = headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", stated):
        return float(stated)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(stated).timestamp() - time.time())
    return None


def _redact(text: str, key: str | None) -> str:
    keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
    for secret in [key or "", *keys]:
        # Anything shorter is a placeholder such as "none", and also an ordinary word.
        if len(secret) > 5:
            text = text.replace(secret, "[secret]")
    return _SECRET.sub("[secret]", text)
