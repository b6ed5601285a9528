"""One conversation on a ledger: the journal that a run loads from and saves to."""

import time
from collections.abc import Sequence

from agent.messages import Message
from agent.sessions import rows
from agent.sessions.ledger import Batch, Ledger, LedgerError, MemoryLedger, expect_position
from agent.sessions.modes import Mode, in_hand


class Session:
    """Reads the ledger's window once. After a `Conflict`, open a new one."""

    def __init__(
        self,
        ledger: Ledger | None = None,
        *,
        tenant: str = "default",
        name: str = "default",
        mode: Mode | None = None,
    ) -> None:
        self.ledger = MemoryLedger() if ledger is None else ledger
        self.tenant = tenant
        self.name = name
        self.mode = mode
        self.position = 0
        """How many rows the ledger holds."""
        self.window_start = 0
        self.messages: list[Message] = []
        """The window's messages, before the mode chooses among them."""
        self.owner = rows.owner_mark(tenant, name)
        self._head: str | None = None

    async def load(self) -> Sequence[Message]:
        if self._head is None:
            await self.refresh()
        if self.mode is None:
            return self.messages
        chosen = {message.id for message in self.mode(self.messages)}
        chosen.update(message.id for message in in_hand(self.messages))
        return [message for message in self.messages if message.id in chosen]

    async def refresh(self) -> None:
        """Read the window again."""
        window = await self.ledger.window()
        self._take(Batch(window.start, window.rows, window.start))

    async def append(self, messages: Sequence[Message]) -> None:
        if messages:
            await self.load()
            await self.commit(self.seal(messages))

    async def reset(self) -> None:
        await self.load()
        await self.commit(self.seal_reset())

    async def pass_over(self, position: int) -> None:
        """Go on, empty, after so many rows that cannot be read."""
        self._head, self.position = self.owner, position
        await self.commit(self._seal([], "lost", position))

    async def commit(self, batch: Batch) -> None:
        await self.ledger.append(batch)
        self.advance(batch)

    def seal(self, messages: Sequence[Message], cause: rows.Cause = "save") -> Batch:
        """Make the batch that saves these messages, for a caller that commits it itself."""
        return self._seal([rows.message_row(message) for message in messages], cause)

    def seal_reset(self) -> Batch:
        """Make the batch after which loads start empty. Everything stays stored."""
        return self._seal([], "reset", self.position)

    def seal_summary(self, summary: Message, kept: Sequence[Message]) -> Batch:
        """Make the batch after which loads start with the summary and the kept messages."""
        return self._seal([rows.message_row(summary), *_copies(kept)], "compact", self.position)

    def seal_window(self, kept: Sequence[Message]) -> Batch:
        """Make the batch after which loads start with these stored messages."""
        return self._seal(_copies(kept), "compact", self.position)

    def advance(self, batch: Batch) -> None:
        """Take in a batch that the caller has committed."""
        expect_position(batch, self.position)
        self._take(batch)

    def _seal(self, new: list[str], cause: rows.Cause, window_start: int | None = None) -> Batch:
        if self._head is None:
            raise RuntimeError("Load the session before sealing a batch.")
        seal = rows.seal_row(self._head, new, cause, time.time(), self.owner)
        return Batch(self.position, [*new, seal], window_start)

    def _take(self, batch: Batch) -> None:
        head = self.owner
        if batch.rows or batch.position:
            if not batch.rows or not (seal := rows.read_seal(batch.rows[-1])):
                raise LedgerError(f"The history of {self.name} does not end with a snapshot.")
            if seal.owner != self.owner:
                raise LedgerError(f"This history does not belong to {self.tenant}/{self.name}.")
            head = seal.hash
        messages = self.messages if batch.window_start is None else []
        for entry in rows.read_entries(batch.rows, batch.position):
            if not entry.erased and not _is_orphan(entry.message, messages):
                messages.append(entry.message)
        if batch.window_start is not None:
            self.window_start = batch.window_start
        self.messages, self._head = messages, head
        self.position = batch.position + len(batch.rows)


def _copies(messages: Sequence[Message]) -> list[str]:
    return [rows.message_row(message, repeated=True) for message in messages]


def _is_orphan(message: Message, before: Sequence[Message]) -> bool:
    """A result whose call was erased while it ran. Providers refuse a history that has one."""
    if message.role != "tool":
        return False
    caller = next((earlier for earlier in reversed(before) if earlier.role != "tool"), None)
    return caller is None or not caller.tool_calls
