"""Search over what was said. The index follows each ledger from a cursor, when asked to."""

import asyncio
import json
import logging
import math
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import partial

from agent.documents.content import split
from agent.messages import Message
from agent.models.base import Json
from agent.notes import CONTEXT, is_note
from agent.run import Identity, Run
from agent.search import Hit, IndexEntry, SearchIndex
from agent.search.entries import Only
from agent.sessions import rows
from agent.sessions.folding import REOPENED, REOPENER, folds_named
from agent.sessions.ledger import Ledger, LedgerError
from agent.sessions.modes import Mode
from agent.sessions.rows import QUOTES, SUMMARY
from agent.sessions.search_tools import ASSISTANT, TOOL, USER, search_tool
from agent.tools.base import Tool, ToolResult

Visible = Callable[[Identity], Awaitable[Iterable[str] | Mapping[str, float | None]]]
"""Names the tenant's other sessions that an identity may read. In a group it has no `person`.

A mapping may give a session a time, and hides what was said there after it.
"""

View = Callable[[Identity, str], Mode | None]
"""What an identity may be shown of a session, where that is not all of it."""

Lengths = Callable[[Sequence[tuple[str, str]]], Awaitable[Sequence[int]]]
"""How many rows each history has, given its tenant and its session's name."""

log = logging.getLogger(__name__)

_DEEPER = 20
"""How many hits are weighed for each that is wanted, where some may be too late or hidden."""
_ID = re.compile(r"\b[0-9a-f]{16}\b")
_FORM = "2/"
"""Begins a cursor. A session that was indexed in another form is indexed again."""


@dataclass(frozen=True, slots=True)
class Found:
    session: str
    entry: rows.LedgerEntry
    text: str
    """The part of the message that matched."""


class SearchTerms:
    """What the names and dates in a search mean. Override it if your messages say who spoke."""

    def speaker(self, message: Message) -> str:
        """The person who wrote it, or ""."""
        return ""

    def zone(self, run: Run) -> tzinfo:
        return UTC

    async def people_called(self, name: str, run: Run) -> Collection[str]:
        return ()

    async def names_of(self, people: Collection[str]) -> Mapping[str, str]:
        return {person: person for person in people}


