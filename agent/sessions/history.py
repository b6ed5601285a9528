"""A whole ledger, read back and checked. Turns and snapshots are derived from its rows."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent.messages import Message, Usage
from agent.sessions import rows
from agent.sessions.ledger import LedgerError
from agent.sessions.rows import SUMMARY, Cause, LedgerEntry
from agent.sessions.session import Session


@dataclass(frozen=True, kw_only=True)
class ModelTurn:
    """One model call: what led to it, the answer, and the results of the answer's calls."""

    id: str
    sequence: int
    flow: str
    """The origin of its first message."""
    finish_reason: str
    started_at: float
    ended_at: float
    first: int
    last: int
    count: int
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    sequence: int
    position: int
    """How many rows the ledger held once this was saved."""
    at: float
    cause: Cause
    message_count: int
    turn_count: int
    hash: str


@dataclass(frozen=True)
class History:
    entries: Sequence[LedgerEntry]
    """Every message once, in order. An erased one has no content."""
    turns: Sequence[ModelTurn]
    snapshots: Sequence[Snapshot]

    def replay(self, sequence: int) -> list[Message]:
        """The messages of one turn. Turns are numbered from 1."""
        if not 1 <= sequence <= len(self.turns):
            raise LookupError(f"There is no turn {sequence}: the history has {len(self.turns)}.")
        turn = self.turns[sequence - 1]
        return [e.message for e in self.entries if turn.first <= e.sequence <= turn.last]


async def read_history(session: Session) -> History:
    """Read everything, or raise `LedgerError` if a row was changed, dropped or moved."""
    return await asyncio.to_thread(_verified, await session.ledger.read(0), session.owner)


def _verified(stored: Sequence[str], owner: str) -> History:
    entries: list[LedgerEntry] = []
    groups: list[list[LedgerEntry]] = []
    snapshots: list[Snapshot] = []
    for start, batch, seal in _batches(stored, owner):
        for entry in rows.read_entries(batch, start):
            if entry.repeated:
                continue
            reset = bool(snapshots) and snapshots[-1].cause == "reset" and entry.sequence == start
            if not entries or reset or _begins_turn(entry, entries[-1]):
                groups.append([])
            groups[-1].append(entry)
            entries.append(entry)
        snapshots.append(
            Snapshot(
                sequence=len(snapshots) + 1,
                position=start + len(batch) + 1,
                at=seal.at,
                cause=seal.cause,
                message_count=len(entries),
                turn_count=len(groups),
                hash=seal.hash,
            )
        )
    return History(entries, [_turn(n, group) for n, group in enumerate(groups, 1)], snapshots)


def _begins_turn(entry: LedgerEntry, previous: LedgerEntry) -> bool:
    if SUMMARY in (entry.origin, previous.origin):
        return True
    return previous.message.role != "user" and entry.message.role != "tool"


def _batches(stored: Sequence[str], owner: str) -> Iterator[tuple[int, Sequence[str], rows.Seal]]:
    head, start, before = owner, 0, "save"
    for position, row in enumerate(stored):
        if seal := rows.read_seal(row):
            batch = stored[start:position]
            is_chained = "lost" not in (before, seal.cause)
            if is_chained and row != rows.seal_row(head, batch, seal.cause, seal.at, owner):
                raise LedgerError(f"Rows {start} to {position} do not match their snapshot.")
            yield start, batch, seal
            head, start, before = seal.hash, position + 1, seal.cause
    if start != len(stored):
        raise LedgerError(f"The rows from {start} on have no snapshot.")


def _turn(sequence: int, group: Sequence[LedgerEntry]) -> ModelTurn:
    first, last = group[0], group[-1]
    answer = next((e for e in group if e.message.role == "assistant"), first).message
    return ModelTurn(
        id=first.message.id,
        sequence=sequence,
        flow=first.origin,
        finish_reason=answer.finish_reason,
        started_at=first.message.created_at,
        ended_at=last.message.created_at,
        first=first.sequence,
        last=last.sequence,
        count=len(group),
        usage=answer.usage or Usage(),
    )
