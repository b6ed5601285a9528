"""Under root, commands run as another user: the kernel holds root to no process limit.

A workspace that we make among our own folders is that user's. Any other is only lent to it.
"""

import os
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from agent.quota import current_quota
from agent.sandbox.errors import SandboxError
from agent.trees import Node, walk

STAND_IN = 65_533
"""That user and its group. Debian reserves the id, so no account has it."""
_NEVER_LENT = ("~", "/etc", "/home", "/opt", "/tmp", "/usr/local", "/var/lib")
_IDMAP = Path(__file__).with_name("idmap.py")
_SET_ID = stat.S_ISUID | stat.S_ISGID
_LENDING_VOLUMES = set[int]()


def is_root() -> bool:
    return os.geteuid() == 0


def step_down(setpriv: str, line: list[str]) -> list[str]:
    ids = [f"--reuid={STAND_IN}", f"--regid={STAND_IN}", "--clear-groups"]
    # A dying bwrap has no right to signal another user, but this shell between them has.
    return ["/bin/sh", "-c", '"$@"; exit', "sh", setpriv, *ids, "--pdeathsig=KILL", "--", *line]


def check_readable(path: Path) -> None:
    found = path.stat()
    if not found.st_mode & stat.S_IROTH and STAND_IN not in (found.st_uid, found.st_gid):
        raise SandboxError(
            f"Commands run as user {STAND_IN}, who cannot read {path}. "
            f"The operator can allow it with: chown -R {STAND_IN} {path}"
        )


def make_workspace(workspace: Path) -> None:
    try:
        workspace.mkdir(parents=True)
    except FileExistsError:
        return
    # A caller will put files of their own in theirs, which commands can change only if it is lent.
    if is_root() and (current_quota().areas or not Loan.is_possible(workspace)):
        give_to_commands(None, workspace)


def adopt(workspace: Path) -> None:
    """Give commands a workspace that the daemon made as root's, where it cannot be lent."""
    if workspace.parent not in current_quota().areas or not is_root() or workspace.stat().st_uid:
        return
    if Loan.is_possible(workspace):
        return
    for node in walk(workspace):
        # A file with a second name may also live outside the workspace.
        if node.status.st_uid == 0 and (node.is_folder or node.status.st_nlink == 1):
            give_to_commands(node.folder, node.name)
    give_to_commands(None, workspace)


def give_to_commands(folder: int | None, name: str | Path) -> None:
    """Only for what we have made."""
    _set_owner(folder, name, STAND_IN, STAND_IN)


def inherit_owner(folder: int, name: str | Path, like: os.stat_result | None = None) -> None:
    """Give what we have just made the owner of its folder, or of the file that it replaces."""
    owner = like or os.fstat(folder)
    _set_owner(folder, name, owner.st_uid, owner.st_gid)


def is_never_lent(folder: Path) -> bool:
    return any(Path(path).expanduser().is_relative_to(folder) for path in _NEVER_LENT)


class Loan:
    """Lets commands act as the owner of a workspace that is not theirs, in that folder alone."""

    def __init__(self, workspace: Path) -> None:
        if is_never_lent(workspace):
            raise SandboxError(f"{workspace} cannot be root's workspace. Use a folder of its own.")
        self._workspace = workspace
        self._known = {_version(node) for node in self._set_id_files()}

    @staticmethod
    def is_needed(workspace: Path) -> bool:
        return is_root() and workspace.stat().st_uid != STAND_IN

    @staticmethod
    def is_possible(folder: Path) -> bool:
        with suppress(OSError, subprocess.CalledProcessError):
            if (volume := folder.stat().st_dev) not in _LENDING_VOLUMES:
                trial = ["unshare", "--mount", *Loan.words(folder), "/bin/true"]
                subprocess.run(trial, capture_output=True, check=True)
                _LENDING_VOLUMES.add(volume)
            return True
        return False

    @staticmethod
    def words(staged: PurePath) -> list[str]:
        """To put before the command line, in the outer sandbox."""
        return [sys.executable, "-I", "-S", str(_IDMAP), str(staged), str(STAND_IN)]

    def end(self) -> None:
        """A command must not leave a program that gives whoever runs it the owner's rights."""
        for node in self._set_id_files():
            if _version(node) not in self._known:
                with suppress(OSError), os.fdopen(node.open()) as file:
                    os.fchmod(file.fileno(), stat.S_IMODE(node.status.st_mode) & ~_SET_ID)

    def _set_id_files(self) -> Iterator[Node]:
        nodes = walk(self._workspace)
        return (node for node in nodes if node.is_file and node.status.st_mode & _SET_ID)


def _version(node: Node) -> tuple[int, int]:
    return node.status.st_ino, node.status.st_ctime_ns


def _set_owner(folder: int | None, name: str | Path, user: int, group: int) -> None:
    if is_root():
        with suppress(OSError):  # Not every volume has owners, nor every container that user.
            os.chown(name, user, group, dir_fd=folder, follow_symlinks=False)
