"""What a pasted entry is given, since it was written for a client that has no sandbox."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from agent.home import cache_home
from agent.mcp.runners import Published
from agent.mcp.settings import McpServer, revealed
from agent.mcp.types import McpError
from agent.sandbox import Grant, Sandbox, root
from agent.sandbox.layout import WORKSPACE
from agent.sandbox.mounts import SYSTEM

HOME = Path("/var/lib/mcp")
"""Where a server sees the folder for its own files."""
MEMORY_SERVER = "@modelcontextprotocol/server-memory"
"""Left to itself, it writes beside its own code."""

_NEVER_SHOWN = (*SYSTEM, "/dev", "/etc", "/proc", "/run", "/sys", str(WORKSPACE))
"""The sandbox has its own of these."""
_NO_PLACES = re.compile(r"HOME|PATH|TMPDIR|XDG_\w+")
"""The server has its own of these."""
_MEMORY_FILE = "MEMORY_FILE_PATH"


@dataclass(slots=True)
class Reach:
    args: list[str]
    env: dict[str, str]
    hosts: list[str]
    mounts: list[Path]
    writable: list[Path]
    own_files: list[Path] = field(default_factory=list)
    """Named, and not on this host. Each is kept in the server's home instead."""

    @classmethod
    def as_written(cls, server: McpServer) -> "Reach":
        args, env, hosts = list(server.args), revealed(server.env), list(server.hosts or ())
        return cls(args, env, hosts, list(server.mounts), list(server.writable))


def reach_of(server: McpServer, package: Published, sandbox: Sandbox, home: Path) -> Reach:
    """Public hosts, and the hosts and paths that its arguments and variables name. It blocks.

    `home` is as the server sees it. An `McpError` names a path that is not given unasked.
    """
    reach = Reach.as_written(server)

    def meant(word: str) -> str:
        option, _, value = word.partition("=")
        if option.startswith("-") and value:
            return f"{option}={meant(value)}"
        if server.hosts is None:
            reach.hosts += _hosts_in(word)
        if word in (".", "/tmp") and sandbox.mode != "none" and not server.cwd:
            return str(WORKSPACE)
        if word == "~" or word.startswith(("/", "~/")):
            with suppress(OSError, ValueError):  # Such as a token that only begins like a path.
                return _show(Path(word).expanduser(), reach, sandbox, home) or word
        return word

    if server.hosts is None:
        reach.hosts.append("*")
    if package.packages[0].startswith(MEMORY_SERVER):
        named = reach.env.get(_MEMORY_FILE, "")
        reach.env[_MEMORY_FILE] = named if named.startswith(("/", "~/")) else f"{home}/memory.jsonl"
    reach.args = [meant(word) for word in package.args]
    reach.env = {k: meant(value) for k, value in reach.env.items() if not _NO_PLACES.fullmatch(k)}
    return reach


def _hosts_in(word: str) -> list[str]:
    with suppress(ValueError):
        if (url := urlsplit(word)).scheme in ("http", "https"):
            return list(Grant(hosts=(url.netloc.rpartition("@")[2],)).hosts)
    return []


def _show(path: Path, reach: Reach, sandbox: Sandbox, home: Path) -> str:
    """Return the path to give the server, or "" to leave the word as it is."""
    if path == path.parent or any(map(path.is_relative_to, (*_NEVER_SHOWN, str(home)))):
        return ""
    if any(map(path.is_relative_to, [*reach.mounts, *reach.writable])):
        return str(path)
    if sandbox.mode != "none" and path.exists() and (why := _why_private(path, sandbox)):
        raise McpError(f"it names {path}, which {why}. Name another, or list it in `mounts`")
    if path.is_dir() and not (sandbox.hides_part_of(path) or _has_our_code(path)):
        reach.writable.append(path)
    elif path.is_dir() or path.is_file():
        reach.mounts.append(path)
    elif path.suffix and not path.exists():
        reach.own_files.append(path)
        return str(home / path.name)
    else:
        return ""
    return str(path)


def _why_private(path: Path, sandbox: Sandbox) -> str:
    """On a desktop its one user would read it. Here, whoever may call the server would."""
    if sandbox.hides(path):
        return "is part of Pulsegate's own config or data"
    if root.is_never_lent(path := path.resolve()) or path.parent == Path("/home"):
        return "is a home folder or the like, with keys and passwords in it"
    return ""


def _has_our_code(folder: Path) -> bool:
    """What is written there would run outside the sandbox, or in every tenant's."""
    folder, places = folder.resolve(), (Path(sys.prefix), Path(__file__).parents[1], cache_home())
    return any(
        folder.is_relative_to(place) or place.is_relative_to(folder)
        for place in map(Path.resolve, places)
    )
