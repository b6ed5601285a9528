"""Outside content: words in a conversation that are neither its person's nor the operator's.

Whether some is loaded is read off the history since `/new`, so no summary or restart hides it.
What the model keeps meanwhile may hold its orders, so those memories and files count as it too.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pydantic import JsonValue

from agent.documents.rag import PREFACE, own_folder
from agent.heartbeat.tick import has_findings
from agent.hooks import Hook
from agent.journal import results
from agent.lints.context import SUCCEEDED
from agent.memory.records import FROM_OUTSIDE
from agent.messages import Message, ToolCall
from agent.run import Identity, Run
from agent.sessions import rows
from agent.sessions.folding import REOPENED
from agent.tools.base import Interrupt
from agent.tools.output import FOLDER
from gateway.core.run_kinds import HEARTBEAT, SCHEDULE, TRIGGER
from gateway.core.turns.incoming import AUTHOR, OUTSIDE, TYPED_LINES, marked
from gateway.core.turns.turn import Turn
from gateway.features.approvals.service import CAUSE, PERSONAL, QUESTION
from gateway.features.history.speakers import speaker
from gateway.store.change import Change
from gateway.store.ledger import RedisLedger

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

ROWS_SEARCHED = 5000
"""Of those before the window. A conversation that has more since `/new` counts as having some."""

_BRINGERS = ("web_fetch", "web_search", "browser", "mcp_", "read_attachment", "search-")
"""How the names of the tools that bring it in begin. A search finds what came before `/new`."""
_REACHES_OUT = re.compile(rf'inbox|{re.escape(FOLDER)}|"grant"\s*:\s*"[^"]')
"""Attachments, and the rest of long pages, stay in those folders after `/new`. With a grant, a
command may reach the network."""
_WRITERS = ("write", "edit", "bash", "install")
_FILES = "outside-files"
"""A conversation's setting. It is for the whole workspace, since a command may write anywhere."""


class Exposure(Hook):
    """One turn's, shared with its sub-agents."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._in_a_child = False
        self._reader = _Reader(turn.gateway, turn.identity, turn.entry.id)
        self._has_marked_files = has_marked_files(turn)
        self._stored: tuple[list[Message], int | None] | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        return next(hook for hook in run.hooks if isinstance(hook, cls))

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        await self._note_what_is_written(call, result, run)
        self._in_a_child |= run.parent is not None and _brings_it(call, result)
        if result.status == "waiting" and PERSONAL in (details := result.details or {}):
            cause = _a_kind_in(await self.since_new(run))
            return result.model_copy(update={"details": details | {CAUSE: cause}})
        return marked(result) if call.name == "task" and self._in_a_child else result

    async def is_loaded(self, run: Run) -> bool:
        # Such a run's history is gone, and the call that it goes on with came of what it had read.
        if self.turn.entry.kind == "decision" and not self.turn.actor.person:
            return True
        if any(
            [
                await self._reader.finds_it(await each.messages(), run.identity)
                for each in lineage(run)
            ]
        ):
            return True
        messages, start = await self._history()
        return start is None or await self._reader.finds_it(messages[start:], run.identity)

    async def since_new(self, run: Run) -> list[Message]:
        """Whatever has been summarised too. Some may come twice."""
        messages, start = await self._history()
        loaded = [message for each in lineage(run) for message in await each.messages()]
        return [*messages[start:], *loaded]

    async def own_words(self, run: Run) -> list[str]:
        """What the run's person has written in this conversation, without what they quoted."""
        *_, root = lineage(run)
        return [
            "\n".join(line for line in message.content.splitlines() if not _is_quoted(line))
            for message in [*(await self._history())[0], *root.exchange]
            if self._reader.is_own(message) and not _is_marked(message)
        ]

    async def _note_what_is_written(self, call: ToolCall, result: Message, run: Run) -> None:
        if call.name not in _WRITERS or self._has_marked_files:
            return
        if _brings_it(call, result) or await self.is_loaded(run):
            turn, store = self.turn, self.turn.gateway.store
            await store.commit(
                store.mailboxes.set(Change(), turn.tenant.name, turn.conversation, _FILES, "1")
            )
            self._has_marked_files = True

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


