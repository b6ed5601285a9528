"""Each command's wall time, beside a daemon that has had 300 turns in 100 chats."""

import asyncio
import resource
import time

from benchmarks.stage import prose, staged
from benchmarks.timing import LARGE_MS, exit_by_targets, report
from gateway.cli import command_files
from tests.agent.mcp.test_tools import tiny
from tests.fakes.telegram import FakeTelegram
from tests.gateway.cli.test_skills import SKILL, Repository
from tests.site import CHECKOUT

LOOKING = [
    *("check", "token", "sentences", "pair", "status", "trace", "usage", "people list"),
    *("dead-letters", "heartbeats", "schedules", "tasks", "skills list", "tenant list"),
    "completion bash",
    "service install --system --run-as nobody --print",
]
WORKING = [
    *("doctor", "chat", "eval evals", "mcp list", "ingest documents"),
    "init --config new/pulsegate.toml --model demo --channel telegram --set token=1:a "
    "--owner 1 --no-check",
    "skills install {skill.folder} --commit {commit}",
    "export ada --output ada.zip",
    "erase telegram:1002 --yes",
    "write-off person:ada",
    "backup all.zip",
    "tenant add shop --channel telegram --set token={bot.token} --set api_base={bot.url} --owner 1",
    "tenant export acme --output acme.zip",
    "tenant delete acme --yes",
]
TARGETS_MS = {"--help": 200} | dict.fromkeys(LOOKING, 2000) | dict.fromkeys(WORKING, LARGE_MS)
TIMED_ELSEWHERE = {"serve", "worker", "restore", "workbench"}
"""A start is in `capacity`, and a restore in `service`. A workbench takes what its downloads do."""


def children_cpu_ms():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1000


async def main():
    timed = {line.split()[0] for line in TARGETS_MS}
    assert not (missing := command_files().keys() - timed - TIMED_ELSEWHERE), missing
    async with FakeTelegram(bot_id=99) as bot, staged(FakeTelegram(), members=100) as stage:
        (telegram,), site = stage.platforms, stage.site
        site.tenant |= {"heartbeat": {"every": "1h", "prompt": "Check."}, "mcp": {"docs": tiny()}}
        (documents := site.folder / "documents").mkdir()
        pages = {f"{number}.md": prose(500) for number in range(100)}
        for name, page in pages.items():
            (documents / name).write_text(page)
        skill = Repository(site.folder / "repository")
        commit = skill.commit({"SKILL.md": SKILL} | pages)
        (site.folder / "evals").symlink_to(CHECKOUT / "evals")
        await stage.start()
        for _ in range(3):
            await asyncio.gather(*(stage.ask(telegram, n, prose(12)) for n in range(1, 101)))
        for line, most in TARGETS_MS.items():
            words = line.format(skill=skill, commit=commit, bot=bot).split()
            began, cpu = time.perf_counter(), children_cpu_ms()
            done = await site.run(*words, stdin="Hello\n")
            ms, cpu = (time.perf_counter() - began) * 1000, children_cpu_ms() - cpu
            assert done.status == 0, (line, done)
            report(" ".join(line.split()[:2]), {"ms": most}, ms=ms, cpu_ms=cpu)


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
