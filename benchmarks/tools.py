"""What the file tools and skills cost, on small and large inputs."""

import asyncio
import tempfile
import tracemalloc
from collections import defaultdict
from functools import partial
from pathlib import Path

from agent.messages import ToolCall
from agent.models.scripted import ScriptedModel
from agent.run import Run
from agent.skills import discover_skills
from agent.tools.base import ToolContext
from agent.tools.files import file_tools
from benchmarks.timing import BRIEF_MS, INSTANT_MS, LINEAR, exit_by_targets, growth, measure, report

LINE = "A line of “ordinary” text, about as long as most are.\n"


def caller(tools, folder):
    run = Run(model=ScriptedModel("Done."), workspace=folder)
    by_name = {tool.name: tool for tool in tools}
    return lambda name, **arguments: by_name[name].execute(
        arguments, ToolContext(run, ToolCall(id="1", name=name))
    )


async def peak_mb(work):
    tracemalloc.start()
    await work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


async def files(folder):
    call, costs = caller(file_tools(), folder), defaultdict(dict)
    for megabytes in (4, 40):
        lines = int(megabytes * 1e6) // len(LINE.encode())
        (folder / "f").write_text(LINE * lines + "It’s the end.\n", encoding="utf-8")
        for name, work in {
            "read last line": partial(call, "read", path="f", offset=lines + 1),
            "edit exact": partial(call, "edit", path="f", old_text="end.", new_text="end.!"),
            "edit fuzzy": partial(call, "edit", path="f", old_text="It's", new_text="It’s "),
        }.items():
            costs[name][megabytes] = cpu_ms = (await measure(work, 3))["cpu_ms"]
            figures = {"growth": growth(costs[name]), "peak_mb": await peak_mb(work)}
            # Less than the file, so that it cannot have been held whole.
            report(
                name, LINEAR | {"peak_mb": megabytes}, file_mb=megabytes, cpu_ms=cpu_ms, **figures
            )


async def skills(folder, count=1000):
    for n in range(count):
        (skill := folder / f"skills/s{n}").mkdir(parents=True)
        text = f"---\nname: s{n}\ndescription: Write the report of team{n}.\n---\n{LINE * 100}"
        (skill / "SKILL.md").write_text(text, encoding="utf-8")
    figures = await measure(partial(discover_skills, folder), 3)
    report("discover skills", {"p50_ms": BRIEF_MS}, skills=count, **figures)
    suggest = partial(discover_skills(folder).suggest, "Write the report of team7, please.")
    report("suggest skills", {"p50_ms": INSTANT_MS}, skills=count, **await measure(suggest, 50))


async def main():
    with tempfile.TemporaryDirectory() as folder:
        await files(Path(folder))
        await skills(Path(folder))


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
