"""Where workbenches are kept: one for the office set, and one for each list of more packages."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from agent.home import cache_home
from agent.sandbox.workbench import Workbench
from agent.workbench import office
from agent.workbench.package import merged

MANIFEST = "workbench.json"
SHARED = Path(sys.prefix, "share", "pulsegate", "workbench")
"""The office set for every user of this installation, as the image has it."""


class Manifest(BaseModel, defer_build=True):
    format: Literal[1] = 1
    pins: str
    """A digest of the office set that it was built from."""
    packages: tuple[str, ...]
    needs: tuple[Path, ...]


def folder_for(packages: Sequence[str] = ()) -> Path:
    listed = " ".join(sorted(map(str, merged(packages))))
    name = hashlib.sha256(listed.encode()).hexdigest()[:16] if packages else "office"
    return cache_home() / "workbench" / name


def manifest_in(folder: Path) -> Manifest | None:
    """None unless the folder has a workbench that can run. Its Python may have been removed."""
    try:
        text = (folder / MANIFEST).read_bytes()
        return Manifest.model_validate_json(text) if (folder / "bin/python").exists() else None
    except (OSError, ValidationError):
        return None


def find_workbench(packages: Sequence[str] = ()) -> Workbench | None:
    """The one with these packages. Until that is built, the one with the office set alone."""
    for folder in dict.fromkeys([folder_for(packages), folder_for(), SHARED]):
        if manifest := manifest_in(folder):
            held = merged(manifest.packages)
            return Workbench(
                folder=folder,
                needs=manifest.needs,
                python=tuple(each.name for each in held if each.kind == "python"),
                npm=tuple(each.name for each in held if each.kind == "npm"),
                programs=office.host_programs(),
            )
    return None
