"""How the model saves a skill, and what it is told if it writes one as a file."""

import asyncio
import re
from dataclasses import replace
from functools import cache

from agent.hooks import Hook
from agent.messages import Message, ToolCall
from agent.run import Run
from agent.skills import Skills, resolve_skill_tool
from agent.tools.base import Tool, ToolContext, ToolError, tool
from gateway.core.turns.turn import Turn
from gateway.features.outside.asking import ask_if_exposed
from gateway.features.skills.folders import MOST_OWN, FolderFull, SkillFolder, Taught, skill_name
from gateway.features.tools.toolset import skills_of

LONGEST = {"description": 300, "instructions": 20_000}
ONLY_A_FILE = (
    "A SKILL.md in the workspace is only a file, and no skill comes of it. "
    "To learn it, call skill_save with its name, description and instructions."
)

_WRITES_ONE = {
    "write": re.compile(r'"path"\s*:\s*"([^"]*/)?SKILL\.md"', re.IGNORECASE),
    "bash": re.compile(r"(?:>|\b(?:tee|cp|mv)\b|\bopen\()[^|;&<>]{0,300}SKILL\.md", re.IGNORECASE),
}


@cache
def save_tool() -> Tool:
    return replace(tool(skill_save), repeatable=True)


@cache
def resolve_tool() -> Tool:
    """For a tenant with no skills of its own. Every request pays for it, so it is bare."""
    name = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    return replace(resolve_skill_tool(Skills()), description="Load a skill.", parameters=name)


async def skill_save(context: ToolContext, name: str, description: str, instructions: str) -> str:
    """Keep a how-to that the user teaches."""
    run = context.run
    turn: Turn = run.deps
    person, room = turn.actor.person, turn.session.room or ""
    taught = Taught(skill_name(name), description.strip(), instructions.strip(), person, room)
    if not (taught.name and taught.description and taught.instructions):
        raise ToolError("Give a name, a description of when to use it, and the steps to follow.")
    for field, longest in LONGEST.items():
        if len(getattr(taught, field)) > longest:
            raise ToolError(f"Nothing was saved: {field} may have {longest:,} characters at most.")
    if taught.name in (await asyncio.to_thread(skills_of, turn.config, turn.tenant)).by_name:
        raise ToolError(f"The operator has a skill named {taught.name!r}. Pick another name.")
    await ask_if_exposed(context, "question_skill")
    folder = SkillFolder.of_person(turn.config, turn.tenant.name, person)
    try:
        replaced = await asyncio.to_thread(folder.save, taught)
    except FolderFull:
        raise ToolError(
            f"This user has {MOST_OWN} skills, the most allowed. They can delete one with /skills."
        ) from None
    share = "promote" if turn.actor.role == "owner" else "offer"
    return (
        f"{'Replaced' if replaced else 'Saved'} the skill {taught.name}, for this user alone, from "
        f"their next message on. To share it with the team, they send: "
        f"{turn.capabilities.command_prefix}skills {share} {taught.name}"
    )


class FilesAreNoSkills(Hook):
    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        if (writes := _WRITES_ONE.get(call.name)) and writes.search(call.arguments):
            return result.model_copy(update={"content": f"{result.content}\n\n{ONLY_A_FILE}"})
        return result
