"""Letters on their way, letters held aside and letters given up."""

import time
from dataclasses import dataclass
from typing import Any

from pydantic import Field, TypeAdapter

from agent.messages import Record
from channels.messages import Part
from gateway.records import Letter
from gateway.store.change import Change, Lease
from gateway.store.keys import WAITS, key, milliseconds

DEAD_LETTERS_KEPT = 1000

_LONGEST_PAUSE = 24 * 3600
"""A mistaken wait, such as a Unix time, must not silence a chat for good."""
_PARTS = TypeAdapter(list[Part])


@dataclass(frozen=True, slots=True)
class LeasedLetter:
    """An outbox's first letter, leased to this process."""

    lease: Lease
    letter: Letter
    parts: list[Part] | None
    sent: int
    tries: int
    leased_at: float

    @classmethod
    def parse(cls, token: str, row: list[Any]) -> "LeasedLetter":
        route, letter, parts, sent, tries, leased_at = row
        frozen = _PARTS.validate_json(parts) if parts else None
        lease = Lease(f"outbox {route}", token)
        return cls(lease, Letter.model_validate_json(letter), frozen, sent, tries, leased_at / 1000)

    def change(self) -> Change:
        """A full Redis takes it too: a send that cannot be noted would be made again."""
        return Change().holding(self.lease).step("even_when_full")

    def receipt(self, parts: list[Part], sent: int) -> Change:
        """Freeze the parts, and note how many of them the platform has."""
        frozen = _PARTS.dump_json(parts, exclude_defaults=True).decode()
        return self.change().command("HSET", self._progress, "parts", frozen, "sent", sent)

    def retry_in(self, seconds: float) -> Change:
        change = self.change().command("HINCRBY", self._progress, "tries", 1)
        change.command("DEL", key("lease", self.lease.name))
        return Outboxes.pause(change, self.letter.route, seconds)

    def hand_back(self, parts: list[Part], sent: int) -> Change:
        change = self.receipt(parts, sent)
        change.include(self.retry_in(0))
        return change

    def done(self, change: Change) -> Change:
        """Take the letter out, and lease the next."""
        whole = self.change()
        whole.include(change)
        return whole.step("next_letter", self.letter.route)

    @property
    def _progress(self) -> str:
        return key("progress", self.letter.route)


class DeadLetter(Record):
    letter: Letter
    reason: str
    at: float = Field(default_factory=lambda: time.time())


class Outboxes:
    def __init__(self, client: Any) -> None:
        self._client = client

    async def waiting(self, route: str) -> list[Letter]:
        return await self._letters(key("outbox", route))

    async def is_busy(self, route: str) -> bool:
        return await self._client.zscore(WAITS, f"outbox {route}") is not None

    @staticmethod
    def pause(change: Change, route: str, seconds: float) -> Change:
        return change.step("rest", route, milliseconds(min(seconds, _LONGEST_PAUSE)))

    @staticmethod
    def collected(change: Change, route: str) -> Change:
        """For the one process that holds the route's connection."""
        return change.command("LPOP", key("outbox", route))

    async def held(self, route: str) -> list[Letter]:
        return await self._letters(key("held", route))

    @staticmethod
    def keep_for(change: Change, route: str, seconds: float) -> Change:
        """An API caller may ask again for letters that it has had."""
        return change.expire(key("outbox", route), seconds)

    @staticmethod
    def hold(change: Change, letter: Letter) -> Change:
        change.command("RPUSH", key("held", letter.route), letter.model_dump_json())
        return change.set_timer("held", letter.route, time.time())

    @staticmethod
    def drop_held(change: Change, route: str, count: int) -> Change:
        return change.command("LTRIM", key("held", route), count, -1)

    @staticmethod
    def release_held(change: Change, route: str) -> Change:
        return change.step("release_held", route)

    async def dead(self, tenant: str) -> list[DeadLetter]:
        """Newest first."""
        rows = await self._client.lrange(key("dead", tenant), 0, -1)
        return [DeadLetter.model_validate_json(row) for row in rows]

    @staticmethod
    def bury(change: Change, letter: Letter, reason: str) -> Change:
        graves, letter = key("dead", letter.tenant), letter.without_secret()
        change.command("LPUSH", graves, DeadLetter(letter=letter, reason=reason).model_dump_json())
        change.command("LTRIM", graves, 0, DEAD_LETTERS_KEPT - 1)
        return change.follow(letter, "dead", reason)

    async def exhume(self, change: Change, tenant: str, letter_id: str) -> Letter | None:
        """Have the change remove a dead letter, and be refused if another did so first."""
        graves = key("dead", tenant)
        for index, row in enumerate(await self._client.lrange(graves, 0, -1)):
            if (letter := DeadLetter.model_validate_json(row).letter).id == letter_id:
                change.require("moved", ("LINDEX", graves, index), equals=row)
                change.command("LREM", graves, 1, row)
                return letter
        return None

    async def _letters(self, name: str) -> list[Letter]:
        return [Letter.model_validate_json(row) for row in await self._client.lrange(name, 0, -1)]
