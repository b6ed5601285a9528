"""The packages that a command finds: the workbench's, and those installed in its workspace."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from agent.sandbox.layout import WORKSPACE
from agent.sandbox.mounts import Mounts

WORKBENCH = PurePosixPath("/workbench")
INSTALLED = ".packages"
"""In a workspace. No program looks there by itself, so a command with a grant does not."""

_RECALCULATE = "Convert a workbook with soffice before you send it, or its formulas look blank."


@dataclass(frozen=True, kw_only=True, slots=True)
class Workbench:
    """A virtual environment, with a `node_modules` in it."""

    folder: Path
    needs: tuple[Path, ...] = ()
    """The interpreters' files, where they lie outside the system's folders."""
    python: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    """The names of the packages that were asked for, without their dependencies."""
    programs: tuple[str, ...] = ()
    """Those of the host's that go with it."""

    @property
    def summary(self) -> str:
        """For the model."""
        lists = {"python has": self.python, "node has": self.npm, "Also:": self.programs}
        has = " ".join(f"{what} {', '.join(names)}." for what, names in lists.items() if names)
        return f"{has} {_RECALCULATE}" if "soffice" in self.programs else has

    def host_variables(self, path: str) -> dict[str, str]:
        """For a command that has no sandbox."""
        return {"PATH": f"{self.folder}/bin:{path}", "NODE_PATH": f"{self.folder}/node_modules"}


def show_packages(
    mounts: Mounts, path: str, workbench: Workbench | None, workspace: Path | None
) -> dict[str, str]:
    """Add their mounts, and return the variables by which programs find them.

    `workspace` is None for a command that has a grant.
    """
    variables, modules = {"PATH": path}, None
    if workbench:
        for file in workbench.needs:
            mounts.read_only(file, file)
        mounts.read_only(workbench.folder, WORKBENCH)
        # With a buffer for each core, numpy alone would pass the memory limit on a large host.
        variables = {"PATH": f"{WORKBENCH}/bin:{path}", "OPENBLAS_NUM_THREADS": "2"}
        modules = WORKBENCH / "node_modules"
    if workbench and workspace:  # Skills say `npm install`, which would try for over a minute.
        variables["npm_config_offline"] = "true"
    own = WORKSPACE / INSTALLED
    if workspace and os.path.lexists(workspace / INSTALLED / "python"):
        variables |= {
            "PATH": f"{variables['PATH']}:{own}/python/bin",
            "PYTHONPATH": f"{own}/python",
        }
    if workspace and os.path.lexists(workspace / INSTALLED / "npm"):
        modules = own / "npm/node_modules"
        variables["PATH"] += f":{modules}/.bin"
    if modules:  # Node looks in every folder above a script. `import` ignores NODE_PATH.
        mounts.inner += ["--symlink", str(modules), "/node_modules"]
    return variables
