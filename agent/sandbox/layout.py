"""Where things appear to a tool, so that a path means the same to `bash` and to `read`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from agent.sandbox import root

WORKSPACE = PurePosixPath("/workspace")
"""The session's folder. It is also the working directory and `~`."""

ReadOnly = Mapping[str, Path]
"""Host folders by name. `{"shared": folder}` appears as `/workspace/shared`."""


def mount_point(name: str) -> PurePosixPath:
    """Where the read-only folder of that name appears. A name may be nested: `skills/pdf`."""
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or ".." in path.parts:
        raise ValueError(f"{name!r} cannot name a folder inside the workspace")
    return WORKSPACE / path


@contextmanager
def own_folder(workspace: Path, name: str) -> Iterator[int]:
    """Open a folder that we keep in the workspace, replacing any link planted in its place."""
    root.make_workspace(workspace)
    folder = os.open(workspace, os.O_DIRECTORY)
    try:
        for part in mount_point(name).relative_to(WORKSPACE).parts:
            with suppress(OSError):
                os.readlink(part, dir_fd=folder)
                os.unlink(part, dir_fd=folder)
            with suppress(FileExistsError):
                os.mkdir(part, dir_fd=folder)
                root.inherit_owner(folder, part)
            parent, folder = folder, os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)
