"""Turns an argv into the command line that runs it in bubblewrap."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePath
from typing import Literal

from agent.sandbox import proxy, root
from agent.sandbox.disk import DiskMeter
from agent.sandbox.errors import SandboxError
from agent.sandbox.grants import Grant
from agent.sandbox.layout import WORKSPACE, ReadOnly, mount_point, own_folder
from agent.sandbox.mounts import Mounts
from agent.sandbox.workbench import Workbench, show_packages

MIB = 1024 * 1024
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

Writable = Mapping[Path, Path]
"""Host folders that a program may change besides its workspace, by where it sees each."""


@dataclass(frozen=True, kw_only=True, slots=True)
class SandboxLimits:
    memory_bytes: int = 2048 * MIB
    """For all of one person's programs together."""
    processes: int = 256
    """Threads count too."""
    file_bytes: int = 1024 * MIB
    tmp_bytes: int = 256 * MIB


@dataclass(frozen=True, kw_only=True, slots=True)
class Launch:
    """What to spawn, from a thread that outlives it: a sandbox dies with that thread."""

    command: str
    args: list[str]
    env: dict[str, str] = field(repr=False)
    """The whole environment. Secrets travel here, because anyone can read an argv."""
    cwd: Path = Path("/")
    workspace: Path | None = None
    limits: SandboxLimits | None = None
    disk: DiskMeter | None = None
    loans: Sequence[root.Loan] = ()
    """With the three above, what a `Watch` holds the program to."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Sandbox:
    mode: Literal["bubblewrap", "none"] = "bubblewrap"
    """With "none", programs run on the host, and only their environment is scrubbed."""
    hide: Sequence[Path] = ()
    """Paths to keep out of sight even inside a system folder or a grant's mount."""
    limits: SandboxLimits = SandboxLimits()

    def problem(self) -> str | None:
        """Why nothing can run on this host, and the fix. Only the first call blocks, briefly."""
        return None if self.mode == "none" else _probe()

    def hides(self, path: Path) -> bool:
        """Whether it is among the hidden paths, or inside one."""
        return Mounts(self.hide, staged=False).hides(path.resolve())

    def hides_part_of(self, folder: Path) -> bool:
        return bool(Mounts(self.hide, staged=False).hidden_in(folder.resolve()))

    @asynccontextmanager
    async def launch(
        self,
        argv: Sequence[str],
        *,
        workspace: Path | None = None,
        read_only: ReadOnly | None = None,
        grant: Grant | None = None,
        writable: Writable | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        workbench: Workbench | None = None,
    ) -> AsyncIterator[Launch]:
        """Say how to start `argv`. Granted hosts can be reached until the block ends.

        With no `workspace`, the program gets an empty one that is thrown away.
        """
        # What the model has installed must not run with a grant's secrets and hosts.
        installed_in = None if grant else workspace
        grant = grant or Grant()
        async with AsyncExitStack() as stack:
            connect: list[str] = []
            if grant.hosts and self.mode != "none":
                connect = await stack.enter_async_context(proxy.serve(grant))

            def prepare() -> Launch:
                if problem := self.problem():
                    raise SandboxError(problem)
                variables = environment(grant) | dict(env or {})
                if self.mode == "none":
                    variables |= workbench.host_variables(variables["PATH"]) if workbench else {}
                    launch = _on_host(argv, workspace, read_only or {}, variables, cwd)
                    return replace(launch, workspace=workspace, disk=_meter(workspace))
                mounts, loans = self._mounts(workspace, read_only or {}, grant, writable or {})
                variables |= show_packages(mounts, variables["PATH"], workbench, installed_in)
                disk = _meter(workspace)
                command, *args = self._command_line(argv, mounts, cwd, connect, disk)
                return Launch(
                    command=command,
                    args=args,
                    env=(proxy.VARIABLES if connect else {}) | variables,
                    workspace=workspace,
                    limits=self.limits,
                    disk=disk,
                    loans=loans,
                )

            yield await asyncio.to_thread(prepare)

    def _mounts(
        self, workspace: Path | None, read_only: ReadOnly, grant: Grant, writable: Writable
    ) -> tuple[Mounts, list[root.Loan]]:
        mounts, loans = Mounts(self.hide, staged=root.is_root()), []
        mounts.system()
        mounts.inner += ["--proc", "/proc", "--dev", "/dev"]
        mounts.scratch("/dev/shm", self.limits.tmp_bytes)
        mounts.scratch("/tmp", self.limits.tmp_bytes)
        for at in sorted({*grant.mounts, *writable}):  # A folder comes before what is in it.
            if not (path := writable.get(at, at)).exists():
                raise SandboxError(f"The mount {path} does not exist. Tell the operator.")
            if at in writable:
                loans += _let_write(mounts, path, at)
                continue
            if root.is_root():
                root.check_readable(path)
            mounts.read_only(path, path)
        folders = {name: path for name, path in sorted(read_only.items()) if path.exists()}
        if workspace is None:
            mounts.scratch(WORKSPACE, self.limits.tmp_bytes)
        elif hidden := mounts.hidden_in(workspace.resolve()):
            raise SandboxError(f"The workspace holds {hidden[0]}, which must stay hidden.")
        else:
            _make_ready(workspace, folders)
            loans += _let_write(mounts, workspace, WORKSPACE)
        for name, path in folders.items():
            mounts.read_only(path, mount_point(name))
        return mounts, loans

    def _command_line(
        self,
        argv: Sequence[str],
        mounts: Mounts,
        cwd: str,
        connect: Sequence[str] = (),
        disk: DiskMeter | None = None,
    ) -> list[str]:
        bwrap, limits = _program("bwrap"), self.limits
        file_bytes = min(limits.file_bytes, disk.file_bytes) if disk else limits.file_bytes
        line = [bwrap, "--die-with-parent", "--unshare-all", "--unshare-user", "--disable-userns"]
        line += ["--share-net"] if connect else []
        line += ["--uid", "1000", "--gid", "1000", "--hostname", "sandbox", *mounts.inner]
        line += [*mounts.last, "--remount-ro", "/dev", "--remount-ro", "/"]
        line += ["--chdir", str(WORKSPACE / cwd)]
        # Not --new-session: the sandbox's init must stay in the process group that we kill.
        line += ["--", _program("setsid"), _program("prlimit"), "--core=0"]
        # The data limit, unlike the one on address space, lets Node, Go and Java start.
        line += [f"--data={limits.memory_bytes}", f"--nproc={limits.processes}"]
        line += [f"--fsize={file_bytes}", "--", *argv]
        if root.is_root():
            line = root.step_down(_program("setpriv"), line)
        if mounts.outer or connect:
            # An outer sandbox stages private folders, and owns the network that the proxy joins.
            outer = [bwrap, "--die-with-parent", "--dev-bind", "/", "/", *mounts.outer]
            outer += ["--unshare-net"] if connect else []
            line = [*outer, "--", *mounts.between, *connect, *line]
        return line


