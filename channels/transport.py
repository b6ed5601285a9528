"""Calling a platform. Errors never quote an address, because one may hold a token."""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from aiohttp import ClientError, ClientResponse, ClientSession, ClientTimeout, web

from channels.errors import RetryLater, Undeliverable, Unreadable
from channels.messages import File
from channels.payloads import Json, Malformed, mended, parse_json
from channels.pool import ProxyFault

TRANSFER_SECONDS = 120
"""The deadline for a file, up or down."""


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Json:
        """Empty if the body is something else, such as a proxy's error page."""
        try:
            return parse_json(self.body)
        except Malformed:
            return {}

    @property
    def may_pass(self) -> bool:
        """Whether the status says that the same request could succeed later."""
        return self.status == 429 or self.status >= 500


async def call(
    http: ClientSession, method: str, url: str, *, timeout: float, **options: Any
) -> Answer:
    """Make one request with aiohttp's `options`. Raise `RetryLater` if no answer comes."""
    try:
        async with http.request(
            method, url, timeout=ClientTimeout(total=timeout), allow_redirects=False, **options
        ) as response:
            return Answer(response.status, response.headers, mended(await response.read()))
    except TimeoutError:
        raise RetryLater(f"the platform gave no answer within {timeout:g} s") from None
    except ClientError as error:
        raise RetryLater(f"the platform could not be reached ({cause_of(error)})") from None


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, ProxyFault) else type(error).__name__


async def download(
    http: ClientSession, url: str, max_bytes: int, *, authorization: str | None = None
) -> Answer:
    """Fetch a file, or raise `Unreadable`. `authorization` never follows to another origin."""
    headers = {"Authorization": authorization} if authorization else None
    deadline = ClientTimeout(total=TRANSFER_SECONDS)
    try:
        async with http.get(url, headers=headers, timeout=deadline) as response:
            if response.status != 200:
                raise Unreadable(f"the download was refused (HTTP {response.status})")
            body = await read_at_most(response, max_bytes)
    except (TimeoutError, ClientError):
        raise Unreadable("the download did not finish") from None
    if body is None:
        raise too_large(max_bytes)
    return Answer(response.status, response.headers, body)


async def read_file(file: File) -> bytes:
    """The bytes to upload. A file that is gone raises `Undeliverable`."""
    try:
        return await asyncio.to_thread(file.path.read_bytes)
    except OSError as error:
        raise Undeliverable(f"{file.name} cannot be read: {error.strerror}") from None


def too_large(max_bytes: int) -> Unreadable:
    return Unreadable(f"it is larger than {max_bytes / (1 << 20):.3g} MB")


async def read_at_most(message: web.Request | ClientResponse, limit: int) -> bytes | None:
    """Return the body, or None as soon as it proves longer than `limit`."""
    if (message.content_length or 0) > limit:
        return None
    body = bytearray()
    while chunk := await message.content.read(limit + 1 - len(body)):
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The stated wait in seconds, whether given as seconds, an HTTP date or an ISO 8601 time."""
    stated = headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, seconds) if math.isfinite(seconds := float(stated)) else None
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(stated)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC)
            return max(0, (moment - datetime.now(UTC)).total_seconds())
    return None
