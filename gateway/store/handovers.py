"""Conversations in which someone has asked for a person.

handovers:<tenant>   the open ones, by code
"""

from collections.abc import Sequence
from typing import Any

from agent.messages import Record
from gateway.records import Actor, Target
from gateway.store.change import Change
from gateway.store.keys import key


class HandoverLine(Record):
    by: str
    """The owner who wrote it, or "" for whoever asked."""
    text: str
    at: float
    letter: str = ""
    """The id of the one that carries an owner's words."""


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
    """Of the message that asked."""
    asked_at: float
    expires_at: float
    holder: Actor | None = None
    """The owner who took it."""
    holder_chat: Target | None = None
    """Where they took it: None for the console."""
    lines: tuple[HandoverLine, ...] = ()
    """The latest of what has been said since the asking."""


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
    def add(change: Change, handover: Handover, most: int) -> Change:
        """Refused as "changed" if its code is in use, and as "full" if so many are open."""
        rows = key("handovers", handover.tenant)
        change.require("changed", ("HEXISTS", rows, handover.code), equals="0")
        return HandoverRecords.put(change.require("full", ("HLEN", rows), below=most), handover)

    @staticmethod
    def put(change: Change, handover: Handover) -> Change:
        rows = key("handovers", handover.tenant)
        return change.command("HSET", rows, handover.code, handover.model_dump_json())

    @staticmethod
    def delete(change: Change, handover: Handover) -> Change:
        return change.command("HDEL", key("handovers", handover.tenant), handover.code)
