"""Finds a message by whatever was pasted of its apology."""

import re

from gateway.store.reports import Trace
from gateway.web.console.formats import segment
from gateway.web.console.visit import Visit

_WHOLE = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")
_START = re.compile(r"(?:^|[:：]|\bref(?:erence)?\b)\W*([0-9a-f]{4,15})\W*$")


def reference_in(visit: Visit) -> str:
    """A whole one anywhere in the search, or the start of one at its end."""
    pasted = visit.request.query.get("q", "").strip().lower()
    if whole := _WHOLE.search(pasted):
        return whole[0]
    return start[1] if (start := _START.search(pasted)) else ""


async def visible_traces(visit: Visit, references: list[str]) -> list[Trace]:
    """References are not kept by tenant, so each look-up must check whose it found."""
    return [
        each for each in await visit.store.reports.traces(references) if each.tenant in visit.names
    ]


async def path_to_reference(visit: Visit) -> str:
    """To the message that the search names, to the list of those that it may name, or ""."""
    if not (start := reference_in(visit)):
        return ""
    references = [start]
    if not _WHOLE.fullmatch(start):
        references = await visit.store.reports.references(visit.names, start)
    if not (found := await visible_traces(visit, references)):
        return ""
    messages = f"{visit.url(found[0].tenant)}messages"
    return f"{messages}?q={start}" if found[1:] else f"{messages}/{segment(found[0].reference)}"
