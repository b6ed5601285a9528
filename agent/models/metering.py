"""Wrappers that reserve a budget before each call, and settle it after."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from agent.messages import Message, Usage
from agent.models.base import (
    ConnectedEmbedder,
    ConnectedModel,
    ConnectedTranscriber,
    ModelError,
    OnText,
    Request,
    Vectors,
)
from agent.models.tokens import estimate_tokens
from agent.outcome import Stop

log = logging.getLogger(__name__)

STRETCH = 4_096
"""Tokens that a stream may grow by before the meter is asked again."""

Reservation = TypeVar("Reservation")
Inner = TypeVar("Inner", ConnectedModel, ConnectedEmbedder, ConnectedTranscriber)


class Meter(Protocol[Reservation]):
    async def reserve(self, model: str, purpose: str, estimate: Usage) -> Reservation:
        """Set the estimate aside, or raise `Stop` to prevent the call.

        Let reservations expire: a process that is killed settles nothing.
        """

    async def settle(self, reservation: Reservation, model: str, usage: Usage) -> None:
        """Replace the reservation with what was used. `model` is the one that answered."""


@runtime_checkable
class ExtendingMeter(Meter[Reservation], Protocol):
    async def extend(self, reservation: Reservation, used: Usage, estimate: Usage) -> None:
        """Raise the reservation to at least the new estimate, or raise `Stop` to cut the stream."""


@dataclass(slots=True)
class Bill:
    reservation: Any
    model: str
    usage: Usage


@asynccontextmanager
async def billed(
    meter: Meter[Any], model: str, purpose: str, estimate: Usage
) -> AsyncIterator[Bill]:
    """A call that is cancelled was probably made, so its estimate stands unless corrected."""
    bill = Bill(await meter.reserve(model, purpose, estimate), model, estimate)
    try:
        yield bill
    except Stop:
        raise
    except Exception as error:
        bill.usage = error.usage if isinstance(error, ModelError) else Usage()
        raise
    finally:
        await asyncio.shield(_settle(meter, bill))


async def _settle(meter: Meter[Any], bill: Bill) -> None:
    try:
        await meter.settle(bill.reservation, bill.model, bill.usage)
    except Exception:
        # The answer is paid for. Losing it as well would only buy it again.
        log.exception("a call to %s could not be metered: %r", bill.model, bill.usage)


class _Progress:
    """What a model has written of an answer that may never be finished."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        """For a model that reports no growth."""
        self.written = self.unseen = 0

    def so_far(self) -> int:
        return 1 + self.unseen + max(self.written, estimate_tokens("".join(self.texts)))


class _Wrapper(Generic[Inner]):
    def __init__(self, inner: Inner, meter: Meter[Any]) -> None:
        self._inner: Inner = inner
        self._meter = meter

    @property
    def name(self) -> str:
        return self._inner.name

    async def warm_up(self) -> None:
        await self._inner.warm_up()

    async def close(self) -> None:
        await self._inner.close()

    def _billed(self, purpose: str, estimate: Usage) -> AbstractAsyncContextManager[Bill]:
        return billed(self._meter, self.name, purpose, estimate)


class Metered(_Wrapper[ConnectedModel], ConnectedModel):
    @property
    def context_window(self) -> int | None:
        return self._inner.context_window

    async def quote(self, request: Request) -> Usage:
        return await self._inner.quote(request)

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        allowed = STRETCH

        def watch(text: str, index: int) -> None:
            progress.texts.append(text)
            if on_text:
                on_text(text, index)

        async def with_answer_of(tokens: int) -> Usage:
            return await self.quote(replace(request, max_tokens=tokens, ceiling=None))

        async def grow(tokens: int) -> None:
            nonlocal allowed
            written = progress.written = progress.written + tokens
            if written >= allowed and isinstance(self._meter, ExtendingMeter):
                allowed = written + STRETCH
                used, estimate = await with_answer_of(written), await with_answer_of(allowed)
                await self._meter.extend(bill.reservation, used, estimate)
            if request.on_growth:
                await request.on_growth(tokens)

        def add_unseen(tokens: int) -> None:
            progress.unseen += tokens
            if request.on_unseen:
                request.on_unseen(tokens)

        async with self._billed(request.purpose, await self.quote(request)) as bill:
            progress, watched = _Progress(), replace(request, on_growth=grow, on_unseen=add_unseen)
            try:
                answer = await self._inner.complete(watched, watch if on_text else None)
            except (asyncio.CancelledError, Stop):
                # The prompt was read, but hardly the longest answer written.
                bill.usage = await with_answer_of(progress.so_far())
                raise
            bill.model, bill.usage = answer.model or self.name, answer.usage or bill.usage
            return answer


class MeteredEmbedder(_Wrapper[ConnectedEmbedder], ConnectedEmbedder):
    async def quote(self, texts: Sequence[str]) -> Usage:
        return await self._inner.quote(texts)

    async def embed_counted(self, texts: Sequence[str]) -> tuple[Vectors, Usage]:
        async with self._billed("embedding", await self.quote(texts)) as bill:
            vectors, bill.usage = await self._inner.embed_counted(texts)
            return vectors, bill.usage


class MeteredTranscriber(_Wrapper[ConnectedTranscriber], ConnectedTranscriber):
    async def quote(self, audio: bytes) -> Usage:
        return await self._inner.quote(audio)

    async def transcribe_counted(self, audio: bytes, mime: str) -> tuple[str, Usage]:
        async with self._billed("transcription", await self.quote(audio)) as bill:
            text, bill.usage = await self._inner.transcribe_counted(audio, mime)
            return text, bill.usage
