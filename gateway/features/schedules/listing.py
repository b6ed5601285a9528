"""The list of a person's jobs and, in a room, of those that others have set to come there.

Their erasure would not find others' words and names in a list, so none that is kept has any.
"""

from collections.abc import Sequence

from agent.tools.base import ToolResult
from gateway.core.turns.incoming import OUTSIDE
from gateway.core.turns.turn import Turn
from gateway.features.schedules.descriptions import describe
from gateway.features.schedules.service import others_here, soonest_first, stored_here
from gateway.features.undo.effects import HARMLESS
from gateway.store.schedules import Job

_MOST_OF_OTHERS = 50


async def list_for_the_person(turn: Turn) -> str:
    own, others = await _jobs(turn)
    names = await turn.gateway.names.of(turn.tenant, {job.person for job in others})
    turn.ending.relays |= bool(others)
    lines = [
        _line(
            turn,
            job,
            "schedule_shared_by" if job.shared else "schedule_set_by",
            person=names[job.person],
        )
        for job in others
    ]
    return _listing(turn, own, lines)


async def list_for_the_model(turn: Turn) -> ToolResult:
    own, others = await _jobs(turn)
    lines = [
        describe(turn.audience, job) if job.shared else _line(turn, job, "schedule_not_yours")
        for job in map(wordless, others)
    ]
    text = _listing(turn, own, lines)
    return ToolResult(text, details={OUTSIDE: any(job.outside for job in own), HARMLESS: True})


def wordless(job: Job) -> Job:
    return job.model_copy(update={"text": "…"})


async def why_unknown(turn: Turn, job_id: str) -> str:
    is_anothers = any(job.id.lower() == job_id for job in await others_here(turn))
    return turn.sentence("schedule_not_yours" if is_anothers else "schedule_unknown")


async def _jobs(turn: Turn) -> tuple[list[Job], list[Job]]:
    own = soonest_first(each.job for each in await stored_here(turn))
    return own, soonest_first(await others_here(turn))[:_MOST_OF_OTHERS]


def _listing(turn: Turn, own: Sequence[Job], others: Sequence[str]) -> str:
    lines = [
        _line(turn, job, "schedule_in_room")
        if job.comes_in_a_room and turn.entry.private
        else describe(turn.audience, job)
        for job in own
    ]
    listed = "\n\n".join([*lines, *others])
    return turn.sentence("schedules" if listed else "schedules_none", jobs=listed)


def _line(turn: Turn, job: Job, remark: str, **values: object) -> str:
    return f"{describe(turn.audience, job)}\n{turn.sentence(remark, **values)}"
