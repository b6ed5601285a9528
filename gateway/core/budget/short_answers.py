"""Keeps a few calls from reserving a whole budget for answers that they will hardly give."""

from contextlib import suppress
from dataclasses import replace

from agent.messages import Message, Usage
from agent.models.base import ConnectedModel, Model, OnText, Request, unheard
from agent.models.failures import also_charged
from agent.models.metering import Metered
from gateway.core.budget.meter import SHORT_ANSWER, AccountMeter, TooMuchToReserve

USUAL_ANSWER = 256
"""Tokens."""


class _Uncapped(Metered):
    """With no cap to keep, an estimate is only what the call counts as if its process dies."""

    async def quote(self, request: Request) -> Usage:
        return await super().quote(replace(request, max_tokens=request.max_tokens or USUAL_ANSWER))


class ShortAnswerFirst(Model):
    """Where a budget is tight, asks for a short answer first, and in full if that is cut off."""

    def __init__(self, inner: ConnectedModel, meter: AccountMeter) -> None:
        self._meter = meter
        self._metered, self._uncapped = Metered(inner, meter), _Uncapped(inner, meter)
        self._if_ample = Metered(inner, replace(meter, only_if_ample=True))

    @property
    def name(self) -> str:
        return self._metered.name

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        if not self._meter.is_capped:
            return await self._uncapped.complete(request, on_text)
        # Only a stream can be counted, and cut, as it grows. Some providers stream no schema.
        if not (on_text or request.json_schema):
            on_text = unheard
        with suppress(TooMuchToReserve):
            return await self._if_ample.complete(request, on_text)
        short = await self._metered.complete(replace(request, ceiling=SHORT_ANSWER), on_text)
        spent = short.usage or Usage()
        # Not every model is sent the ceiling. One that passed it has had its full length.
        if short.finish_reason != "length" or spent.output_tokens > SHORT_ANSWER:
            return short
        return also_charged(await self._metered.complete(request, on_text), spent)
