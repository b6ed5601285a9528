"""A completion on the wire: as one JSON body, or as server-sent events."""

import time

from aiohttp import web
from pydantic_core import to_json

from channels.local.answer import Answer
from gateway.web.api.request import ChatRequest
from gateway.web.api.turns import Receipt
from gateway.web.auth import ApiError

KEEP_ALIVE_SECONDS = 15.0


class Whole:
    def __init__(
        self, request: web.Request, asked: ChatRequest, answer: Answer, reference: str
    ) -> None:
        self._request, self._asked, self._answer = request, asked, answer
        self._headers = {"X-Request-Id": reference, "Cache-Control": "no-store"}
        self._head = {"id": f"chatcmpl-{reference}", "created": int(time.time())}
        self._head["model"] = asked.model

    async def go_on(self) -> None:
        """Raise `ConnectionError` if the caller has gone."""
        if (transport := self._request.transport) is None or transport.is_closing():
            raise ConnectionResetError

    async def finish(self, receipt: Receipt) -> web.StreamResponse:
        message = {"role": "assistant", "content": self._answer.text}
        choice = {"index": 0, "message": message, "finish_reason": receipt.finish}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(receipt)}
        response = web.Response(body=to_json(self._head | body), content_type="application/json")
        return await self._send(response)

    async def fail(self, error: ApiError) -> web.StreamResponse:
        return await self._send(error.response())

    async def _send(self, response: web.Response) -> web.StreamResponse:
        response.headers.update(self._headers)
        await response.prepare(self._request)
        await response.write_eof()
        return response


class Streamed(Whole):
    """The status waits for the first text, so that an early failure has its own."""

    def __init__(
        self, request: web.Request, asked: ChatRequest, answer: Answer, reference: str
    ) -> None:
        super().__init__(request, asked, answer, reference)
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        self._response = web.StreamResponse(headers=self._headers | headers)
        self._written_at = time.monotonic()

    async def go_on(self) -> None:
        await super().go_on()
        if piece := self._answer.more():
            await self._write(self._delta({"content": piece}))
        elif time.monotonic() - self._written_at > KEEP_ALIVE_SECONDS:
            await self._write(b": working\n\n")

    async def finish(self, receipt: Receipt) -> web.StreamResponse:
        last = [self._delta({"content": self._answer.rest()}), self._delta({}, receipt.finish)]
        if self._asked.wants_usage:
            last.append(self._chunk(choices=[], usage=_usage(receipt)))
        return await self._end(b"".join(last))

    async def fail(self, error: ApiError) -> web.StreamResponse:
        if not self._response.prepared:
            return await super().fail(error)
        return await self._end(_event(error.body))

    async def _write(self, data: bytes) -> None:
        if not self._response.prepared:
            await self._response.prepare(self._request)
            data = self._delta({"role": "assistant", "content": ""}) + data
        await self._response.write(data)
        self._written_at = time.monotonic()

    async def _end(self, data: bytes) -> web.StreamResponse:
        await self._write(data + b"data: [DONE]\n\n")
        await self._response.write_eof()
        return self._response

    def _delta(self, delta: dict[str, str], finish: str | None = None) -> bytes:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _chunk(self, **fields: object) -> bytes:
        return _event(self._head | {"object": "chat.completion.chunk"} | fields)


def _event(data: object) -> bytes:
    # ASCII, because some clients split lines at U+2028 and its kin.
    return b"data: " + to_json(data, ensure_ascii=True) + b"\n\n"


def _usage(receipt: Receipt) -> dict[str, object]:
    usage = receipt.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
