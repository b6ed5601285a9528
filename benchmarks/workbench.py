"""What the workbench adds to a command. It builds the office set first, if that is missing."""

import statistics
import tempfile
from pathlib import Path

import uvloop

from agent.packages import Installer
from agent.tools.bash import Shell
from agent.workbench import find_workbench
from agent.workbench.building import build_workbench
from agent.workbench.catalog import folder_for
from benchmarks.timing import BRIEF_MS, exit_by_targets, measure, report

PAIRS = 200


async def main():
    await build_workbench(folder_for(), (), Installer())
    bare, equipped = Shell(), Shell(workbench=find_workbench())
    with tempfile.TemporaryDirectory() as folder:

        async def timed(shell, command="echo hi"):
            async def run():
                done = await shell.run(command, workspace=Path(folder, "work"))
                assert done.details["exit_code"] == 0, done.content

            return (await measure(run, 1))["p50_ms"]

        # In pairs, so that the machine's other work weighs on both alike.
        pairs = [(await timed(bare), await timed(equipped)) for _ in range(PAIRS)]
        report(
            "echo_with_workbench",
            at_most={"added_ms": 5},
            without_ms=statistics.median(first for first, _ in pairs),
            added_ms=statistics.median(second - first for first, second in pairs),
        )
        imports = [await timed(equipped, "python -c 'import pandas'") for _ in range(5)]
        report("import_pandas", {"p50_ms": BRIEF_MS}, p50_ms=statistics.median(imports))


if __name__ == "__main__":
    uvloop.run(main())
    exit_by_targets()
