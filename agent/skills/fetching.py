"""Reads a folder of a git repository at one commit.

Nothing is checked out, so no hook, filter or submodule of the repository's can run.
"""

import io
import os
import posixpath
import re
import subprocess
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

from agent.packages import without_credentials
from agent.skills.skill import FILE, SkillError

MAX_FILES = 2000
MAX_BYTES = 50 * 1024 * 1024
GIT_SECONDS = 300

_EXECUTABLE, _LINK, _SUBMODULE = "100755", "120000", "160000"
_FOLDERS_NAMED = 10


class File(NamedTuple):
    data: bytes
    executable: bool


class _Entry(NamedTuple):
    mode: str
    kind: str
    id: str
    size: str


def fetch(source: str, commit: str, folder: str) -> dict[str, File]:
    """The folder's files by their paths in it. A link becomes a copy of the file it leads to."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise SkillError(
            f"{commit!r} is not a full commit id. A branch, a tag or a short id can come to mean "
            f"other files than those you read. `git ls-remote {without_credentials(source)}` "
            "lists full ids"
        )
    with TemporaryDirectory() as repository:
        git = partial(_git, repository)
        hashing = "sha1" if len(commit) == 40 else "sha256"
        git("init", "--bare", "--template=", f"--object-format={hashing}")
        git("fetch", "--quiet", "--depth=1", "--no-tags", "--", source, commit)
        entries = _within(git("ls-tree", "-r", "-l", "-z", f"{commit}^{{commit}}"), folder)
        _check(entries)
        links = {path: entry for path, entry in entries.items() if entry.mode == _LINK}
        for path, link in _read(git, links).items():
            target = posixpath.join(posixpath.dirname(path), os.fsdecode(link.data))
            if (target := posixpath.normpath(target)) not in entries or target in links:
                raise SkillError(f"{path!r} is a link, and not to a file in the skill's folder")
            entries[path] = entries[target]
        _check(entries)
        return _read(git, entries)


def _within(listing: bytes, folder: str) -> dict[str, _Entry]:
    rows = (os.fsdecode(row).partition("\t") for row in listing.split(b"\0")[:-1])
    entries = {path: _Entry(*facts.split()) for facts, _, path in rows}
    start = f"{folder}/" if folder else ""
    if start + FILE not in entries:
        others = [posixpath.dirname(p) or "." for p in entries if posixpath.basename(p) == FILE]
        hint = f". Name the skill's folder, such as: {', '.join(others[:_FOLDERS_NAMED])}"
        raise SkillError(f"that commit has no {start}{FILE}{hint if others else ''}")
    return {path[len(start) :]: entry for path, entry in entries.items() if path.startswith(start)}


def _check(entries: dict[str, _Entry]) -> None:
    for path, entry in entries.items():
        if entry.mode == _SUBMODULE:
            raise SkillError(f"{path!r} is a submodule, and those are never fetched")
        if not {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/")):
            raise SkillError(f"{path!r} is not a plain path in the skill's folder")
    if len(entries) > MAX_FILES or sum(int(each.size) for each in entries.values()) > MAX_BYTES:
        raise SkillError(f"a skill may have {MAX_FILES} files and {MAX_BYTES >> 20} MiB at most")


def _read(git: Callable[..., bytes], entries: dict[str, _Entry]) -> dict[str, File]:
    ids = "".join(f"{entry.id}\n" for entry in entries.values())
    output, files = io.BytesIO(git("cat-file", "--batch", stdin=ids.encode())), {}
    for path, entry in entries.items():
        output.readline()
        files[path] = File(output.read(int(entry.size) + 1)[:-1], entry.mode == _EXECUTABLE)
    return files


def _git(repository: str, *words: str, stdin: bytes = b"") -> bytes:
    line = ["git", f"--git-dir={repository}", "-c", f"core.hooksPath={os.devnull}", *words]
    environment = os.environ | {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    try:
        done = subprocess.run(
            line, input=stdin, capture_output=True, env=environment, timeout=GIT_SECONDS
        )
    except FileNotFoundError:
        raise SkillError("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise SkillError(f"git {words[0]} took more than {GIT_SECONDS} seconds") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split()).rstrip(".")
        hint = ". The repository has no such commit" if "not our ref" in said else ""
        raise SkillError(f"git {words[0]} failed: {without_credentials(said)}{hint}")
    return done.stdout
