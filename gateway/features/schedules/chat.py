"""What a person can do with their own schedules: by asking the agent, or by `/schedules`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Literal, cast, get_args

from pydantic import Field

from agent.tools.base import Tool, ToolContext, ToolError, tool
from channels.messages import Reply
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.outside.exposure import Exposure
from gateway.features.schedules.descriptions import describe, gist
from gateway.features.schedules.requests import LONGEST_TEXT, allowance, job_for, timing_for
from gateway.features.schedules.rezoning import REZONE, rezone
from gateway.features.schedules.service import Action, Declared, act_on, soonest_first, stored_here
from gateway.ids import reference
from gateway.store.change import Change
from gateway.store.schedules import Jobs

_REMEMBERED_SECONDS = 48 * 3600
_SENT = "The user has been sent this, so do not repeat it:\n"


def tools_for(turn: Turn) -> Sequence[Tool]:
    """Only a person's own message can schedule, so no job can ever multiply.

    A decision's run is then cut back to the tools of the run that asked for it.
    """
    if not (turn.actor.person and allowance(turn).jobs):
        return ()
    is_asked = turn.entry.kind in ("message", "decision")
    return _tools() if is_asked else withheld(turn, _tools(), NOT_UNASKED)


@cache
def _tools() -> tuple[Tool, ...]:
    return replace(tool(schedule), repeatable=True), replace(tool(schedules), repeatable=True)


async def schedule(
    context: ToolContext,
    text: Annotated[str, Field(max_length=LONGEST_TEXT)],
    at: str = "",
    delay: str = "",
    every: str = "",
    cron: str = "",
    timezone: str = "",
    run: bool = False,
) -> str:
    """Set a reminder: `text` is sent here as written. With `run`, you carry `text` out instead.
    When: `at` (local "2030-03-01 09:00") or `delay` ("20m"), and `every` ("2h", "1d") to repeat;
    or `cron` ("0 9 * * 1-5"). `timezone` (IANA) only if the user names one."""
    turn: Turn = context.run.deps
    store, call = turn.gateway.store, _call_id(context)
    made = f"scheduled/{call}"
    if confirmed := await store.flags.get(made):
        return await _as_it_is_now(turn, confirmed)
    timing = timing_for(turn, at=at, delay=delay, every=every, cron=cron, timezone=timezone)
    job = job_for(turn, call[:8], text, timing, run=run)
    if await Exposure.of(context.run).is_loaded(context.run):
        job = job.model_copy(update={"outside": True})
    words = turn.sentence(f"schedule_set_{job.kind}", job=describe(turn.audience, job))
    people = turn.gateway.people
    if not (turn.capabilities.pushes or await people.targets(turn.tenant, turn.actor.person)):
        words += f"\n{turn.sentence('schedule_no_channel')}"
    limit = allowance(turn).jobs
    change = Jobs.add(Jobs.require_fewer(Change(), job, limit), job)
    store.flags.set(change, made, _REMEMBERED_SECONDS, job.name)
    (refusal,) = await store.attempt(_confirming(change, turn, words))
    if refusal == "full":
        raise ToolError(f"They have {limit} already, which is the limit. One must be cancelled.")
    if refusal:
        raise ToolError("Nothing was stored. Try again.")
    return _SENT + words


async def schedules(
    context: ToolContext,
    action: Literal["list", "pause", "resume", "cancel", "rezone"],
    job_id: str = "",
) -> str:
    """List the user's reminders and schedules, or change one by its id."""
    turn: Turn = context.run.deps
    if action == "list":
        return await _listing(turn)
    if action == "rezone":
        done, words = await _rezone(turn, job_id)
    else:
        done, words = await _change(turn, action, job_id, _call_id(context))
    if not done:
        raise ToolError(words)
    return _SENT + words


async def schedules_command(turn: Turn, words: str) -> None:
    match words.lower().split():
        case [] | ["list"]:
            text = await _listing(turn)
        case [action, job_id] if action in get_args(Action):
            done, text = await _change(turn, cast("Action", action), job_id, turn.entry.id)
            if done:
                return
        case [action, which] if action == REZONE:
            done, text = await _rezone(turn, which)
            if done:
                return
        case _:
            text = turn.sentence("schedules_usage")
    turn.reply(Reply(text=text, verbatim=True))


async def _listing(turn: Turn) -> str:
    jobs = soonest_first(each.job for each in await stored_here(turn))
    listed = "\n\n".join(describe(turn.audience, job) for job in jobs)
    return turn.sentence("schedules" if jobs else "schedules_none", jobs=listed)


async def _change(turn: Turn, action: Action, job_id: str, request: str) -> tuple[bool, str]:
    """Whether it is done, and the words for that. Those are sent in the write that does it."""
    store, made = turn.gateway.store, f"scheduled/{request}"
    while not await store.flags.get(made):
        wanted = job_id.strip(" .()").lower()
        own = sorted(await stored_here(turn), key=lambda each: each.job.id != job_id)
        if not (stored := next((each for each in own if each.job.id.lower() == wanted), None)):
            return False, turn.sentence("schedule_unknown")
        change = store.flags.set(Change(), made, _REMEMBERED_SECONDS)
        try:
            job = act_on(change, stored, action)
        except Declared:
            return False, turn.sentence("schedule_declared")
        values = {"id": job.id, "text": gist(job), "job": describe(turn.audience, job)}
        words = turn.sentence(f"schedule_{action}", **values)
        (refusal,) = await store.attempt(_confirming(change, turn, words))
        if refusal != "changed":
            return not refusal, words
    return True, "It is done."


async def _rezone(turn: Turn, which: str) -> tuple[bool, str]:
    """As `_change`. A job that has moved is in the new zone, so a repeat moves nothing."""
    while words := await rezone(turn, change := Change(), which):
        (refusal,) = await turn.gateway.store.attempt(_confirming(change, turn, words))
        if refusal != "changed":
            return not refusal, words
    return False, turn.sentence("rezone_nothing", new=turn.audience.zone.key)


async def _as_it_is_now(turn: Turn, name: str) -> str:
    stored = await Jobs(turn.gateway.store).get(name)
    return _SENT + (describe(turn.audience, stored.job) if stored else "It was set, and is over.")


def _confirming(change: Change, turn: Turn, words: str) -> Change:
    """The person hears what was stored in the same write, whatever the model goes on to say."""
    return change.holding(turn.claim.lease).send(turn.letter(Reply(text=words, verbatim=True)))


def _call_id(context: ToolContext) -> str:
    """The same when a resumed turn makes the call again. Some models reuse their own ids."""
    asking = next(message for message in reversed(context.run.exchange) if message.tool_calls)
    return reference(context.run.identity.tenant, asking.id, context.call.id)
