"""A transcript, with the model's work put in from the history."""

import heapq
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from agent.sessions.rows import SUMMARY, LedgerEntry
from gateway.features.history.speakers import speaker
from gateway.transcript import TranscriptLine
from gateway.web.console.histories import TOLD, spoken
from gateway.web.console.visit import Visit

Item = TranscriptLine | LedgerEntry

READING = "reading"
"""The origin given to a message as the model read it, beside its line."""

_ONLY_A_NAME = re.compile(r"(.*:)?\s*")


@dataclass(slots=True)
class ShownExchange:
    """What someone wrote, and all that followed from it."""

    is_transcribed: bool
    begins_afresh: bool
    items: list[Item] = field(default_factory=list)


async def transcript_of(visit: Visit, session: str) -> list[TranscriptLine]:
    lines = await visit.store.transcripts.read(visit.tenant.name, session)
    return [line.masked(visit.config.masker) for line in lines]


def beginning(transcript: Sequence[TranscriptLine]) -> float:
    """Of what came before, there is only the history."""
    return min((line.at for line in transcript), default=math.inf)


def woven(
    lines: Sequence[TranscriptLine], entries: Sequence[LedgerEntry], since: float
) -> list[Item]:
    """From `since` on, words are taken from the lines alone."""
    earlier = [entry for entry in spoken(entries) if entry.message.created_at < since]
    later = [entry for entry in entries if entry.message.created_at >= since]
    work: Iterable[Item] = _work(spoken(later), {line.id: line for line in lines})
    return [*earlier, *heapq.merge(lines, work, key=moment)]


def exchanges(items: Sequence[Item], resets: Sequence[float], since: float) -> list[ShownExchange]:
    found: list[ShownExchange] = []
    for item in items:
        last, at = found[-1].items[-1] if found else None, moment(item)
        is_afresh = last is not None and any(moment(last) < reset <= at for reset in resets)
        crosses = last is not None and moment(last) < since <= at
        if last is None or is_afresh or crosses or _opens(item, last):
            found.append(ShownExchange(is_transcribed=at >= since, begins_afresh=is_afresh))
        found[-1].items.append(item)
    return found


def moment(item: Item) -> float:
    return item.at if isinstance(item, TranscriptLine) else item.message.created_at


def writers(items: Sequence[Item]) -> set[str]:
    return {i.sender if isinstance(i, TranscriptLine) else speaker(i.message) for i in items}


def _work(
    entries: Sequence[LedgerEntry], lines: dict[str, TranscriptLine]
) -> Iterator[LedgerEntry]:
    for entry in entries:
        message, line = entry.message, lines.get(entry.message.id)
        if message.role == "assistant":
            if message.tool_calls:
                yield entry._replace(message=message.model_copy(update={"content": ""}))
        elif line is None:
            yield entry
        elif not _ONLY_A_NAME.fullmatch(message.content.replace(line.reply.text, "", 1)):
            # The words of a voice note, a quote or a forward's author are only here.
            yield entry._replace(message=message.model_copy(update={"origin": READING}))


def _is_request(item: Item) -> bool:
    if isinstance(item, TranscriptLine):
        return not item.is_letter
    return item.message.role == "user" and item.origin not in (SUMMARY, READING, *TOLD)


def _opens(item: Item, last: Item) -> bool:
    if _is_request(item):
        return not _is_request(last)
    if isinstance(item, LedgerEntry):
        return item.origin == "note"
    # A scheduled run's answer stays with its prompt.
    return item.unasked and isinstance(last, TranscriptLine) and last.is_letter
