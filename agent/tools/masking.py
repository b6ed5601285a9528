"""Keeps known secrets out of prompts, storage, logs and chat."""

import base64
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from agent.dispatch import parse_arguments
from agent.hooks import Hook
from agent.messages import Message, ToolCall
from agent.models.base import Request
from agent.run import Run
from agent.tools.base import ToolError

MASK = "[masked-secret]"
MIN_CHARS = 6
"""Masking a shorter value, such as "1" or "true", would garble ordinary text."""
_BREAKS = b"\r\n"
_URL_SAFE = str.maketrans("+/", "-_")


def _forms(secret: str) -> Iterator[str]:
    yield from (secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1])
    for quoted in (quote(secret), quote(secret, safe=""), quote_plus(secret)):
        yield from (quoted, re.sub("%..", lambda escape: escape[0].lower(), quoted))
    raw = secret.encode()
    for shift in range(3):
        # Inside longer base64, these are the characters that depend on the secret alone.
        bits = shift * 8, (shift + len(raw)) * 8
        core = base64.b64encode(bytes(shift) + raw).decode()[-(-bits[0] // 6) : bits[1] // 6]
        yield from (core, core.translate(_URL_SAFE))


class Masker:
    """Replaces secrets, as they are or in base64, URL or JSON form, in one pass over a text.

    Line breaks count for nothing in a match, because `base64` and others wrap their output.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        values = {value for secret in secrets if len(value := secret.strip()) >= MIN_CHARS}
        self._forms = sorted({_joined(_encode(form)) for value in values for form in _forms(value)})
        self._longest = max(map(len, self._forms), default=0)
        if self._forms:
            from ahocorasick_rs import BytesAhoCorasick, Implementation

            search = BytesAhoCorasick(self._forms, implementation=Implementation.ContiguousNFA)
            self._search = search.find_matches_as_indexes

    def mask(self, text: str) -> str:
        if not self._forms:
            return text
        data = _encode(text)
        spans = self._spans(data)
        return _replace(data, spans) if spans else text

    def mask_start(self, text: str) -> tuple[str, str]:
        """Mask a piece of a stream. Also returns its end, to put before the next piece."""
        if not self._forms:
            return text, ""
        data = _encode(text)
        spans = self._spans(data)
        starts = range(max(len(data) - 2 * self._longest, 0), len(data))
        cut = next((at for at in starts if self._may_grow(data[at:])), len(data))
        # A match that crosses the cut is held back whole, to be found again with the next piece.
        cut = min([cut, *(start for start, end in spans if start < cut < end)])
        done = _replace(data[:cut], (span for span in spans if span[0] < cut))
        return done, data[cut:].decode(errors="surrogatepass")

    def _may_grow(self, end: bytes) -> bool:
        if end[0] in _BREAKS:
            return False
        at = bisect_right(self._forms, start := _joined(end))
        return at < len(self._forms) and self._forms[at].startswith(start)

    def _spans(self, data: bytes) -> list[tuple[int, int]]:
        if not (found := self._search(_joined(data), overlapping=True)):
            return []
        breaks = [at.start() - count for count, at in enumerate(re.finditer(b"[\r\n]", data))]
        return sorted(
            (start + bisect_right(breaks, start), end + bisect_right(breaks, end - 1))
            for _, start, end in found
        )


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _joined(data: bytes) -> bytes:
    return data.translate(None, _BREAKS)


def _replace(data: bytes, spans: Iterable[tuple[int, int]]) -> str:
    """Put one mask in the place of each run of overlapping spans."""
    kept, done = [], 0
    for start, end in spans:
        if start >= done:
            kept.append(data[done:start])
        done = max(done, end)
    return MASK.encode().join([*kept, data[done:]]).decode(errors="surrogatepass")


def _texts(message: Message) -> str:
    """All of it that is shown to a model."""
    if not message.tool_calls:
        return message.content
    return "\0".join([message.content, *(call.arguments for call in message.tool_calls)])


class MaskSecrets(Hook):
    """Masks what the model is shown and what is stored. List it before other hooks."""

    def __init__(self, masker: Masker) -> None:
        self._mask = masker.mask

    async def before_model(self, request: Request, run: Run) -> Request:
        run.unsaved[:] = map(self._message, run.unsaved)
        messages = request.messages
        # Each call walks a whole history, and one search shows that most hold no secret.
        if self._mask(everything := "\0".join(map(_texts, messages))) != everything:
            messages = [self._message(message) for message in messages]
        return replace(request, instructions=self._mask(request.instructions), messages=messages)

    async def before_note(self, text: str, run: Run) -> str:
        return self._mask(text)

    async def after_model(self, message: Message, run: Run) -> Message:
        return self._message(message)

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        writes = any(tool.side_effects for tool in run.tools if tool.name == call.name)
        if writes and MASK in json.dumps(parse_arguments(call)):
            raise ToolError(
                f"{MASK} stands for a secret that you cannot see, and writing it would destroy "
                "the real value. Leave that text as it is and change only what is around it."
            )
        return call

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        return self._message(result)

    def _message(self, message: Message) -> Message:
        arguments = [call.arguments for call in message.tool_calls]
        parts = [message.content, message.details, arguments]
        if (masked := self._value(parts)) == parts:
            return message
        content, details, arguments = masked
        calls = tuple(
            call.model_copy(update={"arguments": text})
            for call, text in zip(message.tool_calls, arguments, strict=True)
        )
        return message.model_copy(
            update={"content": content, "details": details, "tool_calls": calls}
        )

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._mask(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self._mask(value) if isinstance(value, str) else value
