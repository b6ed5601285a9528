"""The tool `watch`."""

import asyncio
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated

from pydantic import Field

from agent.heartbeat.checklist import UnreadableChecklist
from agent.heartbeat.records import Reading, State
from agent.heartbeat.tick import UNREACHABLE
from agent.tools.base import Tool, ToolContext, ToolError, tool
from agent.tools.web import Unreachable
from agent.trees import remove_tree
from gateway.core.people.phrasing import span
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.pages import check_page
from gateway.features.heartbeats.state import HeartbeatState, HeartbeatStates
from gateway.features.heartbeats.watch import Watch
from gateway.features.outside.asking import ask_if_exposed
from gateway.features.schedules.requests import LONGEST_TEXT, job_for, timing_for
from gateway.features.schedules.setting import already_set, call_id, set_job
from gateway.features.watches.checklist import Item, add_item, reader_of
from gateway.store.change import Change

_LONGEST_URL = 2000
_MAY_BE_SO = "Only a later change is noticed. If what they await may be so already, fetch the page."
_FOR_THE_TEAM = "`team`: add it to the checklist that is watched for the whole team."
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}


@cache
def watch_tool(*, has_checklist: bool) -> Tool:
    """Every request pays for its schema, so that is the bare one."""
    made, properties = tool(watch), {"prompt": _TEXT, "every": _TEXT, "url": _TEXT, "once": _FLAG}
    if has_checklist:
        made = replace(made, description=f"{made.description} {_FOR_THE_TEAM}")
        properties["team"] = _FLAG
    schema = {"type": "object", "properties": properties, "required": ["prompt"]}
    return replace(made, parameters=schema, repeatable=True)


async def watch(
    context: ToolContext,
    prompt: Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT)],
    every: str = "1h",
    url: Annotated[str, Field(max_length=_LONGEST_URL)] = "",
    once: bool = False,
    team: bool = False,
) -> str:
    """Check `prompt` `every` ("1h"); with `url`, only if the page changed. Alerts go to
    this user alone. `once`: stop after the first."""
    turn: Turn = context.run.deps
    if team:
        return await _add_to_checklist(context, f"{prompt} {url}")
    call = call_id(context)
    if confirmation := await already_set(turn, call):
        return confirmation
    job = job_for(turn, call[:8], prompt, timing_for(turn, every=every or "1h"), "watch")
    job = job.model_copy(update={"once": once})
    if url := url.strip():
        if any(fnmatchcase("web_fetch", glob) for glob in turn.tenant.tools.ask):
            raise ToolError("Each fetch needs an owner's approval here (tools.ask). Say so.")
        job = job.model_copy(update={"url": url if "://" in url else f"https://{url}"})
    await ask_if_exposed(context, "question_watch")
    new, change = Watch.of(turn.config, turn.tenant, job), Change()
    remark = await _take_first_copy(turn, new, change) if url else ""
    try:
        confirmation = await set_job(context, job, change, remark)
    except ToolError:
        await asyncio.to_thread(remove_tree, new.pages)
        raise
    return f"{confirmation}\n{_MAY_BE_SO}" if url and not remark else confirmation


async def _take_first_copy(turn: Turn, new: Watch, change: Change) -> str:
    """Return what the person must be told besides. A page that is down may be what they await."""
    try:
        state, remark = State(reading=await check_page(new, Reading())), ""
    except Unreachable as error:
        state = State(failures=1, cause=UNREACHABLE, failure_told=True)
        remark = turn.sentence("watch_unreachable", cause=error.cause)
    logbook = HeartbeatState(session=new.session, state=state)
    await HeartbeatStates(turn.gateway.store).write(change, new, logbook)
    return remark


async def _add_to_checklist(context: ToolContext, text: str) -> str:
    turn: Turn = context.run.deps
    instead = "Offer a watch of the user's own, without `team`."
    if turn.actor.role != "owner":
        raise ToolError(f"Only an owner can add to the team's checklist. {instead}")
    if not ((beat := reader_of(turn.config, turn.tenant)) and beat.checklist):
        raise ToolError(
            "No heartbeat reads a checklist here. The operator can add `[tenants."
            f'{turn.tenant.label}.heartbeat]` with `checklist = "HEARTBEAT.md"`. {instead}'
        )
    await ask_if_exposed(context, "question_watch")
    try:
        await add_item(beat.checklist, Item(text, turn.actor.person))
    except (UnreadableChecklist, OSError) as error:
        raise ToolError(f"Not added: {error} The operator must see to that. {instead}") from None
    return (
        f"Added to the team's checklist, which is gone through every {span(beat.settings.every)}. "
        "/checklist shows it, and removes an item."
    )
