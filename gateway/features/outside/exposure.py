"""Outside content: words in a conversation that are neither its person's nor the operator's.

Whether some is loaded is read off the history since `/new`, so no summary or restart hides it.
What the model keeps meanwhile may hold its orders, so those memories and files count as it too.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import JsonValue

from agent.documents.rag import PREFACE, own_folder
from agent.heartbeat.tick import has_findings
from agent.hooks import Hook
from agent.journal import results
from agent.lints.context import SUCCEEDED
from agent.memory.telling import memories_told
from agent.messages import Message, Record, ToolCall
from agent.run import Run
from agent.sessions import rows
from agent.tools.base import Interrupt
from agent.tools.output import FOLDER
from gateway.core.run_kinds import HEARTBEAT, SCHEDULE, TRIGGER
from gateway.core.turns.incoming import OUTSIDE, marked
from gateway.core.turns.turn import Turn
from gateway.features.approvals.service import PERSONAL
from gateway.features.history.speakers import speaker
from gateway.store.change import Change
from gateway.store.ledger import RedisLedger

ROWS_SEARCHED = 5000
"""Of those before the window. A conversation that has more since `/new` counts as having some."""

_BRINGERS = ("web_fetch", "mcp_", "read_attachment", "search-")
"""How the names of the tools that bring it in begin. A search finds what came before `/new`."""
_REACHES_OUT = re.compile(rf'inbox|{re.escape(FOLDER)}|"grant"\s*:\s*"[^"]')
"""Attachments, and the rest of long pages, stay in those folders after `/new`. With a grant, a
command may reach the network."""
_WRITERS = ("write", "edit", "bash")
_FILES = "outside-files"
"""A conversation's setting. It is for the whole workspace, since a command may write anywhere."""
_SAVED = re.compile(r"(?:Saved to \w+ memory as|Updated) (.+)\.")
_RECALLED = re.compile(r"^- \[([^,]+),", re.MULTILINE)


