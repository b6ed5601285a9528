"""One skill, as its SKILL.md describes it."""

import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from agent.sandbox.layout import WORKSPACE
from agent.skills.requirements import KEYS, Requirements

FILE = "SKILL.md"
MOUNT = "skills"
MAX_FILE_BYTES = 256 * 1024
MAX_NAME_CHARS = 64
_FENCE = re.compile(r"^---+[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_VARIABLE = re.compile(r"\{\{ *([\w.-]+) *\}\}")


class SkillError(Exception):
    """A skill, or the folder of skills, cannot be used."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Skill:
    name: str
    description: str
    when_to_use: str
    license: str
    metadata: Mapping[str, Any]
    folder: Path
    requirements: Requirements = field(default_factory=Requirements)
    lacking: tuple[str, ...] = ()
    """Programs that its instructions mention, and that commands do not find."""
    workspace: PurePosixPath = WORKSPACE
    """What commands call theirs."""

    @property
    def mounted_at(self) -> PurePosixPath:
        """Where tools see its folder."""
        return self.workspace / MOUNT / self.folder.name

    def body(self, variables: Mapping[str, object] | None = None) -> str:
        """Read the instructions. A `{{variable}}` that is not given stays as it is."""
        body = _split(self.folder)[1].replace("{baseDir}", str(self.mounted_at))
        return _VARIABLE.sub(lambda found: str((variables or {}).get(found[1], found[0])), body)

    def files(self) -> list[str]:
        """The bundled files, one subfolder deep, relative to the skill's folder."""
        found = (path for pattern in ("*", "*/*") for path in self.folder.glob(pattern))
        names = (path.relative_to(self.folder).as_posix() for path in found if path.is_file())
        return sorted(name for name in names if name != FILE and "/." not in f"/{name}")


def load_skill(folder: Path) -> Skill:
    frontmatter, body = _split(folder)
    # Each entry is read alone: other tools' keys are often not valid YAML, and we need none.
    _, *pieces = _KEY.split(textwrap.dedent(frontmatter))
    keys = [key.lower().replace("-", "_") for key in pieces[::2]]
    entries = dict(zip(keys, pieces[1::2], strict=True))
    for key in ("name", "description"):
        if not _text(entries.get(key, "")):
            raise SkillError(f"the frontmatter has no {key}")
        if keys.count(key) > 1:
            raise SkillError(f"the frontmatter gives {key} twice")
    name = _text(entries["name"]).partition(" #")[0]
    if len(name) > MAX_NAME_CHARS:
        raise SkillError(f"the name is over {MAX_NAME_CHARS} characters")
    metadata = _table(entries["metadata"]) if "metadata" in entries else {}
    declared = {key: _yaml(entries[key]) for key in KEYS if key in entries}
    return Skill(
        name=name,
        description=_text(entries["description"]),
        when_to_use=_text(entries.get("when_to_use", "")),
        license=_text(entries.get("license", "")),
        metadata=metadata,
        folder=folder,
        requirements=Requirements.read(declared, metadata, body),
    )


def _split(folder: Path) -> tuple[str, str]:
    from agent.documents.content import DocumentError
    from agent.documents.text import decode

    path = folder / FILE
    try:
        if not path.is_file():
            raise SkillError(f"there is no file named {FILE}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SkillError(f"{FILE} is over {MAX_FILE_BYTES >> 10} KiB; move some to other files")
        text = decode(path.read_bytes())
    except DocumentError as error:
        raise SkillError(f"{FILE} cannot be read: {error}") from None
    except OSError as error:
        raise SkillError(f"{FILE} cannot be read: {error.strerror}") from None
    parts = _FENCE.split(text.lstrip(), maxsplit=2)
    if len(parts) < 3 or parts[0]:
        raise SkillError(f"{FILE} must open with frontmatter between two lines of ---")
    return parts[1], parts[2].strip()


def _text(value: str) -> str:
    """A value on one line. Unquoted text is taken as typed, with its colons and # signs."""
    if value.lstrip().startswith(("'", '"', "|", ">")) and isinstance(parsed := _yaml(value), str):
        # YAML leaves an emoji that was escaped as in JSON in two halves.
        value = parsed.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    else:
        value = " ".join(line for line in value.splitlines() if not line.startswith("#"))
    return " ".join(value.split())


def _table(value: str) -> dict[str, Any]:
    if isinstance(parsed := _yaml(value), str):  # JSON in quotes.
        parsed = _yaml(parsed)
    return parsed if isinstance(parsed, dict) else {}


def _yaml(value: str) -> object:
    import yaml

    with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
        # This loader builds only strings, lists and mappings, so "1.10" and "no" stay as typed.
        return yaml.load(f"key: {value}", yaml.BaseLoader)["key"]
    return None
