"""A scheduled run: a turn as its creator, in the conversation that it was asked for in."""

import re
import time

from agent.hooks import Hook
from agent.messages import Message
from agent.run import Run
from channels.markup import visible
from channels.messages import Reply
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.people.team import mark_of, teammates
from gateway.core.run_kinds import SCHEDULE
from gateway.core.turns.agent_run import new_run
from gateway.core.turns.incoming import marked
from gateway.core.turns.turn import Turn
from gateway.core.turns.unattended import fault_of, run_unattended
from gateway.features.schedules.recipients import recipient_of
from gateway.features.schedules.results import NOTHING_TO_SAY, STILL_WAITING, followed, look_again
from gateway.store.schedules import Job, Jobs

RUN = SCHEDULE.name
"""The kind of its mailbox entry."""

QUIET = "NO_REPLY"

_NOT_YET = "NOT_YET"
_PREFACE = (
    "[A schedule that was set earlier is due. Do this now; your answer is sent as it is. "
    f"If there is nothing to tell, answer only {QUIET}.]"
)
_ANSWERED = (
    "[All who were asked the question below have written, and the user has seen their words. If "
    "the user wanted something made of the answers, such as a total, give that now. If not, say "
    f"only {QUIET}. If a real answer is still to come, say only {_NOT_YET}.]"
)
_TIME_IS_UP = (
    "[The wait for answers to the question below is over, and the user has seen those that came. "
    "Not heard from: {}. Say who has not answered, and give whatever the user wanted made of "
    f"the answers. If there is nothing to add, say only {QUIET}.]"
)
_TOKEN = re.compile(r"[*_`\"'\[(]{0,3}(?:NO|HEARTBEAT)\\?_(?:REPLY|OK)[*_`\"'\]).!]{0,4}")
"""A model that has seen a heartbeat's word for it may use that."""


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
    preface = _preface(turn.tenant, job)
    request = Message(id=entry.id, role="user", origin=RUN, content=f"{preface}\n{job.text}")
    request = marked(request) if job.outside else request
    run = new_run(turn, SCHEDULE)
    run.hooks = [*run.hooks, _MaySayNothing()]
    outcome = await run_unattended(turn, run, request)
    if outcome.status in ("interrupted", "cancelled"):
        return
    if fault := fault_of(turn, outcome):
        ending.state, ending.detail = "failed", fault
        # Left unanswered in the history, it would pass for a request in their next turn.
        ending.messages[:] = [each for each in ending.messages if each.id != request.id]
    elif job.awaits and job.next_run and _NOT_YET in outcome.text:
        ending.detail = STILL_WAITING
    elif text := _words(outcome.text.replace(_NOT_YET, "") if job.awaits else outcome.text):
        reply = Reply(text=text, outside=ending.outside)
        turn.change.send(
            followed(unasked(job.tenant, to.targets, reply, to.session), job, entry.id)
        )
    else:
        ending.detail = NOTHING_TO_SAY


class _MaySayNothing(Hook):
    """A blank answer becomes the word for one, so no lint asks for more."""

    async def after_model(self, message: Message, run: Run) -> Message:
        if message.tool_calls or message.finish_reason not in ("", "stop"):
            return message
        if not visible(message.content).strip():
            return message.model_copy(update={"content": QUIET, "provider_data": None})
        if not _words(message.content):
            run.keeps_asides = False
        return message

    def for_child(self) -> None:
        return None


def _preface(tenant: Tenant, job: Job) -> str:
    if not job.awaits:
        return _PREFACE
    missing = {*job.awaits} - {*job.heard}
    names = [tenant.name_of(each) for each in teammates(tenant) if mark_of(tenant, each) in missing]
    return _ANSWERED if job.next_run else _TIME_IS_UP.format(", ".join(names) or "nobody")


def _words(answer: str) -> str:
    """What the person is to get of it. Words beside the token are sent: doubt is never quiet."""
    text = _TOKEN.sub("", answer).strip()
    return text if visible(text).strip() else ""


def _is_stale(turn: Turn, job: Job) -> bool:
    """A run that a crash cut short is finished, however late."""
    return turn.claim.attempt == 1 and bool(job.last and time.time() - job.last.at > job.grace)
