"""Everything that Pulsegate itself says in a chat. A tenant can replace any of it."""

import tomllib
from functools import cache
from pathlib import Path
from string import Template

from gateway.config.values import suggestion

_FILE = "sentences.toml"


@cache
def built_in() -> dict[str, str]:
    """The core's, then those of each feature's folder that has any."""
    root = Path(__file__).parents[1]
    sentences: dict[str, str] = {}
    for file in [root / "core" / _FILE, *sorted(root.glob(f"features/*/{_FILE}"))]:
        own = tomllib.loads(file.read_text("utf-8"))
        if twice := own.keys() & sentences.keys():
            raise RuntimeError(f"{file} repeats the sentence {min(twice)!r}.")
        sentences |= own
    return sentences


def check_replacements(replacements: dict[str, str]) -> dict[str, str]:
    for name, text in replacements.items():
        if name not in built_in():
            raise ValueError(f'there is no sentence "{name}". {suggestion(name, built_in())}')
        if not text:
            raise ValueError(f'"{name}" is empty, and nothing may end in silence')
        known = dict.fromkeys([*Template(built_in()[name]).get_identifiers(), "prefix"])
        if unknown := [word for word in Template(text).get_identifiers() if word not in known]:
            offered = ", ".join(f"${word}" for word in known)
            raise ValueError(f'"{name}" uses ${unknown[0]}, but is given only {offered}')
    return replacements
