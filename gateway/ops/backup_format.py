"""The layout of a backup, which is a zip file.

manifest.json   the format's version, and when and where it was taken
tenant.json     in one tenant's export: whose it is
redis.jsonl     one key a line, or a piece of a large one
data/…          the data folder, with `%` and bytes that are not UTF-8 percent-encoded
deep/<number>   what is nested too deeply to name that way
bundles/<n>.zip in a large backup, a run of small members of those two kinds, in its place

Members come depth first. A comment on one is an `Extra`.
"""

import re
import stat
import struct
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from pydantic import BaseModel, Field

from gateway.config.console import KEY_FILE

FORMAT = 2
MANIFEST, KEYS, DATA, DEEP = "manifest.json", "redis.jsonl", "data/", "deep/"
LABEL, BUNDLES = "tenant.json", "bundles/"
LARGEST_BUNDLE = 64 << 20
SPECIAL = (stat.S_IFLNK, stat.S_IFIFO)
"""The kinds that are kept only in a workspace."""
PIECE = struct.Struct("<QI")
"""The offset and the size of the piece of a file that follows it."""
PIECE_BYTES = 1 << 20
SCRATCH = ".unfinished-"
"""Begins the name of a folder that a backup or a restore works in."""

_NOT_DATA = ("redis", "index", "indexes", "cache", "models", "terminals", "lost+found")
_DEEPEST, _LONGEST_NAME = 40, 1000

Advance = Callable[[int], None]


class Manifest(BaseModel):
    format: int
    taken: datetime
    data_dir: Path
    tenant: str = ""
    """In one tenant's export, its key."""


class Extra(BaseModel):
    """What a zip file has no field for."""

    depth: int | None = None
    name: str | None = None
    """With `depth`, for a member of deep/: it is in the latest folder of that many steps."""
    length: int | None = Field(default=None, ge=0, lt=1 << 63)
    """Of a file with holes. Its member holds only the rest, each piece after its `PIECE`."""
    twin: int | None = None
    """The same for all the names of one file. Only the first has the content."""


def is_data(name: str) -> bool:
    """For a name at the top of the data folder.

    The rest is the private Redis's, or is rebuilt, or would unlock the tokens in the backup.
    """
    return name not in (*_NOT_DATA, KEY_FILE) and not name.startswith(SCRATCH)


def in_workspace(folder: Sequence[str]) -> bool:
    """Whether an agent may have written what is in it. Nothing follows a link there outside."""
    return len(folder) >= 4 and folder[0] == "tenants" and folder[2] == "workspaces"


def member_name(folder: Sequence[str], name: str) -> str | None:
    """None if it belongs in deep/, as then does all below it."""
    if len(folder) > _DEEPEST or sum(map(len, folder)) + len(name) > _LONGEST_NAME:
        return None
    return DATA + spelt("/".join([*folder, name]))


def spelt(name: str) -> str:
    return re.sub("[%\udc80-\udcff]", lambda char: quote(char[0], errors="surrogateescape"), name)


def plain_name(written: str) -> str:
    """Raise `ValueError` unless it is one step down."""
    name = unquote(written, errors="surrogateescape")
    if name in ("", ".", "..") or "/" in name:
        raise ValueError(f"{written!r} lies outside its folder")
    return name


def member_path(name: str) -> PurePosixPath:
    """Raise `ValueError` for a name that does not lie in the data folder."""
    path = PurePosixPath(unquote(name.removeprefix(DATA), errors="surrogateescape"))
    inside = path.parts and not path.is_absolute() and ".." not in path.parts
    if not (name.startswith(DATA) and inside and is_data(path.parts[0])):
        raise ValueError(f"{name!r} lies outside the data folder")
    return path
