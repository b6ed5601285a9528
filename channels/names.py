"""Display names and languages, for a platform whose events carry only ids."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from channels.errands import Errands
from channels.messages import InboundMessage, Sender

KEPT, FRESH_SECONDS, RETRY_SECONDS = 5000, 6 * 3600, 60
PATIENCE = 0.5
"""Seconds that a first message waits for its name: a small part of any platform's deadline."""


@dataclass(slots=True)
class _Known:
    sender: Sender
    due: float = 0
    first_lookup: asyncio.Task[None] | None = None


class Names:
    def __init__(self, look_up: Callable[[str], Awaitable[Sender]], errands: Errands) -> None:
        self._look_up, self._errands = look_up, errands
        self._known: dict[str, _Known] = {}

    async def attach(self, *messages: InboundMessage) -> list[InboundMessage]:
        """The messages with their senders' names, as far as those can be had at once."""
        people = {m.sender.id: self._entry(m.sender.id) for m in messages if not m.sender.is_bot}
        lookups = (known.first_lookup for known in people.values())
        if pending := [lookup for lookup in lookups if lookup and not lookup.done()]:
            await asyncio.wait(pending, timeout=PATIENCE)
        return [
            _named(m, people[m.sender.id].sender) if m.sender.id in people else m for m in messages
        ]

    def _entry(self, person: str) -> _Known:
        known = self._known[person] = self._known.pop(person, _Known(Sender(id=person)))
        if len(self._known) > KEPT:
            del self._known[next(iter(self._known))]
        if known.due <= time.time():
            known.due = time.time() + RETRY_SECONDS
            lookup = self._errands.start(self._learn_name, person, known)
            known.first_lookup = known.first_lookup or lookup
        return known

    async def _learn_name(self, person: str, known: _Known) -> None:
        known.sender = await self._look_up(person)
        known.due = time.time() + FRESH_SECONDS


def _named(message: InboundMessage, known: Sender) -> InboundMessage:
    sender = message.sender.model_copy(update={"name": known.name, "language": known.language})
    return message.model_copy(update={"sender": sender})
