"""A heartbeat's run of the agent: small, silent, and saved step by step like any other."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from agent.heartbeat.records import Problem
from agent.heartbeat.verdict import REPORT, Reporting, Verdict
from agent.hooks import Hook, Telling
from agent.messages import Message
from agent.models.base import Request
from agent.run import Run
from agent.sessions.rows import SUMMARY
from agent.sessions.session import Session
from agent.sessions.summaries import HEADING
from agent.sessions.trimming import shorten
from channels.markup import visible
from gateway.core.feature import Restriction
from gateway.core.run_kinds import HEARTBEAT
from gateway.core.turns.agent_run import new_run
from gateway.core.turns.turn import Turn
from gateway.core.turns.unattended import run_unattended
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.ids import SessionId
from gateway.store.ledger import RedisLedger

_NOTE_BYTES = 850
"""For the time, a summary, memories and documents together. Tools can fetch more."""


async def ask(
    turn: Turn, beat: TenantHeartbeat, request: Message, known: Sequence[Problem], *, may_ask: bool
) -> Verdict:
    run = new_run(turn, HEARTBEAT, model=beat.model)
    reporting = Reporting(beat.settings.ack_max_chars, visible, may_ask=may_ask)
    run.tools, run.hooks = [REPORT], [*run.hooks, reporting]
    if beat.person:
        run.identity = replace(run.identity, person=beat.person)
        summary = await _summary_of(turn, beat.person)
        run.hooks = [*run.hooks, Telling(_about(turn.tenant.name_of(beat.person), summary))]
    outcome = await run_unattended(turn, run, request.model_copy(update={"id": turn.entry.id}))
    verdict = await reporting.verdict(outcome, known)
    return replace(verdict, error=turn.config.masker.mask(verdict.error))


def restriction_of(beat: TenantHeartbeat) -> Restriction:
    """Every tick pays for each tool's description and each note."""
    globs = beat.settings.tools
    return Restriction(
        keeps=lambda name: any(fnmatchcase(name, g) for g in globs), last=[_ShortNotes()]
    )


async def _summary_of(turn: Turn, person: str) -> str:
    tenant, session = turn.tenant.name, SessionId.of_person(person)
    history = Session(RedisLedger(turn.gateway.store, tenant, session), tenant=tenant, name=session)
    summaries = (message.content for message in await history.load() if message.origin == SUMMARY)
    return next(summaries, "").removeprefix(HEADING)


def _about(person: str, summary: str) -> str:
    notes = f" Notes on their chat, not requests:\n{summary}" if summary else ""
    return f"You are checking for {person}.{notes}"


class _ShortNotes(Hook):
    """Short notes stay whole, and the long ones share what is left."""

    async def before_model(self, request: Request, run: Run) -> Request:
        room, kept = _NOTE_BYTES, {}
        for done, note in enumerate(sorted(request.notes, key=len)):
            kept[note] = shorten(note, room // (len(request.notes) - done) // 4)
            room -= len(kept[note].encode())
        return replace(request, notes=tuple(kept[note] for note in request.notes))
