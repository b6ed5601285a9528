"""How a model learns of skills and loads one."""

import json
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace

from agent.hooks import Hook
from agent.models.base import Request
from agent.notes import Note
from agent.run import Run
from agent.sessions.modes import is_from_a_person
from agent.skills.catalog import Skills
from agent.skills.skill import Skill, SkillError
from agent.tools.base import LASTING, Tool, ToolContext, ToolError, ToolResult, tool

NAME = "resolve-skill"
MAX_LISTED_CHARS = 6000
MAX_NAMES_CHARS = 1000
MAX_DESCRIPTION_CHARS = 1024
MAX_FILES = 100
PURPOSE = "Load a skill's instructions before doing a task that it covers."


def resolve_skill_tool(skills: Skills) -> Tool:
    """One tool for all skills. Its description lists them, for as long as that stays short."""

    def resolve(
        context: ToolContext,
        name: str,
        variables: dict[str, str | int | float | bool] = {},  # noqa: B006
    ) -> ToolResult:
        own = (hook.skills.by_name for hook in context.run.hooks if isinstance(hook, OwnSkills))
        known = ChainMap({**skills.by_name}, *map(dict, own))
        if (skill := known.get(name)) is None:
            close = _listing((Skills(known) if known.parents else skills).suggest(name))
            advice = f"Use one of these:\n{close}" if close else "Try other words, or go without."
            raise ToolError(f"No skill is named {name!r}. {advice}")
        try:
            heading = _heading(skill) if name in skills.by_name else f"Skill: {name}"
            return ToolResult(f"{heading}\n\n{skill.body(variables)}", details={LASTING: True})
        except SkillError as error:
            raise ToolError(f"The skill cannot be loaded: {error}. Go on without it.") from None

    listing = _full_listing(skills)
    if listing is None:
        names = ", ".join(skills.by_name)
        known = names if len(names) <= MAX_NAMES_CHARS else f"{len(skills.by_name)} in all"
        listing = f"Skills: {known}. To search them, give a few words as the name."
    description = f"{PURPOSE} variables fill its {{{{placeholders}}}}.\n{listing}"
    return tool(resolve, name=NAME, description=description, side_effects=False)


class SuggestSkills(Hook):
    """Where the tool cannot list every skill, names those that suit the latest request."""

    def __init__(self, skills: Skills) -> None:
        self.skills = skills
        self._are_many = _full_listing(skills) is None

    async def before_model(self, request: Request, run: Run) -> Request:
        if not any(tool.name == NAME for tool in request.tools) or not (
            named := self._named(request)
        ):
            return request
        parts = {source_of(skill.name): _listing([skill]) for skill in named}
        note = Note(parts, f"Skills that may help, to load with {NAME}:")
        return replace(request, notes=(*request.notes, note))

    def _named(self, request: Request) -> list[Skill]:
        if not self._are_many:
            return []
        asked = filter(is_from_a_person, reversed(request.messages))
        return self.skills.suggest(next((message.content for message in asked), ""))


class OwnSkills(SuggestSkills):
    """Skills without files that one run has besides the tool's.

    They are named in notes, so a new one leaves the start of the prompt as it was.
    """

    def _named(self, request: Request) -> list[Skill]:
        return super()._named(request) if self._are_many else [*self.skills.by_name.values()]


def source_of(name: str) -> str:
    """What a stored note calls the skill."""
    return f"skill {name}"


def _full_listing(skills: Skills) -> str | None:
    listing = _listing(skills.by_name.values())
    return listing if len(listing) <= MAX_LISTED_CHARS else None


def _listing(skills: Iterable[Skill]) -> str:
    lines = (f"- {s.name}: {s.description} {s.when_to_use}".rstrip() for s in skills)
    return "\n".join(line[:MAX_DESCRIPTION_CHARS] for line in lines)


def _heading(skill: Skill) -> str:
    files = skill.files()
    more = f" and {len(files) - MAX_FILES} more" if len(files) > MAX_FILES else ""
    facts = {
        "Skill": skill.name,
        "Description": skill.description,
        "License": skill.license,
        "Metadata": json.dumps(skill.metadata, ensure_ascii=False) if skill.metadata else "",
        "Folder (read-only)": skill.mounted_at,
        "Files in it": ", ".join(files[:MAX_FILES]) + more,
        "Its scripts": "run them from the workspace, by way of that folder" if files else "",
        "Not on this host, so find another way or say so": ", ".join(skill.lacking),
    }
    return "\n".join(f"{label}: {value}" for label, value in facts.items() if value)
