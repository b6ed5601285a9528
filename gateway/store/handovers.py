"""Conversations in which someone has asked for a person.

handovers:<tenant>   the open ones, by code
"""

from collections.abc import Sequence
from typing import Any

from agent.messages import Record
from channels.messages import File
from gateway.records import Actor, Target
from gateway.store.change import Change
from gateway.store.keys import key


class HandoverLine(Record):
    by: str
    """Who of the staff wrote it, or "" for whoever asked."""
    text: str
    at: float
    letter: str = ""
    """The id of the one that carries the staff's words."""
    files: tuple[File, ...] = ()


class Handover(Record):
    code: str
    tenant: str
    session: str
    asker: Actor
    who: str
    """The asker's name and id, on one line."""
    to: Target
    """Where the asker last wrote from."""
    reference: str
    """Of the message that asked: "" if staff stepped in."""
    asked_at: float
    expires_at: float
    holder: Actor | None = None
    """Who of the staff took it."""
    holder_chat: Target | None = None
    """Where they took it: None for the console."""
    lines: tuple[HandoverLine, ...] = ()
    """The latest of what has been said since the asking."""
    is_kept: bool = False
    """It was asked for, or left unanswered, outside opening hours."""
    opens_at: float | None = None
    """When the staff are to be told of one that is kept, until they have been."""
    heard: int = 0
    """How many messages of the asker's it has had."""
    read: dict[str, int] = {}
    """What `heard` was when each of the staff last had it open in the console."""

    @property
    def waits_aside(self) -> bool:
        """The wait may be long, so the bot goes on answering until someone takes it."""
        return self.is_kept and self.holder is None

    @property
    def files(self) -> list[File]:
        return [file for line in self.lines for file in line.files]

    @property
    def texts(self) -> list[str]:
        return [*(line.text for line in self.lines), *(file.name for file in self.files)]

    def is_unread(self, person: str) -> bool:
        return self.read.get(person, -1) < self.heard


class HandoverRecords:
    def __init__(self, client: Any) -> None:
        self._client = client

    async def of(self, tenants: Sequence[str]) -> list[Handover]:
        """Oldest first."""
        pipeline = self._client.pipeline(transaction=False)
        for tenant in tenants:
            pipeline.hvals(key("handovers", tenant))
        rows = (row for its_rows in await pipeline.execute() for row in its_rows)
        return sorted(map(Handover.model_validate_json, rows), key=lambda each: each.asked_at)

    async def read_for(self, change: Change, tenant: str, code: str) -> Handover | None:
        """Have the change refused as "changed" unless the hand-over is still as returned."""
        row = await self._client.hget(key("handovers", tenant), code)
        change.require("changed", ("HGET", key("handovers", tenant), code), equals=row or "")
        return Handover.model_validate_json(row) if row else None

    @staticmethod
    def require_room(change: Change, handover: Handover, counted: int, most: int) -> Change:
        """Refused as "changed" if its code is in use or the count is stale, and else as "full"."""
        rows = key("handovers", handover.tenant)
        change.require("changed", ("HEXISTS", rows, handover.code), equals="0")
        change.require("changed", ("HLEN", rows), equals=str(counted))
        return change.require("full", ("HLEN", rows), below=most)

    @staticmethod
    def put(change: Change, handover: Handover) -> Change:
        rows = key("handovers", handover.tenant)
        return change.command("HSET", rows, handover.code, handover.model_dump_json())

    @staticmethod
    def delete(change: Change, handover: Handover) -> Change:
        return change.command("HDEL", key("handovers", handover.tenant), handover.code)
