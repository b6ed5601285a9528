"""The part of an API call that is done where its turn runs, which may be another process."""

from typing import Literal

from agent import events
from agent.messages import Record, Usage
from agent.outcome import Outcome
from agent.run import Run
from channels.messages import Address
from gateway.core.feature import Feature, Restriction
from gateway.core.turns.turn import Turn
from gateway.features.files.outbound import NO_FILES
from gateway.store.store import Store

KEPT_SECONDS = 3600
"""How long a call can be repeated for the same answer."""

_CHANNEL = "api"
_STREAMED = "stream"

Finish = Literal["stop", "length", "content_filter"]
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "max_turns": "length",
    "max_time": "length",
    "refusal": "content_filter",
}


class Receipt(Record):
    usage: Usage = Usage()
    finish: Finish = "stop"


def address_of_call(call: str, *, streamed: bool) -> Address:
    return Address(channel=_CHANNEL, chat=call, via=_STREAMED if streamed else "")


class ApiTurns(Feature):
    async def equip(self, turn: Turn, run: Run) -> None:
        if not (address := _api_address(turn)):
            return

        def stop_streaming(event: events.Event) -> None:
            # From here on lints may send a draft back, and a stream cannot take one back.
            if isinstance(event, events.ToolStart | events.MessageRejected):
                run.stream = False

        run.stream &= address.via == _STREAMED and turn.entry.kind == "message"
        run.listeners = [*run.listeners, stop_streaming]

    async def restrict(self, turn: Turn, run: Run) -> Restriction | None:
        """A completion has no place for a file."""
        return Restriction(keeps="send_file".__ne__, why=NO_FILES) if _api_address(turn) else None

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        if _api_address(turn):
            receipt = Receipt(usage=outcome.usage, finish=_FINISHES.get(outcome.reason, "stop"))
            name = f"api-receipt/{turn.entry.id}"
            self.store.flags.set(turn.change, name, 2 * KEPT_SECONDS, receipt.model_dump_json())


async def receipt_of(store: Store, reference: str) -> Receipt:
    """A command calls no model, and leaves none."""
    stored = await store.flags.get(f"api-receipt/{reference}")
    return Receipt.model_validate_json(stored) if stored else Receipt()


def _api_address(turn: Turn) -> Address | None:
    address = turn.entry.address
    return address if address and address.channel == _CHANNEL else None
