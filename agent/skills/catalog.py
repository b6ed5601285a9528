"""Finds skills, and picks those that suit a request."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from agent.sandbox.layout import WORKSPACE, ReadOnly
from agent.search.words import query_terms, terms
from agent.skills.requirements import with_remedy
from agent.skills.skill import MOUNT, Skill, SkillError, load_skill
from agent.tools.bash import Shell

USUAL_FOLDERS = ("skills", "SKILLS", ".agent/skills", "agent/skills", "docs/skills")
MAX_SUGGESTED = 5
SCORE_FLOOR = 0.10
NAME_WEIGHT, WHEN_WEIGHT, DESCRIPTION_WEIGHT = 3, 2, 1
MAX_REQUEST_CHARS = 4000


@dataclass(frozen=True)
class Skills:
    by_name: Mapping[str, Skill] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    """What was skipped, and why."""
    read_only: ReadOnly = field(default_factory=dict)
    """The folders to give the file tools and the sandbox, so that bundled files can be read."""

    def suited_to(self, shell: Shell) -> "Skills":
        """Without those whose `os` or `requires` is not met. `problems` says what is missing."""
        kept, problems = {}, list(self.problems)
        workspace = PurePosixPath() if shell.sandbox.mode == "none" else WORKSPACE
        for name, skill in self.by_name.items():
            if unmet := "; ".join(skill.requirements.unmet(shell)):
                problems.append(f"The skill {name} is not offered: {unmet}.")
                continue
            lacking = tuple(each for each in skill.requirements.mentioned if not shell.finds(each))
            kept[name] = replace(skill, lacking=lacking, workspace=workspace)
            if remedies := ", ".join(map(with_remedy, lacking)):
                problems.append(f"The skill {name} uses what commands do not find: {remedies}.")
        return replace(self, by_name=kept, problems=tuple(problems))

    def suggest(self, request: str) -> list[Skill]:
        """The skills that share the most with `request`, where a rare word counts for more."""
        scores: dict[str, float] = defaultdict(float)
        words = set(query_terms(request[:MAX_REQUEST_CHARS]))
        # Only two of the words that no skill uses count, or a long request would match nothing.
        unknown = min(len(words - self._weights.keys()), 2)
        best = unknown * math.log(1 + len(self.by_name)) * NAME_WEIGHT
        for word in words & self._weights.keys():
            rarity = math.log(1 + len(self.by_name) / len(self._weights[word]))
            best += rarity * NAME_WEIGHT
            for name, weight in self._weights[word].items():
                scores[name] += rarity * weight
        ranked = sorted(scores, key=lambda name: (-scores[name], name))[:MAX_SUGGESTED]
        return [self.by_name[name] for name in ranked if scores[name] / best >= SCORE_FLOOR]

    @cached_property
    def _weights(self) -> dict[str, dict[str, int]]:
        """For each word, the skills that use it and the weight of the best field that it is in."""
        weights: dict[str, dict[str, int]] = defaultdict(dict)
        for skill in self.by_name.values():
            for text, weight in (
                (skill.description, DESCRIPTION_WEIGHT),
                (skill.when_to_use, WHEN_WEIGHT),
                (skill.name, NAME_WEIGHT),
            ):
                for word in terms(text):
                    weights[word][skill.name] = weight
        return weights


def skills_root(base: Path, directory: Path | str | None = None) -> Path | None:
    """`directory`, or else the first of the usual folders that exists under `base`."""
    if directory is not None:
        return (base / Path(directory).expanduser()).resolve()  # `base` may not exist yet.
    return next((base / name for name in USUAL_FOLDERS if (base / name).is_dir()), None)


def discover_skills(
    base: Path = Path(), *, directory: Path | str | None = None, allow: Collection[str] = ()
) -> Skills:
    """Read the skills in `directory`, or else in the first of the usual folders under `base`."""
    root = skills_root(base, directory)
    try:
        entries = sorted(root.absolute().iterdir()) if root else []
    except OSError as error:
        raise SkillError(f"The skills folder {root} cannot be read: {error.strerror}") from None

    found: dict[str, Skill] = {}
    problems = []
    for folder in (e for e in entries if not e.is_file() and not e.name.startswith((".", "__"))):
        try:
            skill = load_skill(folder)
            if (first := found.setdefault(skill.name, skill)) is not skill:
                raise SkillError(f"{first.folder} already has the name {skill.name!r}")
        except SkillError as error:
            problems.append(f"Skipped {folder}: {error}.")
    problems += [
        f"No skill is named {name!r}, which is allowed." for name in allow if name not in found
    ]
    kept = {name: skill for name, skill in found.items() if not allow or name in allow}
    return Skills(kept, tuple(problems), _read_only(entries, {s.folder for s in kept.values()}))


def _read_only(entries: list[Path], folders: set[Path]) -> ReadOnly:
    """Each mount slows every command, so use one for all where that shows nothing more."""
    if folders and all(entry in folders and not entry.is_symlink() for entry in entries):
        return {MOUNT: entries[0].parent}
    return {f"{MOUNT}/{folder.name}": folder for folder in sorted(folders)}
