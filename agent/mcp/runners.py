"""Reads a command line that would download its server, as `npx` and `uvx` do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Literal

Registry = Literal["npm", "pypi"]

_RUNNERS: dict[tuple[str, ...], Registry] = {
    ("npx",): "npm",
    ("bunx",): "npm",
    ("npm", "exec"): "npm",
    ("pnpm", "dlx"): "npm",
    ("uvx",): "pypi",
    ("uv", "tool", "run"): "pypi",
    ("pipx", "run"): "pypi",
}
_OPTIONS: dict[Registry, dict[str, str]] = {
    "npm": {"-p": "from", "--package": "from", "--registry": "kept"}
    | dict.fromkeys(("--cache", "--loglevel", "--prefix"), "dropped"),
    "pypi": {"--from": "from", "--spec": "from", "--with": "with", "-w": "with"}
    | {"--python": "python", "-p": "python"}
    | dict.fromkeys(("--index", "--default-index", "--index-url", "-i"), "kept")
    | dict.fromkeys(("--extra-index-url", "--index-strategy", "--find-links", "-f"), "kept")
    | dict.fromkeys(("--prerelease", "--exclude-newer", "--resolution"), "kept")
    | dict.fromkeys(("--cache-dir", "--link-mode", "--refresh-package"), "dropped"),
}
"""Those that take a value, and what becomes of it."""
_SWITCH = re.compile(
    r"-[nqsvyU]+|--(|yes|quiet|silent|verbose|isolated|offline|refresh|reinstall|upgrade|bun"
    r"|native-tls|ignore-existing|(no|prefer)-[a-z-]+)"
)
"""They change only how a runner asks, talks or caches."""
_PROJECT = re.compile(r"[A-Za-z0-9._-]+")


@dataclass(frozen=True, kw_only=True, slots=True)
class Published:
    """A server that a registry publishes."""

    registry: Registry
    packages: tuple[str, ...]
    """As an installer takes them. The first is the server's own."""
    program: str = ""
    """Empty where an npm package's manifest says which."""
    options: tuple[str, ...] = ()
    """For the installer."""
    python: str = ""
    args: tuple[str, ...] = ()
    """For the server."""


def published(command: str, args: Sequence[str]) -> Published | None:
    """None if the command is no runner. A `ValueError` names what cannot be read."""
    name = PureWindowsPath(command).stem.lower()
    if name == "cmd" and len(args) > 1 and args[0].lower() == "/c":  # As pasted from Windows.
        return published(args[1], args[2:])
    for (runner, *words), registry in _RUNNERS.items():
        if name == runner and list(args[: len(words)]) == words:
            return _read(registry, runner, list(args[len(words) :]))
    return None


def project_of(requirement: str) -> str:
    """A Python requirement's name, without extras or a version."""
    return found[0] if (found := _PROJECT.match(requirement)) else requirement


def _read(registry: Registry, runner: str, words: list[str]) -> Published:
    given: dict[str, list[str]] = {use: [] for use in ("from", "with", "python", "kept", "dropped")}
    while words and words[0].startswith("-"):
        option, is_joined, value = words.pop(0).partition("=")
        if use := _OPTIONS[registry].get(option):
            value = value if is_joined or not words else words.pop(0)
            given[use] += [option, value] if use == "kept" else [value]
        elif not _SWITCH.fullmatch(option):
            raise ValueError(
                f"{runner}'s option {option} is not understood. Leave it out, or install the "
                "server yourself and name its program"
            )
    if not words:
        raise ValueError(f"{runner} is given no package to run")
    target, *args = words
    own, program = given["from"] or [target], target if given["from"] else ""
    if registry == "pypi":
        more = (
            each for listed in given["with"] for each in re.split(r",\s*(?=\w)(?![^[]*])", listed)
        )
        own, program = [*map(_requirement, own), *more], project_of(target)
    return Published(
        registry=registry,
        packages=tuple(own),
        program=program,
        options=tuple(given["kept"]),
        python="".join(given["python"][-1:]),
        args=tuple(args[1:] if registry == "npm" and args[:1] == ["--"] else args),
    )


def _requirement(target: str) -> str:
    """uvx writes a version as npx does."""
    return re.sub(r"^([\w.\[\],-]+)@(?=\d)", r"\1==", target.removesuffix("@latest"))
