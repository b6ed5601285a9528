"""Erasing what was said, while the ledger's shape and its hash chain stay."""

import asyncio
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.notes import is_note
from agent.resume import awaited_by
from agent.sessions import rows
from agent.sessions.ledger import Conflict
from agent.sessions.modes import Mode, exchanges, is_request
from agent.sessions.rows import QUOTES, SUMMARY, LedgerEntry
from agent.sessions.session import Session

if TYPE_CHECKING:
    from agent.documents.assets import Assets

_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_READABLE = ("reasoning", "reasoning_content", "thinking", "summary", "text")
"""Where providers put reasoning as words, and not as a signature or a cipher."""


async def erase(
    session: Session,
    *,
    ids: Collection[str] | None = None,
    before: float | None = None,
    assets: "Assets | None" = None,
) -> int:
    """Erase the messages with these `ids`, those made `before` a time, or with neither, all.

    A tool call goes with its results. So do the summaries and search results that may repeat
    what was erased, and each file in `assets` that no other message refers to. Returns how many
    messages went.
    """

    def chosen(message: Message) -> bool:
        return (ids is None or message.id in ids) and (
            before is None or message.created_at < before
        )

    erased: set[str] = set()
    while True:
        await session.refresh()
        stored = await session.ledger.read(0, session.position)
        doomed, files = await asyncio.to_thread(_doomed, stored, chosen)
        if not doomed and not erased:
            return 0
        erased.update(entry.message.id for entry in doomed)
        if assets is not None:
            await assets.delete(session.tenant, session.name, files)
        await session.ledger.rewrite(await asyncio.to_thread(_tombstones, stored, doomed))
        try:
            # Moving the position turns away whoever still holds the text in memory, and tells
            # each search index to drop it.
            await session.commit(session.seal((), "erase"))
        except Conflict:
            continue
        await session.refresh()
        return len(erased)


async def standing(session: Session) -> list[Message]:
    """Every message that is not erased, once and in order.

    Summaries and copies are left out, unless they may be all that is left of rows that were lost.
    """
    return await asyncio.to_thread(_standing_or_last_left, await session.ledger.read(0))


def texts_of(message: Message) -> list[str]:
    """Its words and reasoning. Arguments come unescaped, since JSON may hide a word in escapes."""
    arguments = [call.arguments for call in message.tool_calls]
    thoughts = list(_readable(message.provider_data))
    return [
        message.content,
        # Some are whole paragraphs, and some are a stream's pieces, which may end inside a word.
        *({"\n".join(thoughts), "".join(thoughts)} if thoughts else ()),
        *(_ESCAPES.sub(lambda m: json.loads(f'"{m[0]}"'), a) for a in arguments),
    ]


def with_answers(messages: Iterable[Message], chosen: Callable[[Message], bool]) -> list[Message]:
    """The chosen messages and, after a chosen request, the work on it, which may repeat it.

    That work goes on wherever one of its calls is decided, however much was said meanwhile.
    A message of origin "note", such as a reminder, answers nothing, whatever it follows.
    """
    found: dict[str, Message] = {}
    answering, previous = False, None
    for message in messages:
        goes = chosen(message) or awaited_by(message) in found
        if is_request(message):
            # Requests that follow one another share an answer.
            answering = goes or (answering and previous == "user")
        if goes or (answering and not is_request(message) and message.origin != "note"):
            found[message.id] = message
        previous = message.role
    return list(found.values())


async def refill(session: Session, mode: Mode) -> None:
    """After an erasure took the summary, load in its place what `mode` picks of what is left."""
    stored = await session.ledger.read(0, session.position)
    kept = await asyncio.to_thread(lambda: mode(_standing(_since_reset(stored))))
    if len(kept) > len(session.messages):
        await session.commit(session.seal_window(kept))


def _readable(data: object, key: str = "") -> Iterator[str]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _readable(value, name)
    elif isinstance(data, list):
        for value in data:
            yield from _readable(value, key)
    elif isinstance(data, str) and key in _READABLE:
        yield data


def _standing(stored: Sequence[str]) -> list[Message]:
    entries = rows.read_entries(stored)
    return [e.message for e in entries if not (e.erased or e.repeated or e.origin == SUMMARY)]


def _standing_or_last_left(stored: Sequence[str]) -> list[Message]:
    seals = enumerate(map(rows.read_seal, stored))
    lost = next((at for at, seal in seals if seal and seal.cause == "lost"), len(stored))
    found = _standing(stored[:lost])
    seen = {message.id for message in found}
    for entry in rows.read_entries(stored[lost:], lost):
        if not (entry.erased or (entry.repeated and entry.message.id in seen)):
            found.append(entry.message)
            seen.add(entry.message.id)
    return found


def _since_reset(stored: Sequence[str]) -> Sequence[str]:
    for position in reversed(range(len(stored))):
        if (seal := rows.read_seal(stored[position])) and seal.cause == "reset":
            return stored[position:]
    return stored


def _doomed(
    stored: Sequence[str], chosen: Callable[[Message], bool]
) -> tuple[list[LedgerEntry], set[str]]:
    entries = list(rows.read_entries(stored))
    ids: set[str] = set()
    sources: set[str] = set()
    for exchange in exchanges(entry.message for entry in entries):
        if any(chosen(message) or _quotes(message, sources) for message in exchange):
            ids.update(message.id for message in exchange)
            sources.update(message.id for message in exchange)
            sources.update(m.asset for message in exchange for m in message.media if m.asset)
    ids |= _summaries_of(ids, entries, stored)
    doomed = [entry for entry in entries if entry.message.id in ids and not entry.erased]
    spared = [entry for entry in entries if entry.message.id not in ids]
    return doomed, _assets(doomed) - _assets(spared)


def _quotes(message: Message, sources: set[str]) -> bool:
    quoted = (message.details or {}).get(QUOTES)
    return isinstance(quoted, list) and not sources.isdisjoint(map(str, quoted))


def _summaries_of(ids: set[str], entries: Sequence[LedgerEntry], stored: Sequence[str]) -> set[str]:
    """The summaries that follow these messages. Each feeds the next, until a reset."""
    by_position = {entry.sequence: entry for entry in entries}
    found, tainted = set(), False
    for position, row in enumerate(stored):
        if entry := by_position.get(position):
            if tainted and entry.origin == SUMMARY:
                found.add(entry.message.id)
            # No summary is made from what a note quotes.
            tainted |= entry.message.id in ids and not (entry.erased or is_note(entry.message))
        elif (seal := rows.read_seal(row)) and seal.cause == "reset":
            tainted = False
    return found


def _assets(entries: Sequence[LedgerEntry]) -> set[str]:
    return {media.asset for entry in entries for media in entry.message.media if media.asset}


def _tombstones(stored: Sequence[str], doomed: Sequence[LedgerEntry]) -> dict[int, str]:
    return {entry.sequence: rows.tombstone(stored[entry.sequence]) for entry in doomed}
