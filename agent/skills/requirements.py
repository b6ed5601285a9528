"""What a skill needs of the host, in the keys that OpenClaw, nanobot and Hermes skills use."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from agent.tools.bash import Shell
from agent.workbench.office import INSTALLED_BY

KEYS = ("os", "platforms", "requires")
"""They may stand in the frontmatter, in `metadata`, or there under an agent's name."""

_SYSTEMS = {"macos": "darwin", "mac": "darwin", "osx": "darwin", "windows": "win32"}
_SIGNS = {
    "python": ("```python", "python scripts/"),
    "node": ("npm install",),
    "soffice": ("soffice", "LibreOffice"),
}
"""How instructions show that they use a program, if not by its name."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Requirements:
    systems: tuple[str, ...] = ()
    programs: tuple[tuple[str, ...], ...] = ()
    """One of each is enough."""
    variables: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """Another agent's, which none of ours stands for."""
    mentioned: tuple[str, ...] = ()
    """Office programs in its instructions. Most skills declare none, and work in part without."""

    @classmethod
    def read(cls, frontmatter: Mapping[str, Any], metadata: Mapping[str, Any], body: str) -> Self:
        places = [p for p in (frontmatter, metadata, *metadata.values()) if isinstance(p, dict)]
        needs = [place.get("requires") for place in places]
        if any(str(place.get("always")).lower() == "true" for place in places):
            needs = []
        tables = [each if isinstance(each, dict) else {"bins": each} for each in needs]
        systems = (name.lower() for name in _names(places, "os") + _names(places, "platforms"))
        either = filter(None, (_names([table], "anyBins") for table in tables))
        return cls(
            systems=tuple(_SYSTEMS.get(name, name) for name in systems),
            programs=(*((name,) for name in _names(tables, "bins")), *either),
            variables=_names(tables, "env"),
            settings=_names(tables, "config"),
            mentioned=tuple(
                name
                for name in INSTALLED_BY
                if any(sign in body for sign in _SIGNS.get(name, (name,)))
            ),
        )

    def unmet(self, shell: Shell) -> Iterator[str]:
        if self.systems and sys.platform not in self.systems:
            yield f"it is for {' or '.join(self.systems)}"
            return
        for names in self.programs:
            if not any(map(shell.finds, names)):
                yield f"commands find no {' or '.join(map(with_remedy, names))}"
        for name in self.variables:
            if not any(name in grant.env for grant in shell.grants.values()):
                yield f"no grant's env sets {name}"
        yield from (f"it needs another agent's setting {name}" for name in self.settings)


def with_remedy(program: str) -> str:
    return f"{program} ({INSTALLED_BY[program]})" if program in INSTALLED_BY else program


def _names(tables: list[dict[str, Any]], key: str) -> tuple[str, ...]:
    """From a list, or from text with commas. Prose names nothing that can be checked."""
    values = (table.get(key) for table in tables)
    texts = (text for value in values for text in (value if isinstance(value, list) else [value]))
    names = (name.strip() for text in texts if isinstance(text, str) for name in text.split(","))
    return tuple(dict.fromkeys(name for name in names if name and " " not in name))