class HistorySearch:
    def __init__(
        self,
        index: SearchIndex,
        open_ledger: Callable[[str, str], Ledger],
        visible: Visible | None = None,
        view: View = lambda who, session: None,
        terms: SearchTerms | None = None,
    ) -> None:
        """`open_ledger` takes a tenant and a session's name."""
        self._index, self._open_ledger, self._visible = index, open_ledger, visible
        self._view, self.terms = view, terms or SearchTerms()

    async def catch_up(self, tenant: str, session: str) -> None:
        """Index what is new in a session, and drop what was erased. A search does this itself."""
        await self._index.redo_if_emptied(partial(self._catch_up, tenant, session))
        await self._index.scrub()  # A sweep that is under way may have got there first.

    async def _catch_up(self, tenant: str, session: str, *, scrubs: bool = True) -> None:
        scope, ledger = _scope(tenant, session), self._open_ledger(tenant, session)
        # The cursor is the last snapshot that was indexed, and its position.
        was = await self._index.cursor(scope, session)
        is_outdated = was is not None and not was.startswith(_FORM)
        position, _, seal = ("0 " if is_outdated or not was else was[len(_FORM) :]).partition(" ")
        start = int(position)
        stored = await ledger.read(start)
        if not is_outdated and list(stored) == ([seal] if seal else []):
            return
        afresh = bool(seal) and (not stored or stored[0] != seal or _has_erasure(stored[1:]))
        if afresh:
            start, stored = 0, await ledger.read(0)
        afresh |= is_outdated
        entries = await asyncio.to_thread(_entries, self.terms, scope, session, stored, start)
        cursor = f"{start + len(stored) - 1} {stored[-1]}" if stored else "0 "
        await self._index.advance(
            scope,
            session,
            _FORM + cursor,
            entries,
            replace=afresh,
            after=... if afresh else was,
            scrubs=scrubs,
        )

    async def sweep(
        self, only: Iterable[tuple[str, str]] | None = None, lengths: Lengths | None = None
    ) -> None:
        """Catch up with every session in this host's index, so that erasures elsewhere reach it.

        `only` names those to look at, each by its tenant and name. With `lengths`, a history is
        read only if it is not as long as it was. An erasure always adds a row.
        """
        try:
            if only is None:
                async for cursors in self._index.cursors_under('["history"'):
                    await self._follow(await _behind(cursors, lengths))
            else:
                await self._follow(
                    [each for each in only if await self._index.scopes(_scope(*each))]
                )
        finally:
            await self._index.scrub(in_any_case=only is None)

    async def _follow(self, sessions: Iterable[tuple[str, str]]) -> None:
        for tenant, session in sessions:
            catch_up = partial(self._catch_up, tenant, session, scrubs=False)
            try:
                await self._index.redo_if_emptied(catch_up)
            except LedgerError as error:
                log.warning("the index cannot follow one history: %s", error)

    async def search(
        self,
        who: Identity,
        query: str,
        limit: int = 5,
        *,
        everywhere: bool = False,
        during: tuple[float, float] = (-math.inf, math.inf),
        speakers: Collection[str] | None = None,
    ) -> list[Found]:
        """Search this session or, with `everywhere`, all that `who` may read.

        What was said comes before what tools gave. With no query, the newest comes first.
        A speaker is "user", "user <person>", "assistant" or "tool".
        """
        until: dict[str, float | None] = {}
        if everywhere and self._visible:
            seen = await self._visible(replace(who, person=None) if who.group else who)
            until = dict(seen) if isinstance(seen, Mapping) else dict.fromkeys(seen)
        until[who.session] = None
        views = {session: self._view(who, session) for session in until}
        depth = limit * _DEEPER if any(until.values()) or any(views.values()) else limit
        scopes = [_scope(who.tenant, session) for session in until]
        kinds = [(USER, ASSISTANT), (TOOL,)] if speakers is None else [speakers]
        tiers = [Only(each, during) for each in kinds]

        async def find() -> list[Hit]:
            for session in until:
                await self._catch_up(who.tenant, session)
            if query.strip():
                return await self._index.search(query, scopes, depth, tiers=tiers)
            return [hit for only in tiers for hit in await self._index.newest(scopes, only, depth)]

        shown: list[Found] = []
        for hit in await self._index.redo_if_emptied(find):
            view = views[hit.entry.source]
            if len(shown) < limit and (found := await self._confirm(who.tenant, hit.entry, view)):
                latest = until[found.session]
                shown += [found] if not latest or found.entry.message.created_at <= latest else []
        return shown

    async def reopen(self, run: Run, query: str) -> ToolResult | None:
        """This session's messages whose ids the query holds, from folded lines or earlier hits."""
        who = run.identity
        loaded, view = await run.messages(), self._view(who, who.session)
        folded = folds_named(view(loaded) if view else loaded, query)
        earlier: list[Message] = []
        if ids := {i for i in _ID.findall(query) if not any(i in each.id for each in folded)}:
            stored = await self._open_ledger(who.tenant, who.session).read(0)
            earlier = await asyncio.to_thread(_with_ids, stored, ids, view)
        if not (found := [*earlier, *folded]):
            return None
        texts = [f"[id {each.id}] {each.content}" if found[1:] else each.content for each in found]
        # As with a search of the documents, the copy of a passage is not erased with its note.
        details: Json = {QUOTES: [each.id for each in found if not is_note(each)]}
        return ToolResult(
            "\n\n".join(texts),
            tuple(media for each in found if each.role == "tool" for media in each.media),
            details if earlier else details | {REOPENED: True},
        )

    def tools(self) -> list[Tool]:
        whole = "Search this conversation's whole history. Dates are ISO; speaker is a name."
        others = "Search all conversations that you may see here."
        return [
            search_tool(self, REOPENER, whole, everywhere=False),
            search_tool(self, "search-tenant-memory", others, everywhere=True),
        ]

    async def _confirm(self, tenant: str, hit: IndexEntry, view: Mode | None) -> Found | None:
        """The ledger has the last word, in case an erasure was cut short before its snapshot."""
        position = int(hit.id.partition(":")[0])
        # A view may go by the next message, which can lie beyond a snapshot.
        stop = position + (3 if view else 1)
        stored = await self._open_ledger(tenant, hit.source).read(position, stop)
        entries = list(rows.read_entries(stored, position))
        if entries and not (entry := entries[0]).erased:
            if view is None:
                return Found(hit.source, entry, hit.text)
            shown = view([each.message for each in entries])
            is_shown = any(
                m.id == entry.message.id and hit.text.strip() in m.content for m in shown
            )
            return Found(hit.source, entry, hit.text) if is_shown else None
        await self._index.delete(hit.scope, [hit.id])
        return None


def _scope(tenant: str, session: str) -> str:
    return json.dumps(["history", tenant, session])


async def _behind(cursors: dict[str, str], lengths: Lengths | None) -> list[tuple[str, str]]:
    sessions = [(tenant, session) for _, tenant, session in map(json.loads, cursors)]
    if lengths is None:
        return sessions
    found = zip(sessions, cursors.values(), await lengths(sessions), strict=True)
    return [each for each, at, length in found if not at.startswith(f"{_FORM}{length - 1} ")]


def _has_erasure(stored: Sequence[str]) -> bool:
    return any(seal and seal.cause == "erase" for seal in map(rows.read_seal, stored))


def _is_searched(entry: rows.LedgerEntry) -> bool:
    """What repeats other messages is left out, so that it cannot crowd out its source."""
    return (
        bool(entry.message.content.strip())
        and not entry.repeated
        and entry.origin not in (SUMMARY, CONTEXT, "lint")
        and QUOTES not in (entry.message.details or {})
    )


def _with_ids(stored: Sequence[str], ids: Collection[str], view: Mode | None) -> list[Message]:
    entries = [each for each in rows.read_entries(stored) if not each.repeated]
    named = (each for each in entries if each.message.id in ids and not each.erased)
    wanted = {each.message.id for each in named if _is_searched(each)}
    messages = [each.message for each in entries]
    return [each for each in (view(messages) if view else messages) if each.id in wanted]


def _entries(
    terms: SearchTerms, scope: str, session: str, stored: Sequence[str], start: int
) -> list[IndexEntry]:
    return [
        IndexEntry(
            id=f"{entry.sequence}:{offset}",
            scope=scope,
            source=session,
            text=text,
            kind=f"{entry.message.role} {terms.speaker(entry.message)}".strip(),
            payload={"at": entry.message.created_at},
        )
        for entry in rows.read_entries(stored, start)
        if _is_searched(entry)
        for offset, text in split(entry.message.content)
    ]
