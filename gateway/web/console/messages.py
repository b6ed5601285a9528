"""The latest messages, and the whole path of one."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

from aiohttp import web

from agent.sessions.rows import LedgerEntry
from gateway.core.people.recipients import owners_of
from gateway.ids import SessionId
from gateway.store.change import RECENT_MESSAGES
from gateway.store.reports import Trace
from gateway.transcript import TranscriptLine
from gateway.web.console.exchanges import transcript_of, woven, writers
from gateway.web.console.histories import between
from gateway.web.console.references import path_to_reference, reference_in, visible_traces
from gateway.web.console.responses import Trouble, redirect
from gateway.web.console.visit import Visit

_WRONG = ("failed", "refused", "held", "dead")
_ENDS = ("answered", "failed", "refused", "cancelled")
_ROUNDING = 0.0005
"""States are stored to the millisecond."""


@dataclass(frozen=True, slots=True)
class Stage:
    kind: Literal["state", "model", "tool"]
    name: str
    began: float
    ended: float
    status: str = ""
    tokens: int = 0
    usd: float | None = 0
    """None for a model that has no price."""


async def recent(visit: Visit) -> web.Response:
    tenant, start, only_wrong = visit.tenant, reference_in(visit), "wrong" in visit.request.query
    named = await visit.gateway.names.find(tenant, visit.search) if visit.search else set()
    traces = await visit.store.reports.recent(tenant.name, RECENT_MESSAGES)
    if visit.search:
        who = tenant.naming.by_name.get(visit.search, visit.search)
        theirs = [each for each in traces if each.is_from(who) or each.sender in named]
        traces = theirs or [each for each in traces if start and each.reference.startswith(start)]
        if not (theirs or traces[1:]) and (found := await path_to_reference(visit)):
            return redirect(found)
    page = visit.paged([each for each in traces if each.state in _WRONG or not only_wrong])
    await visit.meet((tenant.name, trace.sender) for trace in page.rows)
    return await visit.show("messages", page=page, only_wrong=only_wrong)


async def path(visit: Visit) -> web.Response:
    if not (found := await visible_traces(visit, [visit["reference"]])):
        advice = "A message's path is kept for 48 hours. Its words stay in its conversation."
        raise Trouble(404, "No message has that reference", advice)
    (trace,) = found
    conversation, lines = await _lines_of(visit, trace)
    work = await _work_of(visit, trace)
    said = woven(lines, work, -math.inf if lines else math.inf)
    await visit.meet((trace.tenant, who) for who in {trace.sender, *writers(said)})
    return await visit.show(
        "message",
        trace=trace,
        stages=_stages(trace, visit.markup),
        said=said,
        conversation=conversation,
        position=work[-1].sequence if work and conversation == trace.session else None,
    )


async def _lines_of(visit: Visit, trace: Trace) -> tuple[str, list[TranscriptLine]]:
    """Its conversation, and there: itself, its letters and whatever else those answer."""
    traced = SessionId(trace.session)
    sessions = [traced.conversation]
    if not traced.is_with_people:  # An alert, which most often goes to owners.
        owners = await owners_of(visit.gateway.people, visit.tenant)
        sessions = [SessionId.of_person(owner) for owner in owners]
    for session in sessions:
        transcript = await transcript_of(visit, session)
        letters = [line for line in transcript if trace.reference in line.answers]
        ids = {trace.reference}.union(*({letter.id, *letter.answers} for letter in letters))
        if lines := [line for line in transcript if line.id in ids]:
            return session, lines
    return trace.session, []


async def _work_of(visit: Visit, trace: Trace) -> list[LedgerEntry]:
    """A session takes one turn at a time, so all that it stored meanwhile is this one's."""
    if not (trace.session and (began := trace.times.get("started"))):
        return []
    ended = min((trace.times[state] for state in _ENDS if state in trace.times), default=math.inf)
    return await between(visit, trace.session, began - _ROUNDING, ended + _ROUNDING)


def _stages(trace: Trace, markup: float) -> list[Stage]:
    """In order. A stage that does not say how long it took began when the one before ended."""
    # Each process stamps by its own clock, so a turn may seem to start before its message came.
    times = dict(trace.times)
    if times.pop("accepted", None):
        times = {"accepted": trace.arrived} | times
    moments: list[dict[str, Any]] = [{"at": at, "state": name} for name, at in times.items()]
    stages, before = [], trace.arrived
    # States are stored to the millisecond, so finer times could put a step outside its turn.
    steps = [step | {"at": round(step["at"], 3)} for step in json.loads(trace.steps)]
    opening = [each for each in moments if each["state"] in ("accepted", "started")]
    closing = [each for each in moments if each not in opening]
    for step in sorted([*opening, *steps, *closing], key=lambda each: each["at"]):
        at = step["at"]
        began = max(at - step["seconds"], trace.arrived) if "seconds" in step else before
        if "tool" in step:
            stages.append(Stage("tool", step["tool"], began, at, status=step["status"]))
        elif "model" in step:
            facts = {name: step[name] for name in ("status", "tokens", "usd") if name in step}
            facts |= {"usd": step["usd"] * markup} if step.get("usd") else {}
            stages.append(Stage("model", step["model"], began, at, **facts))
        else:
            stages.append(Stage("state", step["state"], began, at))
        before = at
    return stages