class Exposure(Hook):
    """One turn's, shared with its sub-agents."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._in_a_child = False
        self._memories = turn.gateway.store.table("outside-memories", Record)
        self._has_marked_files = _FILES in turn.claim.settings
        self._stored: tuple[list[Message], int | None] | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        return next(hook for hook in run.hooks if isinstance(hook, cls))

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        await self._note_what_is_kept(call, result, run)
        self._in_a_child |= run.parent is not None and _brings_it(call, result)
        return marked(result) if call.name == "task" and self._in_a_child else result

    async def is_loaded(self, run: Run) -> bool:
        # Such a run's history is gone, and the call that it goes on with came of what it had read.
        if self.turn.entry.kind == "decision" and not self.turn.actor.person:
            return True
        if any([await self._has_it(await each.messages(), run) for each in lineage(run)]):
            return True
        messages, start = await self._history()
        return start is None or await self._has_it(messages[start:], run)

    async def own_words(self, run: Run) -> list[str]:
        """What the run's person has written in this conversation, without what they quoted."""
        *_, root = lineage(run)
        return [
            "\n".join(line for line in message.content.splitlines() if not _is_quoted(line))
            for message in [*(await self._history())[0], *root.exchange]
            if self._is_own(message) and not _is_marked(message)
        ]

    def _is_own(self, message: Message) -> bool:
        entry = self.turn.entry
        if message.role == "user" and message.origin == SCHEDULE.name:
            return entry.private or message.id == entry.id
        wrote = speaker(message)
        return bool(wrote) and (entry.private or wrote == self.turn.actor.person)

    async def _note_what_is_kept(self, call: ToolCall, result: Message, run: Run) -> None:
        turn, store, change = self.turn, self.turn.gateway.store, Change()
        if call.name in _WRITERS and not self._has_marked_files:
            store.mailboxes.set(change, turn.tenant.name, turn.conversation, _FILES, "1")
        elif call.name.startswith("memory_") and (saved := _SAVED.fullmatch(result.content)):
            self._memories.put(change, turn.tenant.name, saved[1], Record())
        else:
            return
        if _brings_it(call, result) or await self.is_loaded(run):
            await store.commit(change)
            self._has_marked_files |= call.name in _WRITERS

    async def _reads_what_was_kept(self, messages: Sequence[Message]) -> bool:
        turn, ids, reads_files = self.turn, memories_told(messages), False
        for call, result in results(messages):
            reads_files |= call.name in ("read", "bash")
            ids.update(_RECALLED.findall(result.content) if call.name == "memory_recall" else ())
        if await self._memories.some(turn.tenant.name, ids):
            return True
        mailboxes = turn.gateway.store.mailboxes
        return reads_files and _FILES in await mailboxes.settings(
            turn.tenant.name, turn.conversation
        )

    async def _has_it(self, messages: Sequence[Message], run: Run) -> bool:
        if any(map(self._is_outside, messages)) or any(_brings_it(*r) for r in results(messages)):
            return True
        if await self._reads_what_was_kept(messages):
            return True
        # Unlike the operator's knowledge, the documents that people add were attachments or pages.
        added = own_folder(self.turn.config.tenant_dir(run.identity.tenant), run.identity)
        return any(PREFACE in message.content for message in messages) and added.exists()

    def _is_outside(self, message: Message) -> bool:
        if _is_marked(message) or message.origin == TRIGGER.name:
            return True
        if message.origin == HEARTBEAT.name:
            return has_findings(message)
        if speaker(message) or message.origin == SCHEDULE.name:
            quotes = any(map(_is_quoted, message.content.splitlines()))
            return quotes or bool(message.media) or not self._is_own(message)
        return False

    async def _history(self) -> tuple[list[Message], int | None]:
        """The conversation's latest messages, and where among them it last began anew."""
        if self._stored is None:
            turn = self.turn
            ledger = RedisLedger(turn.gateway.store, turn.tenant.name, turn.conversation)
            window = await ledger.window()
            first = max(window.start - ROWS_SEARCHED, 0)
            stored = [*await ledger.read(first, window.start), *window.rows]
            self._stored = await asyncio.to_thread(_parse, stored, is_whole=not first)
        return self._stored


def unmark_files(turn: Turn) -> None:
    """For when the whole workspace is erased."""
    turn.gateway.store.mailboxes.set(turn.change, turn.tenant.name, turn.conversation, _FILES, None)


def personal_approval(resume: dict[str, JsonValue], **details: JsonValue) -> Interrupt:
    """Asks the run's own person. Once they approve, `resume` is in the call's `resumed`.

    Raise it within a tool, which a call reaches only when it needs no more from an owner.
    """
    details |= {"kind": "approval", PERSONAL: True, "resume": resume}
    return Interrupt("Waiting for the user's approval.", **details)


def lineage(run: Run | None) -> Iterator[Run]:
    while run:
        yield run
        run = run.parent


def _is_marked(message: Message) -> bool:
    return bool((message.details or {}).get(OUTSIDE))


def _is_quoted(line: str) -> bool:
    return line.startswith("> ")


def _brings_it(call: ToolCall, result: Message) -> bool:
    is_denied = result.status == "error" and result.id.startswith("decision-")
    if is_denied or result.status == "waiting":
        return False
    used = (result.details or {}).get(SUCCEEDED)
    names = [call.name, *map(str, used if isinstance(used, list) else ())]
    if _is_marked(result) or any(name.startswith(_BRINGERS) for name in names):
        return True
    return call.name in ("read", "bash") and bool(
        _REACHES_OUT.search(call.arguments) or "inbox/" in result.content
    )


def _parse(stored: list[str], is_whole: bool) -> tuple[list[Message], int | None]:
    seals = enumerate(map(rows.read_seal, stored))
    resets = [at for at, seal in seals if seal and seal.cause == "reset"]
    entries = [entry for entry in rows.read_entries(stored) if not entry.erased]
    start = sum(entry.sequence < resets[-1] for entry in entries) if resets else 0
    return [entry.message for entry in entries], start if resets or is_whole else None
