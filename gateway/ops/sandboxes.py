"""Whether the sandbox works for a process. A supervisor may forbid the daemon what a shell may."""

import asyncio
import logging
import socket
import subprocess
from contextlib import AbstractAsyncContextManager

from agent.sandbox import Grant, Sandbox
from gateway.config.schema import Config
from gateway.store import questions
from gateway.store.store import Store

log = logging.getLogger(__name__)

_TOPIC = "sandbox"


async def sandbox_problem() -> str:
    """What is wrong for this process, and the fix, or ""."""
    sandbox = Sandbox()
    if problem := await asyncio.to_thread(sandbox.problem):
        return problem
    # A grant with hosts puts one sandbox within another. Nothing connects to this host.
    async with sandbox.launch(["true"], grant=Grant(hosts=("probe.invalid",))) as launch:
        # The loop would start it by a fork, after which each of our pages faults once more.
        trial = await asyncio.to_thread(
            subprocess.run,
            [launch.command, *launch.args],
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
    if not trial.returncode:
        return ""
    return (
        f"The sandbox works, but not one within another ({trial.stderr.strip()}), so "
        "commands and MCP servers fail if their grant has hosts. On Ubuntu, install "
        "deploy/pulsegate.apparmor, as docs/guides/deploying.md says."
    )


def answering_doctor(store: Store) -> AbstractAsyncContextManager[None]:
    async def answer(question: str) -> str:
        return f"{socket.gethostname()} {await sandbox_problem()}"

    return questions.answering(store, _TOPIC, answer)


async def ask_daemons(store: Store) -> list[tuple[str, str]]:
    """Each host where one runs, and the problem that it has there, or ""."""
    answers = sorted(set(await questions.ask(store, _TOPIC)))
    return [answer.partition(" ")[::2] for answer in answers]


async def warn_of_sandbox(config: Config) -> None:
    wanted = any(tenant.sandbox != "none" for tenant in config.tenants.values())
    if wanted and (problem := await sandbox_problem()):
        log.warning("%s", problem)
