"""Adds packages to a workspace.

They are fetched on the host, into a folder that no command can write, and copied in by a command.
So uv and npm never read what the model has planted, and the workspace's quota holds.
"""

import asyncio
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from agent.home import cache_home
from agent.packages import REGISTRY_ONLY, Installer, PackageError
from agent.sandbox import Grant
from agent.sandbox.launch import PATH
from agent.sandbox.workbench import INSTALLED, WORKBENCH, Workbench
from agent.shares import Places
from agent.tools.base import ToolError, ToolResult
from agent.tools.bash import Shell
from agent.workbench.building import forget_registry
from agent.workbench.package import KINDS, Kind, Package, merged

MAX_PACKAGES = 50
"""Of each kind, in one workspace."""
SECONDS = 600

_LIST = "packages.txt"
"""What was asked for. Each call installs all of that anew, so the versions suit each other."""
_FETCHING = Places(4)
_BUSY = WeakValueDictionary[Path, asyncio.Lock]()


async def install_packages(shell: Shell, workspace: Path | None, names: Sequence[str]) -> str:
    if workspace is None:
        raise ToolError("There is no workspace to install into. Do without.")
    if not 0 < len(names) <= MAX_PACKAGES:
        raise ToolError(f"Name between 1 and {MAX_PACKAGES} packages.")
    try:
        asked = merged(names)
    except ValueError as error:
        raise ToolError(f"{error}.") from None
    kinds = [kind for kind in KINDS if any(each.kind == kind for each in asked)]
    try:
        async with (
            asyncio.timeout(SECONDS),
            _BUSY.setdefault(workspace, asyncio.Lock()),
            _FETCHING,
            _scratch() as scratch,
        ):
            for kind in kinds:
                wanted = await _with_earlier(shell, workspace, kind, asked)
                await _fetch(kind, wanted, scratch, shell.workbench)
            await _copy_in(shell, workspace, scratch / "new", kinds)
    except TimeoutError:
        raise ToolError(
            f"Installing took over {SECONDS} s. Try fewer or smaller packages."
        ) from None
    except OSError as error:
        raise ToolError(
            f"Nothing was installed: {error}. The operator can set XDG_CACHE_HOME to a folder "
            "that has room and can be written."
        ) from None
    except PackageError as error:
        raise ToolError(
            f"Nothing was installed. {error}\nCheck the name, or use another package: one that "
            "must be built, or that depends on a URL, cannot be had. If the index is out of "
            "reach, tell the user: the operator names it in pip's, uv's or npm's settings."
        ) from None
    return f"Installed {', '.join(map(str, asked))}, for this workspace's commands without a grant."


async def _with_earlier(
    shell: Shell, workspace: Path, kind: Kind, asked: Sequence[Package]
) -> list[Package]:
    file = f"{INSTALLED}/{kind}/{_LIST}"
    listed = await shell.run(f"[ ! -e {file} ] || cat {file} && echo .", workspace=workspace)
    if not _has_worked(listed):
        raise ToolError(f"Nothing was installed, as {file} cannot be read.\n{listed.content}")
    *earlier, _ = listed.content.split()  # The dot keeps the output from being empty.
    try:
        wanted = [each for each in merged([*earlier, *map(str, asked)]) if each.kind == kind]
    except ValueError:
        raise ToolError(f"{INSTALLED}/{kind} is damaged. Delete it, and install again.") from None
    if len(wanted) > MAX_PACKAGES:
        raise ToolError(f"That makes over {MAX_PACKAGES}. Delete {INSTALLED}/{kind} to start anew.")
    return wanted


async def _fetch(
    kind: Kind, wanted: Sequence[Package], scratch: Path, workbench: Workbench | None
) -> None:
    folder, fetch = scratch / "new" / kind, _fetch_python if kind == "python" else _fetch_npm
    for each in (folder.parent, folder):
        each.mkdir(exist_ok=True)
        each.chmod(0o755)  # Under root, commands run as another user.
    await fetch(Installer(scratch=scratch), folder, [each.spec for each in wanted], workbench)
    (folder / _LIST).write_text("".join(f"{each}\n" for each in wanted))
    (folder / _LIST).chmod(0o644)


async def _fetch_python(
    installer: Installer, folder: Path, specs: list[str], workbench: Workbench | None
) -> None:
    if workbench is None:
        if not (found := shutil.which("python3", path=PATH)):
            raise ToolError("Commands have no Python. The operator can run `pulsegate workbench`.")
        await installer.pip("install", Path(found), "--target", folder, *specs)
        return
    python = workbench.folder / "bin/python"
    plan = await installer.pip("install", python, "--dry-run", *specs)
    if lacking := re.findall(r"^ \+ (\S+==\S+)$", plan, re.MULTILINE):
        bare = await asyncio.to_thread(python.resolve)
        await installer.pip("install", bare, "--target", folder, "--no-deps", *lacking)
        await asyncio.to_thread(_repoint_scripts, folder, bare)


def _repoint_scripts(folder: Path, bare: Path) -> None:
    """They name the Python that installed them, which lacks the workbench's packages."""
    for script in filter(Path.is_file, folder.glob("bin/*")):
        with script.open("rb") as file:
            if file.read(2) != b"#!":
                continue
        text = script.read_bytes()
        script.write_bytes(text.replace(bytes(bare), bytes(WORKBENCH / "bin/python"), 1))


async def _fetch_npm(
    installer: Installer, folder: Path, specs: list[str], workbench: Workbench | None
) -> None:
    # An older npm passes over options that it does not know.
    if "allow-remote" not in await installer.npm(folder, "install", "--help"):
        raise ToolError(
            "This host's npm cannot refuse dependencies from URLs, so npm packages are off. "
            "Use Python. The operator can run: npm install --global npm"
        )
    await installer.npm_install(folder, *REGISTRY_ONLY, *specs)
    forget_registry(folder)
    # This folder takes the place of the workbench's.
    for name in workbench.npm if workbench else ():
        link = folder / "node_modules" / name
        link.parent.mkdir(exist_ok=True)
        link.parent.chmod(0o755)
        with suppress(FileExistsError):
            link.symlink_to(WORKBENCH / "node_modules" / name)


async def _copy_in(shell: Shell, workspace: Path, fetched: Path, kinds: Sequence[Kind]) -> None:
    new = f"{INSTALLED}/new"
    steps = [f"rm -rf {new}", f"mkdir -p {INSTALLED}", f"cp -R {shlex.quote(str(fetched))} {new}"]
    steps += [f"rm -rf {INSTALLED}/{kind} && mv {new}/{kind} {INSTALLED}" for kind in kinds]
    script, grant = " && ".join([*steps, f"rmdir {new}"]), Grant(mounts=(fetched,))
    copied = await shell.run(script, workspace=workspace, grant=grant, timeout=SECONDS)
    if not _has_worked(copied):
        await shell.run(f"rm -rf {new}", workspace=workspace)
        raise ToolError(f"Nothing was installed. Make room, and retry.\n{copied.content[-500:]}")


def _has_worked(result: ToolResult) -> bool:
    return (result.details or {}).get("exit_code") == 0


@asynccontextmanager
async def _scratch() -> AsyncIterator[Path]:
    def make() -> Path:
        (parent := cache_home() / "installing").mkdir(parents=True, exist_ok=True)
        for left in parent.iterdir():  # By a process that died.
            with suppress(OSError):
                if left.stat().st_mtime < time.time() - 2 * SECONDS:
                    shutil.rmtree(left)
        return Path(tempfile.mkdtemp(dir=parent))

    folder = await asyncio.to_thread(make)
    try:
        yield folder
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
