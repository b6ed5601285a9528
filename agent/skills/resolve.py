"""How a model learns of skills and loads one."""

import json
from collections.abc import Iterable
from dataclasses import replace

from agent.hooks import Hook
from agent.models.base import Request
from agent.notes import Note
from agent.run import Run
from agent.sessions.modes import is_from_a_person
from agent.skills.catalog import Skills
from agent.skills.skill import Skill, SkillError
from agent.tools.base import Tool, ToolError, tool

NAME = "resolve-skill"
MAX_LISTED_CHARS = 6000
MAX_NAMES_CHARS = 1000
MAX_DESCRIPTION_CHARS = 1024
MAX_FILES = 100
PURPOSE = "Load a skill's instructions before doing a task that it covers."


def resolve_skill_tool(skills: Skills) -> Tool:
    """One tool for all skills. Its description lists them, for as long as that stays short."""

    def resolve(name: str, variables: dict[str, str | int | float | bool] = {}) -> str:  # noqa: B006
        if (skill := skills.by_name.get(name)) is None:
            close = _listing(skills.suggest(name))
            advice = f"Use one of these:\n{close}" if close else "Try other words, or go without."
            raise ToolError(f"No skill is named {name!r}. {advice}")
        try:
            return f"{_heading(skill)}\n\n{skill.body(variables)}"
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
        self._skills = skills
        self._needed = _full_listing(skills) is None

    async def before_model(self, request: Request, run: Run) -> Request:
        if not self._needed or not any(offered.name == NAME for offered in request.tools):
            return request
        asked = filter(is_from_a_person, reversed(request.messages))
        suggested = self._skills.suggest(next((message.content for message in asked), ""))
        if not suggested:
            return request
        parts = {f"skill {skill.name}": _listing([skill]) for skill in suggested}
        note = Note(parts, f"Skills that may help, to load with {NAME}:")
        return replace(request, notes=(*request.notes, note))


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
        "Its scripts": "run them by their full paths, from /workspace" if files else "",
        "Not on this host, so find another way or say so": ", ".join(skill.lacking),
    }
    return "\n".join(f"{label}: {value}" for label, value in facts.items() if value)
