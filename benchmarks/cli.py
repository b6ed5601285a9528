"""Each command's wall time, beside a daemon that has had 100 turns, and then 1,000."""

import asyncio
import itertools
import resource

from benchmarks.stage import prose, staged
from benchmarks.timing import measure, report
from gateway.cli import command_files
from tests.fakes.telegram import FakeTelegram
from tests.gateway.cli.test_skills import SKILL, Repository
from tests.site import CHECKOUT

REPEATS = 3
# `{}` is a new number each time, for what can be done only once.
FIXED = [
    "--help",
    "init --config new/pulsegate.toml --force --model demo --channel telegram --set token=1:a "
    "--owner 1 --no-check",
    "service install --system --run-as nobody --print",
    "completion bash",
    "eval evals",
    "ingest documents",
    *("check", "doctor", "chat", "token", "sentences", "pair"),
    *("dead-letters", "heartbeats", "schedules", "tasks", "skills list"),
]
GROWING = [
    *("status", "trace", "usage"),
    "export ada --output {}.out",
    "erase telegram:100{} --yes",
    "backup {}.zip",
]
TIMED_ELSEWHERE = {"serve", "worker", "restore"}
"""A start is in `capacity`, and a restore in `service`."""


def children_cpu_ms():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1000


async def time_command(stage, line, first=0, **labels):
    async def run():
        done = await stage.site.run(*line.format(next(numbers)).split(), stdin="Hello\n")
        assert done.status == 0, (line, done)

    numbers, cpu = itertools.count(first), children_cpu_ms()
    wall = (await measure(run, REPEATS))["p50_ms"]
    cpu = (children_cpu_ms() - cpu) / REPEATS
    report("cli", command=line.split()[0], **labels, p50_ms=wall, cpu_ms=cpu)


async def main():
    timed = {line.split()[0] for line in FIXED + GROWING}
    assert not (missing := command_files().keys() - timed - TIMED_ELSEWHERE), missing
    async with staged(FakeTelegram(), members=100) as stage:
        (telegram,), site = stage.platforms, stage.site
        site.tenant["heartbeat"] = {"every": "1h", "prompt": "Check."}
        (documents := site.folder / "documents").mkdir()
        for number in range(20):
            (documents / f"{number}.md").write_text(prose(500))
        (site.folder / "evals").symlink_to(CHECKOUT / "evals")
        await stage.start()
        for line in FIXED:
            await time_command(stage, line)
        repository = Repository(site.folder / "repository")
        for files in (10, 500):
            commit = repository.commit(
                {"SKILL.md": SKILL} | {f"{n}.md": prose(500) for n in range(files)}
            )
            line = f"skills install {repository.folder} --commit {commit} --replace"
            await time_command(stage, line, files_installed=files)
        for turns, rounds, first in ((100, 1, 2), (1000, 9, 2 + REPEATS)):
            for _ in range(rounds):
                await asyncio.gather(*(stage.ask(telegram, n, prose(12)) for n in range(1, 101)))
            for line in GROWING:
                await time_command(stage, line, first, turns=turns)


if __name__ == "__main__":
    asyncio.run(main())
