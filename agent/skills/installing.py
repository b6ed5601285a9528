"""Puts a skill from a git commit into a folder of skills, and remembers where it came from."""

import hashlib
import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import BaseModel, ValidationError

from agent.packages import without_credentials
from agent.skills.catalog import discover_skills
from agent.skills.fetching import fetch
from agent.skills.skill import Skill, SkillError, load_skill

RECORD = ".origin.json"
"""In the skill's own folder, so that one rename installs both."""

_SCRATCH = ".unfinished-"


class Origin(BaseModel):
    format: Literal[1] = 1
    source: str
    commit: str
    folder: str
    digest: str


def install_skill(
    root: Path, source: str, commit: str, folder: str = "", *, replace: bool = False
) -> Skill:
    """`folder` is the skill's within the repository. After a `SkillError`, nothing has changed."""
    commit, folder = commit.strip().lower(), posixpath.normpath(f"/{folder}").strip("/")
    source = str(Path(source).absolute()) if os.path.lexists(source) else source
    files = fetch(source, commit, folder)
    _make_readable(root)
    with TemporaryDirectory(prefix=_SCRATCH, dir=root) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        for path, file in files.items():
            _write(new / path, file.data, file.executable)
        place = _place(root, load_skill(new).name, replace)
        origin = Origin(
            source=without_credentials(source), commit=commit, folder=folder, digest=_digest(new)
        )
        _write(new / RECORD, origin.model_dump_json(indent=2).encode(), executable=False)
        try:
            with suppress(FileNotFoundError):
                place.rename(old)
            new.rename(place)
        finally:
            if os.path.lexists(old) and not os.path.lexists(place):
                old.rename(place)
    return load_skill(place)


def remove_skill(skill: Skill) -> None:
    """In one step. Of a skill that is a link to a folder, only the link goes."""
    with TemporaryDirectory(prefix=_SCRATCH, dir=skill.folder.parent) as scratch:
        skill.folder.rename(Path(scratch, "old"))


def origin_of(skill: Skill) -> Origin | None:
    """None for a folder that was copied by hand."""
    try:
        return Origin.model_validate_json((skill.folder / RECORD).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise SkillError(f"{skill.folder / RECORD} is damaged, or of a newer format") from None


def state_of(skill: Skill) -> Literal["pinned", "changed", "copied by hand"]:
    """Only a pinned skill can be fetched again as it is."""
    if (origin := origin_of(skill)) is None:
        return "copied by hand"
    return "pinned" if _digest(skill.folder) == origin.digest else "changed"


def _place(root: Path, name: str, replace: bool) -> Path:
    if installed := discover_skills(directory=root).by_name.get(name):
        if not replace:
            raise SkillError(f"{installed.folder} already has a skill named {name!r}")
        if (state := state_of(installed)) != "pinned":
            raise SkillError(
                f"{installed.folder} was {state}, so it may be the only copy. Move it away first"
            )
        return installed.folder
    place = root / (re.sub(r"\W+", "-", name).strip("-_") or "skill")
    if os.path.lexists(place):
        raise SkillError(f"{place} is in the way, and is not that skill. Move it aside")
    return place


def _write(path: Path, data: bytes, executable: bool) -> None:
    _make_readable(path.parent)
    path.write_bytes(data)
    path.chmod(0o755 if executable else 0o644)


def _make_readable(folder: Path) -> None:
    """Whatever the umask: under root, commands run as another user."""
    if not folder.is_dir():
        _make_readable(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path == folder / RECORD or not (path.is_symlink() or path.is_file()):
            continue
        data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
        digest.update(os.fsencode(path.relative_to(folder)) + b"\0" + hashlib.sha256(data).digest())
    return digest.hexdigest()
