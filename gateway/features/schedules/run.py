"""A scheduled run: a turn as its creator, in the conversation that it was asked for in."""

import time

from agent.messages import Message
from channels.messages import Reply
from gateway.core.run_kinds import SCHEDULE
from gateway.core.turns.agent_run import new_run
from gateway.core.turns.incoming import marked
from gateway.core.turns.turn import Turn
from gateway.core.turns.unattended import fault_of, run_unattended
from gateway.features.schedules.recipients import recipient_of
from gateway.features.schedules.results import followed_letter, look_again
from gateway.store.schedules import Job, Jobs

RUN = SCHEDULE.name
"""The kind of its mailbox entry."""

_PREFACE = "[A schedule that was set earlier is due. Do this now; your answer is sent as it is.]"


async def run_job(turn: Turn) -> None:
    entry, ending = turn.entry, turn.ending
    stored = await Jobs(turn.gateway.store).get(f"{entry.tenant}/{entry.subject}")
    to = await recipient_of(turn.gateway, turn.tenant, stored.job) if stored else None
    if stored is None or to is None or to.session != turn.session or stored.job.paused:
        ending.state, ending.detail = "cancelled", "its schedule was stopped or changed"
        return
    job = stored.job
    look_again(turn.change, job, entry.id, 0)
    if _is_stale(turn, job):
        ending.state, ending.detail = "failed", "its grace period passed before it could begin"
        return
    request = Message(id=entry.id, role="user", origin=RUN, content=f"{_PREFACE}\n{job.text}")
    request = marked(request) if job.outside else request
    outcome = await run_unattended(turn, new_run(turn, SCHEDULE), request)
    if outcome.status in ("interrupted", "cancelled"):
        return
    if fault := fault_of(turn, outcome):
        ending.state, ending.detail = "failed", fault
        # Left unanswered in the history, it would pass for a request in their next turn.
        ending.messages[:] = [each for each in ending.messages if each.id != request.id]
    else:
        reply = Reply(text=outcome.text, outside=ending.outside)
        turn.change.send(followed_letter(job, to, reply, entry.id))


def _is_stale(turn: Turn, job: Job) -> bool:
    """A run that a crash cut short is finished, however late."""
    return turn.claim.attempt == 1 and bool(job.last and time.time() - job.last.at > job.grace)
