"""What a person can do with their own schedules: by asking the agent, or by `/schedules`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Literal, cast, get_args

from pydantic import Field

from agent.tools.base import Tool, ToolContext, ToolError, ToolResult, Unstated, tool
from channels.messages import Reply
from gateway.core.people.team import Team, person_called
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.outside.asking import ask_if_exposed
from gateway.features.outside.exposure import Exposure
from gateway.features.schedules.amending import Wording, moved, reworded, skipping
from gateway.features.schedules.descriptions import describe
from gateway.features.schedules.listing import (
    list_for_the_model,
    list_for_the_person,
    why_unknown,
    wordless,
)
from gateway.features.schedules.reminders import is_nagging
from gateway.features.schedules.requests import (
    LONGEST_TEXT,
    allowance,
    ending,
    is_asked,
    job_for,
    timing_for,
    travelling,
)
from gateway.features.schedules.rezoning import REPEATS, REZONE, rezone
from gateway.features.schedules.service import Action, act_on, shared_here, stored_here
from gateway.features.schedules.setting import (
    REMEMBERED_SECONDS,
    already_set,
    call_id,
    confirming,
    done_flag,
    set_job,
)
from gateway.features.schedules.snoozing import SNOOZE, snooze, snooze_id
from gateway.store.change import Change
from gateway.store.schedules import Job

WHOLE_GROUP = "everyone"

_DONE = "done"
_NOT_RETIMED = {"move": "schedule_not_moved", "skip": "schedule_not_skipped"}


def tools_for(turn: Turn) -> Sequence[Tool]:
    """A decision's run is then cut back to the tools of the run that asked for it."""
    if not (turn.actor.person and turn.session.is_chat and allowance(turn).jobs):
        return ()
    setting, listing = _tools()
    return [*([setting] if is_asked(turn) else withheld(turn, [setting], NOT_UNASKED)), listing]


@cache
def _tools() -> tuple[Tool, ...]:
    return replace(tool(schedule), repeatable=True), replace(tool(schedules), repeatable=True)


async def schedule(
    context: ToolContext,
    text: Annotated[str, Field(max_length=LONGEST_TEXT), Unstated],
    at: str = "",
    delay: str = "",
    every: str = "",
    cron: str = "",
    until: str = "",
    timezone: str = "",
    run: bool = False,
    person: str = "",
) -> str:
    """Set a reminder: `text` is sent here, or to the teammate `person`, as written. With `run`, you
    carry `text` out instead, and may stay silent, but cannot change schedules or the profile.
    When: `at` ("2030-03-01 09:00") or `delay` ("20m"). To repeat from then: `every` ("2h", "1d") or
    `cron` ("0 9 * * 1-5"), perhaps `until`. Times are <context>'s, or in `timezone` (IANA)."""
    turn: Turn = context.run.deps
    call = call_id(context)
    if confirmation := await already_set(turn, call):
        return confirmation
    timing = timing_for(turn, at=at, delay=delay, every=every, cron=cron, timezone=timezone)
    is_for_others = person and person_called(turn.tenant, person) != turn.actor.person
    if nags := until.strip().lower() == _DONE:
        if run or is_for_others or not timing.repeats:
            raise ToolError(f'until="{_DONE}" is for a repeating reminder of the user\'s own.')
    elif until := until.strip():
        timing = ending(timing, until, timing.start if at or delay else time.time())
    if not timezone:
        timing = travelling(turn, timing, () if is_for_others else turn.audience.trips)
    job = job_for(turn, call[:8], text, timing, "run" if run else "reminder")
    job = job.model_copy(update={"nags": nags})
    if is_for_others and run:
        raise ToolError("A run is the user's own. Leave `person` out: the run can use `tell`.")
    if job.in_room and person.strip().lower() == WHOLE_GROUP:
        job = job.model_copy(update={"shared": True})
    elif is_for_others:
        to = await Team(turn.gateway).addressee(turn, person)
        await ask_if_exposed(context, "question_reminder")
        job = job.model_copy(update={"to": to.actor.person})
    return await set_job(context, job, Change())


