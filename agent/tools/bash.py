"""The `bash` tool."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agent.sandbox import Grant, Sandbox, process
from agent.sandbox.launch import environment
from agent.sandbox.layout import ReadOnly
from agent.sandbox.workbench import Workbench
from agent.shares import Places
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult, Unstated, tool
from agent.tools.masking import Masker
from agent.tools.output import Output
from agent.tools.policy import ApprovalPolicy

DEFAULT_SECONDS = 120
MAX_COMMAND_BYTES = 100_000
"""Linux takes no argument longer than 128 KiB."""
UPDATE_SECONDS = 0.25
UPDATE_CHARS = 2_000

_RUNNING = Places(128)
"""For the whole process. A command that must wait does so within its timeout."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Command:
    """A command that is about to start."""

    text: str
    cwd: str = "."
    """Relative to the workspace."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    workspace: Path | None = None
    read_only: ReadOnly = field(default_factory=dict)
    grant: Grant | None = None


Runner = Callable[[Command, process.OnOutput], Awaitable[int]]
"""Runs a command, passes on its merged output and returns its exit code. Stops when cancelled."""


@dataclass(frozen=True, kw_only=True)
class Shell:
    sandbox: Sandbox = field(default_factory=Sandbox)
    read_only: ReadOnly = field(default_factory=dict)
    grants: Mapping[str, Grant] = field(default_factory=dict)
    workbench: Workbench | None = None
    masker: Masker | None = None
    """Left out, it masks the secrets of `grants`."""
    prefix: str = ""
    """Lines to run before every command."""
    on_spawn: Callable[[Command], Command] | None = None
    runner: Runner | None = None
    """Takes the sandbox's place, to run commands somewhere else."""

    def tool(self) -> Tool:
        # The tool holds to these rules by itself, so that leaving out the hook opens nothing.
        least = ApprovalPolicy(grants=self.grants, sandboxed=self._sandboxed)

        async def bash(
            context: ToolContext,
            command: str,
            timeout: Annotated[
                float, Field(gt=0, description="Seconds."), Unstated
            ] = DEFAULT_SECONDS,
            grant: str | None = None,
        ) -> ToolResult:
            least.check(context.call.model_copy(update={"name": "bash"}))
            with closing(_Progress(context.update)) as progress:
                result = await self.run(
                    command,
                    workspace=context.run.workspace,
                    grant=self.grants[grant] if grant else None,
                    timeout=timeout,
                    on_text=progress.add if context.run.listeners else None,
                )
            if result.details and result.details["exit_code"] is None:
                raise ToolError(result.content)
            return result

        made = tool(bash, description=self.description)
        if self.grants:
            return made
        # Shown an argument with no values, a model makes one up.
        offered = {k: v for k, v in made.parameters["properties"].items() if k != "grant"}
        return replace(made, parameters={**made.parameters, "properties": offered})

    async def run(
        self,
        text: str,
        *,
        workspace: Path | None = None,
        grant: Grant | None = None,
        timeout: float = DEFAULT_SECONDS,
        on_text: Callable[[str], None] | None = None,
    ) -> ToolResult:
        """Run a command, asking nobody. After a timeout, `details["exit_code"]` is None."""
        command = self._command(text, workspace, grant)
        output = Output(workspace, keep="tail", masker=self._masker)

        async def take(chunk: bytes) -> None:
            light = not output.would_spill(chunk)
            added = output.write(chunk) if light else await asyncio.to_thread(output.write, chunk)
            if added and on_text:
                on_text(added)

        code = None
        with closing(output):
            try:
                async with asyncio.timeout(timeout):
                    code = await (self.runner or self._in_sandbox)(command, take)
                ending = f"[Exit code {code}]" if code else ""
            except TimeoutError:
                ending = f"[Stopped after {timeout:g} s. Do less at once, or raise `timeout`.]"
            shown = output.finish()
        content = f"{shown.rstrip()}\n{ending}".lstrip("\n") if ending else shown or "(no output)"
        return ToolResult(content, details={"exit_code": code, "full_output_path": output.path})

    def finds(self, program: str) -> bool:
        """Whether a command has it on its path, if need be with a grant. It blocks."""
        paths = [environment(grant)["PATH"] for grant in (Grant(), *self.grants.values())]
        paths += [f"{self.workbench.folder}/bin"] if self.workbench else []
        paths += [] if self._sandboxed else os.get_exec_path()
        return shutil.which(program, path=":".join(paths)) is not None

    @property
    def _sandboxed(self) -> bool:
        return self.sandbox.mode != "none"

    @cached_property
    def _masker(self) -> Masker:
        secrets = (secret for grant in self.grants.values() for secret in grant.secrets())
        return self.masker or Masker(secrets)

    def _command(self, text: str, workspace: Path | None, grant: Grant | None) -> Command:
        if len(text.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError("The command is too long. Write it to a file and run that.")
        command = Command(
            text=f"{self.prefix}\n{text}" if self.prefix else text,
            workspace=workspace,
            read_only=self.read_only,
            grant=grant,
        )
        if grant and self._sandboxed:
            # Earlier commands may have planted a .curlrc in HOME or a .git/config in the folder.
            if grant.covers(text):
                command = replace(command, workspace=None)
            elif "HOME" not in grant.env:
                command = replace(command, env={"HOME": "/tmp"})
        return self.on_spawn(command) if self.on_spawn else command

    async def _in_sandbox(self, command: Command, on_output: process.OnOutput) -> int:
        async with (
            _RUNNING,
            self.sandbox.launch(
                ["bash", "--norc", "-c", "--", command.text],
                workspace=command.workspace,
                read_only=command.read_only,
                grant=command.grant,
                env=command.env,
                cwd=command.cwd,
                workbench=self.workbench,
            ) as launch,
        ):
            return await process.run(launch, on_output)

    @property
    def description(self) -> str:
        lines = ["Run a bash command in the workspace. Its processes end when it does."]
        if self._sandboxed:
            lines[0] += " It has no network, and only files in the workspace are kept."
        if self.workbench:
            lines.append(self.workbench.summary)
        else:
            lines[0] += " The operator's `pulsegate workbench` would add python, pandas and more."
        if self.grants:
            lines.append("`grant` adds access for one call, once a person approves:")
        for name, grant in self.grants.items():
            gives = [*grant.hosts, *(f"${key}" for key in grant.env), *map(str, grant.mounts)]
            lines.append(f"- {name}: {', '.join(gives)}")
            if grant.auto and self._sandboxed:
                lines[-1] += f". Run at once, alone and in an empty folder: {'; '.join(grant.auto)}"
        return "\n".join(lines)


class _Progress:
    """Reports the newest output, a few times a second at most."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._text = ""
        self._pause: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        self._text = (self._text + text[-UPDATE_CHARS:])[-UPDATE_CHARS:]
        if self._pause is None:
            self._send()

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()

    def _send(self) -> None:
        text, self._text, self._pause = self._text, "", None
        if text:
            self._report(text)
            self._pause = asyncio.get_running_loop().call_later(UPDATE_SECONDS, self._send)
