"""Offers `speak` and `draw` where the tenant names a model for each."""

import asyncio
import mimetypes
from collections.abc import Iterable
from functools import cache

from agent.messages import new_id
from agent.models.base import ModelError
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, tool
from agent.tools.workspace import Workspace, WorkspaceError
from gateway.core.feature import Ability, Feature
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import withheld
from gateway.features.files.outbound import NO_FILES, carries_files, send_now

LONGEST_SPEECH = 4096
"""Characters, which is all that OpenAI's API takes."""
LONGEST_PROMPT = 4000

_NO_VOICE = "This answer cannot carry a voice note. Answer in writing."
_SUFFIXES = {"audio/ogg": "ogg", "audio/mpeg": "mp3"}


class MediaMaking(Feature):
    tools = ("speak", "draw")

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        advice = "Answer a [Voice note] with speak, then end with one short line."
        yield Ability(name="speaking", tool="speak", advice=advice, setting="speaker")
        yield Ability(name="drawing", tool="draw", setting="illustrator")

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.actor.role == "guest":
            return
        if turn.tenant.speaker:
            can, tools = carries_files(turn) and turn.capabilities.voice_mime, [_speak()]
            run.tools = [*run.tools, *(tools if can else withheld(turn, tools, _NO_VOICE))]
        if turn.tenant.illustrator:
            run.tools = [*run.tools, _draw()]


async def speak(context: ToolContext, text: str) -> str:
    """Send this chat a voice note. Give plain words to say, with no markup."""
    from agent.models.speakers import Speaker

    turn: Turn = context.run.deps
    assert turn.tenant.speaker
    text = _within(text, LONGEST_SPEECH)
    models, mime = turn.gateway.models, turn.capabilities.voice_mime
    speaker = models.endpoint(turn, turn.tenant.speaker, Speaker)
    try:
        async with models.billed(turn, speaker.name, "speech", await speaker.quote(text)) as bill:
            sound, bill.usage = await speaker.speak(text, mime)
    except ModelError as error:
        raise await models.tool_failure(turn, "speaker", error, "Answer in writing.") from None
    await send_now(turn, f"voice.{_SUFFIXES[mime]}", mime, sound, is_voice=True)
    return "The voice note is on its way."


async def draw(context: ToolContext, prompt: str) -> str:
    """Make a picture from a description, and send it to this chat. Not for charts."""
    from agent.models.illustrators import Illustrator

    turn: Turn = context.run.deps
    assert turn.tenant.illustrator
    prompt, models = _within(prompt, LONGEST_PROMPT), turn.gateway.models
    illustrator = models.endpoint(turn, turn.tenant.illustrator, Illustrator)
    try:
        estimate = await illustrator.quote(prompt)
        async with models.billed(turn, illustrator.name, "drawing", estimate) as bill:
            picture, bill.usage = await illustrator.draw(prompt)
    except ModelError as error:
        instead = "Say that you could not draw it."
        raise await models.tool_failure(turn, "illustrator", error, instead) from None
    name = f"picture-{new_id()[:6]}{mimetypes.guess_extension(picture.mime) or '.webp'}"
    assert picture.data
    sent = NO_FILES
    if carries_files(turn):
        await send_now(turn, name, picture.mime, picture.data)
        sent = "The picture is on its way."
    try:
        await asyncio.to_thread(Workspace(turn.workspace).write, name, picture.data)
    except WorkspaceError as error:
        return f"{sent} It is not in your workspace. {error}"
    return f"{sent} It is in your workspace as {name}."


def _within(text: str, most: int) -> str:
    if not 0 < len(text := text.strip()) <= most:
        raise ToolError(f"Give 1 to {most:,} characters. Shorten it, or send it in parts.")
    return text


@cache
def _speak() -> Tool:
    return tool(speak)


@cache
def _draw() -> Tool:
    return tool(draw)