async def schedules(
    context: ToolContext,
    action: Literal["list", "move", "skip", "pause", "resume", "cancel", "rezone"],
    job_id: str = "",
    to: str = "",
    text: Annotated[str, Field(max_length=LONGEST_TEXT), Unstated] = "",
) -> ToolResult:
    """List or change reminders and watches. move: `to` a local time, delay or cron; new `text`.
    skip: the next run, or all before `to`."""
    turn: Turn = context.run.deps
    if action == "list":
        return await list_for_the_model(turn)
    if not is_asked(turn):
        raise ToolError(f'{NOT_UNASKED} Until then it can only "list".')
    _check_to(turn, action, to.strip())
    if text.strip() and action != "move":
        raise ToolError("Only move takes `text`.")
    if action == "rezone":
        done, words = await _rezone(turn, job_id)
    else:
        run = context.run
        new = Wording(text, await Exposure.of(run).is_loaded(run)) if text.strip() else None
        done, words = await _change(turn, action, job_id, call_id(context), to, new)
    if not done:
        raise ToolError(words)
    return ToolResult(turn.already_sent(words))


def _check_to(turn: Turn, action: str, to: str) -> None:
    """Ignoring it would let the model believe in a pause that ends, or in another zone."""
    if not to or action in ("move", "skip"):
        return
    if action != "rezone":
        raise ToolError(f'{action} takes no `to`. To hold a job until then, "skip" or "move" it.')
    zones = [turn.audience.home, *(trip.zone for trip in turn.audience.trips)]
    if to.lower() not in map(str.lower, zones):
        raise ToolError("rezone goes to the profile's time zone. Set that with `profile` first.")


async def schedules_command(turn: Turn, words: str) -> None:
    done, request = False, turn.entry.id
    match words.lower().split():
        case [] | ["list"]:
            text = await list_for_the_person(turn)
        case [action, job_id] if action in get_args(Action):
            done, text = await _change(turn, cast("Action", action), job_id, request)
        case [("move" | "skip") as retiming, job_id, *when]:
            try:
                done, text = await _change(turn, retiming, job_id, request, " ".join(when))
            except ToolError:
                text = turn.sentence(_NOT_RETIMED[retiming])
        case [action, job_id, *span] if action == SNOOZE:
            text = await snooze(turn, job_id, " ".join(span))
            done = not text
        case [action, which, *only] if action == REZONE and only in ([], [REPEATS]):
            done, text = await _rezone(turn, which, only_repeats=bool(only))
        case _:
            text = turn.sentence("schedules_usage")
    if not done:
        turn.reply(Reply(text=text, verbatim=True))


async def _change(
    turn: Turn,
    action: Action | Literal["move", "skip"],
    job_id: str,
    request: str,
    when: str = "",
    wording: Wording | None = None,
) -> tuple[bool, str]:
    """Whether it is done, and the words for that. Those are sent in the write that does it."""
    store, made = turn.gateway.store, done_flag(request)
    while not await store.flags.get(made):
        wanted = job_id.strip(" .()").lower()
        own = sorted(await stored_here(turn), key=lambda each: each.job.id != job_id)
        mine = next((each for each in own if each.job.id.lower() == wanted), None)
        if not (stored := mine or await shared_here(turn, wanted)):
            return False, await why_unknown(turn, wanted)
        if stored.job.once and not (stored.job.next_run or stored.job.paused or action == "cancel"):
            return False, turn.sentence("schedule_over")
        if stored.job.declared and action in ("move", "cancel"):
            return False, turn.sentence("schedule_declared")
        change = store.flags.set(Change(), made, REMEMBERED_SECONDS)
        if action == "move":
            job = moved(turn, stored.job, when) if when or not wording else stored.job
            stored.replace(change, job := reworded(turn, job, wording) if wording else job)
        elif action == "skip":
            stored.replace(change, job := skipping(turn, stored.job, when))
        else:
            job = act_on(store, change, stored, action)
        if action == "cancel":
            for snoozed in (each for each in own if each.job.id == snooze_id(turn, job)):
                snoozed.remove(change)
        words = _receipt(turn, action, job)
        (refusal,) = await store.attempt(confirming(change, turn, words, relays=not mine))
        if refusal != "changed":
            return not refusal, words if mine else _receipt(turn, action, wordless(job))
    return True, "It is done."


def _receipt(turn: Turn, action: str, job: Job) -> str:
    values = {"id": job.id, "text": job.gist, "job": describe(turn.audience, job)}
    is_done = action == "cancel" and is_nagging(job)
    return turn.sentence("schedule_done" if is_done else f"schedule_{action}", **values)


async def _rezone(turn: Turn, which: str, *, only_repeats: bool = False) -> tuple[bool, str]:
    """As `_change`. A job that has moved is in the new zone, so a repeat moves nothing."""
    while words := await rezone(turn, change := Change(), which, only_repeats=only_repeats):
        (refusal,) = await turn.gateway.store.attempt(confirming(change, turn, words))
        if refusal != "changed":
            return not refusal, words
    return False, turn.sentence("rezone_nothing", new=turn.audience.zone.key)
