"""The cost of a sandboxed command, of stopping it, and of capping and masking its output."""

import asyncio
import resource
import secrets
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import psutil
import uvloop

from agent.sandbox import Grant
from agent.tools.bash import Shell
from agent.tools.masking import Masker
from benchmarks.timing import INSTANT_MS, LINEAR, exit_by_targets, growth, measure, report

LINE = "2027-01-01 12:00:00 INFO request 4f2a served in 12 ms to client 10.0.0.7 by worker 3"


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def echo(name, most_ms, shell, repeats=50, **given):
    await shell.run("echo hi", **given)
    figures = await measure(lambda: shell.run("echo hi", **given), repeats)
    report(name, {"p50_ms": most_ms}, **figures)


async def echoes(folder):
    bare = await measure(lambda: subprocess.run(["bash", "-c", "echo hi"], capture_output=True), 50)
    report("echo_without_pulsegate", **bare)
    shell, workspace = Shell(read_only={"shared": folder}), folder / "work"
    await echo("echo_sandboxed", bare["p50_ms"] + 30, shell, workspace=workspace)
    grant = Grant(hosts=["a.test"])
    await echo("echo_with_proxy", INSTANT_MS, shell, 20, workspace=workspace, grant=grant)
    await shell.run("for d in {1..500}; do mkdir $d; touch $d/{1..20}; done", workspace=workspace)
    await asyncio.sleep(3)
    await echo("echo_beside_10000_files", INSTANT_MS, shell, 10, workspace=workspace)


async def floods(folder):
    for count in (0, 100):
        shell = Shell(masker=Masker(secrets.token_urlsafe() for _ in range(count)))
        costs, before = {}, peak_mb()
        for megabytes in (100, 1000):
            flood = partial(shell.run, f"yes {LINE} | head -c {megabytes}MB", workspace=folder)
            costs[megabytes] = (await measure(flood, 1))["cpu_ms"]
        figures = {"cpu_ms": costs[1000], "growth": growth(costs), "more_mb": peak_mb() - before}
        report("cap_1_gb_of_output", LINEAR | {"more_mb": 64}, secrets=count, **figures)


async def stopping():
    running = asyncio.create_task(Shell().run("for i in {1..50}; do setsid sleep 60 & done; wait"))
    while len(children := psutil.Process().children(recursive=True)) < 53:
        await asyncio.sleep(0.05)

    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    async def stop():
        running.cancel()
        while any(map(alive, children)):
            await asyncio.sleep(0.002)

    report("stop_50_children", {"p50_ms": INSTANT_MS}, **await measure(stop, 1))


async def main():
    with tempfile.TemporaryDirectory() as folder:
        await echoes(Path(folder))
        await stopping()
        await floods(Path(folder))


if __name__ == "__main__":
    uvloop.run(main())
    exit_by_targets()