@dataclass(frozen=True)
class _Reader:
    """Tells which of a conversation's words are outside content for one person."""

    gateway: "Gateway"
    who: Identity
    request: str = ""
    """The id of the entry in hand."""

    async def finds_it(self, messages: Sequence[Message], acting_as: Identity) -> bool:
        """A heartbeat may act as a person, and so be shown their documents."""
        if any(map(self._is_outside, messages)) or any(_brings_it(*r) for r in results(messages)):
            return True
        who, mailboxes = self.who, self.gateway.store.mailboxes
        reads_files = any(call.name in ("read", "bash") for call, _ in results(messages))
        if reads_files and _FILES in await mailboxes.settings(who.tenant, who.session):
            return True
        # Unlike the operator's knowledge, the documents that people add were attachments or pages.
        added = own_folder(self.gateway.config.tenant_dir(who.tenant), acting_as)
        return any(PREFACE in message.content for message in messages) and added.exists()

    def is_own(self, message: Message) -> bool:
        is_private = not self.who.group
        if message.role == "user" and message.origin == SCHEDULE.name:
            return is_private or message.id == self.request
        wrote = speaker(message)
        return bool(wrote) and (is_private or wrote == self.who.person)

    def _is_outside(self, message: Message) -> bool:
        if _is_marked(message) or message.origin == TRIGGER.name or FROM_OUTSIDE in message.content:
            return True
        if message.origin == HEARTBEAT.name:
            return has_findings(message)
        if speaker(message) or message.origin == SCHEDULE.name:
            quotes = any(map(_is_quoted, message.content.splitlines()))
            return quotes or bool(message.media) or not self.is_own(message)
        return False


async def held_outside(gateway: "Gateway", who: Identity, positions: range) -> bool:
    """Whether a conversation held outside content while any of these rows was written."""
    ledger = RedisLedger(gateway.store, who.tenant, who.session)
    first = max(positions.start - ROWS_SEARCHED, 0)
    earlier = await ledger.read(first, positions.start)
    before, start = await asyncio.to_thread(_parse, [*earlier], is_whole=not first)
    stored = await ledger.read(positions.start, positions.stop)
    during, _ = await asyncio.to_thread(_parse, [*stored], is_whole=True)
    return start is None or await _Reader(gateway, who).finds_it([*before[start:], *during], who)


def own_part(message: Message) -> str:
    """What its sender said in it, without what they quoted, forwarded or attached."""
    if _is_marked(message) or not speaker(message):
        return ""
    typed = (message.details or {}).get(TYPED_LINES, 0 if message.media else None)
    lines = message.content.splitlines()[: typed if isinstance(typed, int) else None]
    return "\n".join(line for line in lines if not _is_quoted(line)).strip()


def has_marked_files(turn: Turn) -> bool:
    """Whether anything was written in the workspace while outside content was loaded."""
    return _FILES in turn.claim.settings


def unmark_files(turn: Turn) -> None:
    """For when the whole workspace is erased."""
    turn.gateway.store.mailboxes.set(turn.change, turn.tenant.name, turn.conversation, _FILES, None)


def personal_approval(
    resume: dict[str, JsonValue], question: str = "", **details: JsonValue
) -> Interrupt:
    """Asks the run's own person. Once they approve, `resume` is in the call's `resumed`.

    Raise it within a tool, which a call reaches only when it needs no more from an owner.
    """
    details |= {"kind": "approval", PERSONAL: True, QUESTION: question, "resume": resume}
    return Interrupt("Waiting for the user's approval.", **details)


def lineage(run: Run | None) -> Iterator[Run]:
    while run:
        yield run
        run = run.parent


def _a_kind_in(messages: Sequence[Message]) -> str:
    """One of the commonest kinds of outside content, to tell a person why they are asked, or ""."""
    brought = {call.name for call, result in results(messages) if _brings_it(call, result)}
    has = {
        "message": any(_is_marked(each) and AUTHOR in (each.details or {}) for each in messages),
        "page": not brought.isdisjoint(("web_fetch", "web_search", "browser")),
        "file": any(each.media for each in messages if each.role == "user"),
        "memory": any(FROM_OUTSIDE in each.content for each in messages),
    }
    return next((kind for kind, is_there in has.items() if is_there), "")


def _is_marked(message: Message) -> bool:
    return bool((message.details or {}).get(OUTSIDE))


def _is_quoted(line: str) -> bool:
    return line.startswith("> ")


def _brings_it(call: ToolCall, result: Message) -> bool:
    is_denied = result.status == "error" and result.id.startswith("decision-")
    if is_denied or result.status == "waiting" or REOPENED in (result.details or {}):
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
