"""The `pulsegate` command.

Each file here is the command of its name, and its docstring is that command's line in the help.
It is imported only to run it, so help is quick.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from gateway.app import collector
from gateway.problem import OperatorError

_FOLDER = Path(__file__).parent
_NOT_COMMANDS = ("__init__", "init_questions", "shared")
_ORDER = (
    *("init", "serve", "worker", "chat", "check", "doctor", "status", "trace"),
    *("pair", "people", "tenant", "dead-letters", "heartbeats", "schedules", "tasks", "usage"),
    *("ingest", "skills", "workbench", "export", "erase", "backup", "restore", "service", "token"),
    *("sentences", "completion", "eval"),
)
"""In the help. Any others follow by name."""


def command_files() -> dict[str, Path]:
    files = (file for file in sorted(_FOLDER.glob("*.py")) if file.stem not in _NOT_COMMANDS)
    found = {file.stem.replace("_", "-"): file for file in files}
    return {name: found[name] for name in _ORDER} | found


def _summaries(beginning: str = "") -> list[tuple[str, str]]:
    return [
        (name, ast.get_docstring(ast.parse(file.read_bytes())) or "")
        for name, file in command_files().items()
        if name.startswith(beginning)
    ]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(command_files())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (file := command_files().get(cmd_name)) is None:
            return None
        command: click.Command = import_module(f"{__name__}.{file.stem}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(_summaries())

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        commands = [CompletionItem(name, help=text) for name, text in _summaries(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OperatorError as problem:
            raise click.ClickException(str(problem)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pulsegate")
def main() -> None:
    """An AI agent on WhatsApp, Slack, Telegram, Discord, Matrix, Teams, email and Zoom."""
    collector.collect_less_often()
