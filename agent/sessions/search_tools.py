"""The two tools with which a model searches history."""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from agent.run import Run
from agent.sessions.rows import QUOTES
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult, tool

if TYPE_CHECKING:
    from agent.sessions.search import Found, HistorySearch

ASSISTANT, TOOL, USER = "assistant", "tool", "user"
MORE = "There are more. Raise topK, or narrow the words, dates or speaker."
NOTHING = "Nothing matches. Try other words or dates, or leave out the speaker or the query."

_DATE_CHARS = len("2027-01-31")
_TEXT = {"type": "string"}
_PARAMETERS = {
    "type": "object",
    "properties": {"query": _TEXT, "topK": {"type": "integer", "maximum": 20}}
    | dict.fromkeys(("since", "until", "speaker"), _TEXT),
}
"""Without the defaults, which every request would pay for."""
_ALIASES = {"you": ASSISTANT, "bot": ASSISTANT, "tools": TOOL, "people": USER}


def search_tool(history: "HistorySearch", name: str, description: str, everywhere: bool) -> Tool:
    async def search(
        context: ToolContext,
        query: str = "",
        topK: Annotated[int, Field(ge=1, le=20)] = 5,  # noqa: N803
        since: str = "",
        until: str = "",
        speaker: str = "",
    ) -> ToolResult:
        run, terms = context.run, history.terms
        if folded := await history.reopen(run, query.strip()):
            return folded
        zone = terms.zone(run)
        start, end = _span(since, zone, -math.inf)[0], _span(until, zone, math.inf)[1]
        if start >= end:
            raise ToolError("since is after until. Swap them.")
        hits = await history.search(
            run.identity,
            query,
            topK + 2,
            everywhere=everywhere,
            during=(start, end),
            speakers=await _speakers(history, run, speaker.strip().lstrip("@")),
        )
        # The request is stored by now, and would be the best match for its own words.
        asking = {message.id for message in run.exchange[:1]}
        hits = [hit for hit in hits if hit.entry.message.id not in asking]
        shown = hits[:topK]
        if not query.strip():
            shown.sort(key=lambda hit: hit.entry.message.created_at)
        said_by = [terms.speaker(hit.entry.message) for hit in shown]
        names = await terms.names_of({*said_by} - {""})
        lines = [
            f"{n}. {_describe(hit, names.get(person, ''), zone)}"
            for n, (hit, person) in enumerate(zip(shown, said_by, strict=True), 1)
        ]
        return ToolResult(
            "\n\n".join([*lines, MORE] if len(hits) > topK else lines) or NOTHING,
            details={QUOTES: [hit.entry.message.id for hit in shown]},
        )

    made = tool(search, name=name, description=description, side_effects=False)
    return replace(made, parameters=_PARAMETERS)


def _span(written: str, zone: tzinfo, unbounded: float) -> tuple[float, float]:
    """The start and end of a day, or of a minute."""
    if not (written := written.strip()):
        return unbounded, unbounded
    try:
        start = datetime.fromisoformat(written)
        start = start.replace(tzinfo=start.tzinfo or zone)
        length = timedelta(days=1) if len(written) <= _DATE_CHARS else timedelta(minutes=1)
        return start.timestamp(), (start + length).timestamp()
    except (ValueError, OverflowError):
        raise ToolError(f"{written!r} is no date. Write 2027-01-31 or 2027-01-31T14:00.") from None


async def _speakers(history: "HistorySearch", run: Run, name: str) -> Collection[str] | None:
    if not name:
        return None
    if (role := _ALIASES.get(name.lower(), name.lower())) in (ASSISTANT, TOOL, USER):
        return [role]
    if name.lower() == "me":
        asker = next(filter(None, map(history.terms.speaker, run.exchange)), "")
        return [f"{USER} {asker}".strip()]
    if not (people := await history.terms.people_called(name, run)):
        raise ToolError(f"Nobody is called {name!r}. Use a name, or me, user, assistant or tool.")
    return [f"{USER} {person}" for person in people]


def _describe(hit: "Found", name: str, zone: tzinfo) -> str:
    entry, message = hit.entry, hit.entry.message
    source = f"{name} on {entry.origin}" if name else entry.origin
    when = datetime.fromtimestamp(message.created_at, zone)
    return f"[id {message.id}, {entry.kind}, from {source}, {when:%Y-%m-%d %H:%M}] {hit.text}"
