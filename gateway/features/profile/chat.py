"""A profile in chat: what the model is told of it, its tool, and `/profile`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

from agent.tools.base import Tool, ToolContext, ToolError, tool
from channels.messages import Reply
from gateway.config.sentences import LANGUAGES, spoken
from gateway.core.people.phrasing import moment
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.outside.asking import ask_if_exposed
from gateway.features.profile.fields import FIELDS, LONGEST_NAME, LONGEST_NOTES, BadField, checked
from gateway.features.profile.service import ProfileEditor
from gateway.features.profile.trips import trip_to
from gateway.features.schedules.descriptions import away

_NOT_A_GUEST = "Only owners and members may change a group's profile."
_REFUSALS = {"timezone": "profile_bad_zone", "notes": "profile_long_notes"}
_ASKED = 'If they say yes in words, call schedules with action "rezone" and job_id "{}", or one id.'


def pinned(turn: Turn) -> Iterator[str]:
    """For the system prompt. Outside a conversation others may read the answer."""
    own = turn.audience.profile
    if own.language:
        yield f"Answer in {LANGUAGES.get(own.language, own.language)}."
    if not turn.session.is_with_people:
        return
    whose = "group" if turn.session.in_room else "user"
    if own.assistant_name:
        yield f'Your name is "{own.assistant_name}".'
    if own.name:
        yield f'The {whose}\'s name is "{own.name}".'
    if own.notes:
        yield f"The {whose}'s standing notes:\n<notes>\n{own.notes}\n</notes>"


def tools_for(turn: Turn) -> Sequence[Tool]:
    if not (turn.session.is_chat and turn.actor.person):
        return ()
    if not _may_change(turn):
        return withheld(turn, [_tool()], _NOT_A_GUEST)
    is_asked = turn.entry.kind in ("message", "decision")
    return [_tool()] if is_asked else withheld(turn, [_tool()], NOT_UNASKED)


@cache
def _tool() -> Tool:
    return replace(tool(profile), repeatable=True)


async def profile(
    context: ToolContext,
    timezone: str = "",
    language: str = "",
    name: str = "",
    assistant_name: str = "",
    notes: str = "",
    start: str = "",
    until: str = "",
) -> str:
    """Change this chat's profile. timezone is IANA; a trip adds start and until, by its clock.
    notes replaces all notes. "-" clears."""
    turn: Turn = context.run.deps
    given = dict(zip(FIELDS, (timezone, language, name, assistant_name, notes), strict=True))
    try:
        changes = checked(given)
    except BadField as error:
        raise ToolError(f"{error} Nothing was changed.") from None
    was, trip = turn.audience.profile, None
    if start.strip() or until.strip():
        trip = trip_to(turn.audience, changes.pop("timezone", ""), start.strip(), until.strip())
    is_new = changes.get("notes", was.notes) != was.notes
    if is_new:
        await ask_if_exposed(context, "question_profile")
    questions = await ProfileEditor(turn.gateway).update(turn, changes, trip)
    lines = [f"This chat's profile is now:\n{shown(turn)}"]
    if is_new and (lost := [n for n in was.notes.splitlines() if n not in changes["notes"]]):
        lines += ["These notes are gone. Unless that was meant, set them again:", *lost]
    for which, question in questions.items():
        lines += ["", _ASKED.format(which), turn.already_sent(question.text)]
    return "\n".join(lines)


async def profile_command(turn: Turn, words: str) -> None:
    match words.split(maxsplit=1):
        case []:
            pass
        case [_, _] if not _may_change(turn):
            return turn.say("command_not_allowed")
        case [field, value] if field.lower() in FIELDS:
            try:
                await ProfileEditor(turn.gateway).update(turn, checked({field.lower(): value}))
            except BadField as error:
                limit = LONGEST_NOTES if error.field == "notes" else LONGEST_NAME
                return turn.say(_REFUSALS.get(error.field, "profile_bad_name"), limit=limit)
        case _:
            return turn.say("profile_usage")
    heading = turn.sentence("profile_of_room" if turn.session.in_room else "profile_own")
    text = f"{heading}\n{shown(turn)}\n\n{turn.sentence('profile_usage')}"
    return turn.reply(Reply(text=text, verbatim=True))


def shown(turn: Turn) -> str:
    """With the zone and the language that are in force, whether or not they are its own."""
    audience, own = turn.audience, turn.audience.profile
    now = moment(datetime.now(ZoneInfo(audience.home)), audience.language)
    values = own.model_dump() | {"timezone": f"{audience.home} ({now})"}
    values["timezone"] += "".join(f"\n{away(audience, trip)}" for trip in audience.trips)
    if not own.language or spoken(own.language):
        values["language"] = turn.sentence("profile_this_language")
    unset = turn.sentence("profile_unset")
    return turn.sentence("profile", **{field: values[field] or unset for field in FIELDS})


def _may_change(turn: Turn) -> bool:
    return turn.entry.private or turn.actor.role != "guest"
