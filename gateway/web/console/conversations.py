"""The list of conversations, and one of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from aiohttp import web

from agent.sessions import rows
from agent.sessions.ledger import LedgerError
from gateway.features.handover.history import guest_in
from gateway.features.staff.record import StaffRecord
from gateway.ids import SessionId
from gateway.store.ledger import is_known
from gateway.transcript import TranscriptLine
from gateway.web.console import histories
from gateway.web.console.exchanges import (
    Item,
    beginning,
    exchanges,
    transcript_of,
    woven,
    writers,
)
from gateway.web.console.formats import as_text, session_person
from gateway.web.console.references import path_to_reference
from gateway.web.console.responses import Trouble, redirect
from gateway.web.console.visit import PAGE_ROWS, Paged, Visit

_MOST_FOUND = 500
_MOST_LISTED = 2000
"""Staff are listed the guests' among so many of the latest."""


@dataclass(frozen=True, slots=True)
class Conversation:
    session: str
    active_at: float
    last_words: str


async def listed(visit: Visit) -> web.Response:
    tenant, reports = visit.tenant.name, visit.store.reports
    if is_staff := visit.principal.kind == "staff":
        page = await _of_guests(visit)
    elif visit.search:
        if not (matches := await _matching(visit)) and (path := await path_to_reference(visit)):
            return redirect(path)
        page = visit.paged(matches)
    else:
        start = (visit.page_number - 1) * PAGE_ROWS
        latest = list((await reports.sessions(tenant, start, PAGE_ROWS + 1)).items())
        page = Paged(latest[:PAGE_ROWS], visit.page_number, len(latest) > PAGE_ROWS)
    sessions = [session for session, _ in page.rows]
    tails = await reports.tails(tenant, sessions)
    ends = await visit.store.transcripts.last_lines(tenant, sessions)
    found = [
        Conversation(
            session,
            at,
            _words(visit, ends[session])
            if session in ends
            else _last_row(await histories.last_rows(visit, session, tails[session])),
        )
        for session, at in page.rows
        # A session that only ever ran checks has nothing to show, and staff read only transcripts.
        if session in ends or (tails[session].length and not is_staff)
    ]
    await visit.meet((tenant, session_person(session)) for session in sessions)
    return await visit.show("conversations", page=page, conversations=found)


async def one(visit: Visit) -> web.Response:
    """The transcript, or with `?history` all that the model is shown."""
    await visit.require_conversation(session := visit["session"])
    # The model's history has the results of tools, which are not for staff.
    is_staff = visit.principal.kind == "staff"
    is_history = "history" in visit.request.query and not is_staff
    length = 0 if is_staff else await histories.length_of(visit, session)
    # Only a name that the store knows may become a folder's.
    is_stored = await is_known(visit.store, visit.tenant.name, session)
    transcript = await transcript_of(visit, session) if is_stored else []
    if not (transcript or length):
        advice = "Nothing was said in it yet, or it was erased. Conversations lists the others."
        raise Trouble(404, "There is no such conversation", advice)
    stop = min(visit.number("before", length), length)
    shown = histories.NO_ROWS if is_staff else await histories.stretch(visit, session, stop)
    since = beginning([] if is_history else transcript)
    items: Sequence[Item] = shown.entries
    if not is_history:
        items = woven(transcript, shown.entries, since)
        items = [
            i for i in items if isinstance(i, rows.LedgerEntry) or shown.since <= i.at < shown.until
        ]
    ids = [each.id if isinstance(each, TranscriptLine) else each.message.id for each in items]
    people = {session_person(session), *writers(items)}
    await visit.meet((visit.tenant.name, person) for person in people)
    if guest := await guest_in(visit.gateway, visit.tenant, session):
        await StaffRecord(visit.gateway).add_reading(
            visit.tenant, visit.principal.person, guest.person
        )
    traces = [] if is_staff else await visit.store.reports.traces(ids)
    return await visit.show(
        "conversation",
        may_step_in=guest and visit.tenant.handover,
        session=session,
        is_history=is_history,
        exchanges=exchanges(items, shown.resets, since),
        older=shown.start,
        newer=min(shown.stop + histories.ROWS_A_PAGE, length) if shown.stop < length else None,
        traces={trace.reference: trace for trace in traces},
    )


async def _of_guests(visit: Visit) -> Paged[tuple[str, float]]:
    latest = visit.store.reports.sessions
    among = (
        await _matching(visit)
        if visit.search
        else (await latest(visit.tenant.name, 0, _MOST_LISTED)).items()
    )
    found = []
    for session, at in among:
        if await visit.sees_conversation(session):
            found.append((session, at))
        if len(found) > visit.page_number * PAGE_ROWS:
            break
    return visit.paged(found)


async def _matching(visit: Visit) -> list[tuple[str, float]]:
    """By part of a session's name, or of its person's."""
    tenant, reports = visit.tenant, visit.store.reports
    found = await reports.find_sessions(tenant.name, quote(visit.search, safe=":+@"), _MOST_FOUND)
    ids = [*await visit.gateway.names.find(tenant, visit.search), visit.search]
    people = {*ids, *(tenant.key_of(each) for each in ids)}
    found |= await reports.last_active(tenant.name, [SessionId.of_person(p) for p in people])
    return sorted(found.items(), key=lambda item: -item[1])[:_MOST_FOUND]


def _words(visit: Visit, line: TranscriptLine) -> str:
    last = line.masked(visit.config.masker)
    files = [*last.attachments, *(file.name for file in last.reply.files)]
    return as_text(last.reply) or ", ".join(files) or "…"


def _last_row(stored: Sequence[str]) -> str:
    # One damaged history must not hide the others. Its own page says what is wrong.
    with suppress(LedgerError):
        for entry in reversed(histories.spoken(list(rows.read_entries(stored)))):
            if entry.message.role != "tool" and entry.message.content:
                return entry.message.content
    return ""
