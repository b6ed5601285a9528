"""Makes any stored history one that a provider will accept. The stored one is never changed."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent.messages import Message, ToolCall

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
NO_RESULT = Message(
    role="tool", content="No result was recorded. The call may or may not have run."
)
LATE_RESULT = Message(
    role="user", content="(An earlier call now has its result. It is shown again, not run again.)"
)


@dataclass(slots=True, eq=False)
class Exchange:
    id: str
    """The id to send: unique in the request, and the same in the next."""
    call: ToolCall
    result: Message
    asker: Message


def repair(
    messages: Sequence[Message], valid_id: re.Pattern[str]
) -> list[tuple[Message, list[Exchange]]]:
    """Pair each message with its calls and their results. Drop stray results and blanks.

    What the model has answered is never changed. So a result that comes after that, such as the
    one after an approval, is shown where it came, with its call repeated.
    """
    steps: list[tuple[Message, list[Exchange]]] = []
    latest: dict[str, list[Exchange]] = {}
    taken: set[str] = set()
    unanswered: list[Exchange] = []
    for message in messages:
        if message.role == "tool":
            if asked := latest.get(message.tool_call_id):
                exchange = next((each for each in asked if each.result is NO_RESULT), asked[-1])
                if exchange not in unanswered:
                    again = _repeated(exchange)
                    asked[:] = [exchange := next(_exchanges(again, valid_id, taken))]
                    steps += [(LATE_RESULT, []), (again, [exchange])]
                    unanswered.append(exchange)
                exchange.result = message
        elif message.tool_calls:
            exchanges = list(_exchanges(message, valid_id, taken))
            latest.update({call.id: [] for call in message.tool_calls})
            for exchange in exchanges:
                latest[exchange.call.id].append(exchange)
            steps.append((message, exchanges))
            unanswered = list(exchanges)
        elif message.content.strip() or (message.media and message.role == "user"):
            steps.append((message, []))
            unanswered = unanswered if message.role == "user" else []
    return steps


def _repeated(exchange: Exchange) -> Message:
    """The call alone. Gemini wants it signed, and signs only the first call of an answer."""
    call, asker = exchange.call, exchange.asker
    signatures = (asker.provider_data or {}).get("calls")
    signed = list(signatures.values()) if isinstance(signatures, dict) else []
    data = {"calls": {call.id: signed[0]}} if signed else None
    return asker.model_copy(update={"content": "", "tool_calls": (call,), "provider_data": data})


def _exchanges(message: Message, valid_id: re.Pattern[str], taken: set[str]) -> Iterator[Exchange]:
    for position, call in enumerate(message.tool_calls):
        sent = call.id
        while sent in taken or not valid_id.fullmatch(sent):
            sent = hashlib.sha256(f"{message.id} {position} {sent}".encode()).hexdigest()[:9]
        taken.add(sent)
        yield Exchange(sent, call, NO_RESULT, message)