@cache
def _program(name: str) -> str:
    if found := shutil.which(name, path=PATH) or shutil.which(name):
        return found
    raise SandboxError(f"{name} is not installed")


def environment(grant: Grant) -> dict[str, str]:
    folders = (path / "bin" if (path / "bin").is_dir() else path for path in grant.mounts)
    # The MCP SDK passes on our own HOME, LOGNAME, PATH, SHELL, TERM and USER unless they are set.
    return {
        "HOME": str(WORKSPACE),
        "LANG": "C.UTF-8",
        "LOGNAME": "agent",
        "PATH": ":".join([PATH, *(str(path) for path in folders if path.is_dir())]),
        "SHELL": "/bin/bash",
        "TERM": "dumb",
        "USER": "agent",
    } | {name: value.get_secret_value() for name, value in grant.env.items()}


def _let_write(mounts: Mounts, folder: Path, at: PurePath) -> list[root.Loan]:
    if hidden := mounts.hidden_in(folder := folder.resolve()):
        raise SandboxError(f"{folder} holds {hidden[0]}, which must stay hidden.")
    staged = mounts.writable(folder, at)
    if not root.Loan.is_needed(folder):
        return []
    mounts.between += root.Loan.words(staged)
    return [root.Loan(folder)]


def _meter(workspace: Path | None) -> DiskMeter | None:
    return DiskMeter(workspace) if workspace else None


def _make_ready(workspace: Path, folders: ReadOnly) -> None:
    root.make_workspace(workspace)
    root.adopt(workspace)
    for name in folders:
        try:
            with own_folder(workspace, name):
                pass
        except NotADirectoryError:
            raise SandboxError(f"A file is in the way of {mount_point(name)}.") from None


def _on_host(
    argv: Sequence[str], workspace: Path | None, read_only: ReadOnly, env: dict[str, str], cwd: str
) -> Launch:
    home = workspace.absolute() if workspace else Path("/")
    home.mkdir(parents=True, exist_ok=True)
    for name, path in read_only.items() if workspace else ():
        link = home / mount_point(name).relative_to(WORKSPACE)
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            link.rmdir()
        with suppress(FileExistsError):
            link.symlink_to(path.absolute())
    if env["HOME"] == str(WORKSPACE):
        env = env | {"HOME": str(home)}
    # The host's programs may be anywhere, as Homebrew's are.
    env = env | {"PATH": ":".join(dict.fromkeys([*env["PATH"].split(":"), *os.get_exec_path()]))}
    inside = PurePath(WORKSPACE, cwd)
    folder = home / inside.relative_to(WORKSPACE) if inside.is_relative_to(WORKSPACE) else cwd
    return Launch(command=argv[0], args=list(argv[1:]), env=env, cwd=Path(folder))


@cache
def _probe() -> str | None:
    sandbox = Sandbox()
    try:
        mounts, _ = sandbox._mounts(None, {}, Grant(), {})
        line = sandbox._command_line(["bash", "-c", ":"], mounts, ".")
        done = subprocess.run(line, env={"PATH": PATH}, capture_output=True, text=True)
    except (SandboxError, OSError) as error:
        why, fix = str(error), "On Linux, install the bubblewrap and util-linux packages."
    else:
        if done.returncode == 0:
            return None
        why = done.stderr.strip()
        fix = (
            "It needs bubblewrap 0.8 or later and unprivileged user namespaces: see the sysctls "
            "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns. In Docker, "
            "run as a user other than root, with --security-opt for seccomp=unconfined, "
            "apparmor=unconfined and systempaths=unconfined."
        )
    return (
        f"The sandbox does not work on this host ({why}), so the shell is off. {fix} "
        'Or set sandbox = "none" to run on the host, with an approval for every command.'
    )
