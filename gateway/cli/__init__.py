"""The `pulsegate` command. A command's module is imported only to run it, so help is quick."""

import gc
from importlib import import_module
from typing import Any

import click
from click.shell_completion import CompletionItem

from gateway.problem import OperatorError

# Each name, its module in this package, and its line in the help.
COMMANDS = {
    "init": ("init", "Write a config, and pair its first owner."),
    "serve": ("serve", "Run the daemon."),
    "worker": ("worker", "Run an extra worker on a shared Redis."),
    "chat": ("chat", "Chat in the terminal."),
    "check": ("check", "Validate the config file."),
    "doctor": ("doctor", "Try everything that the config names, and say what to fix."),
    "status": ("status", "Show workers, bots and waiting messages."),
    "trace": ("trace", "Show where a message is."),
    "pair": ("pair", "Let in a stranger by their code."),
    "people": ("people", "List a tenant's people, or hand one's data over."),
    "tenant": ("tenant", "Hand a tenant's data over."),
    "dead-letters": ("dead_letters", "List or resend what could not be delivered."),
    "heartbeats": ("heartbeats", "Show heartbeats and their results, or wake one."),
    "schedules": ("schedules", "List, pause or cancel schedules and reminders."),
    "tasks": ("tasks", "List, resume or cancel background tasks."),
    "usage": ("usage", "Show tokens and money spent."),
    "ingest": ("ingest", "Index a folder of documents."),
    "skills": ("skills", "Install a skill from git, or list or remove skills."),
    "export": ("export", "Write out all that is stored about a person."),
    "erase": ("erase", "Erase all that is stored about a person."),
    "backup": ("backup", "Write one archive of Redis and the files."),
    "restore": ("restore", "Bring back a backup."),
    "service": ("service", "Install the systemd unit."),
    "token": ("token", "Show the token for the console and the API."),
    "sentences": ("sentences", "Print the sentences that a tenant can replace."),
    "completion": ("completion", "Print the script for Tab completion in a shell."),
    "eval": ("evals", "Run eval scenarios."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = (name for name in COMMANDS if name.startswith(incomplete))
        commands = [CompletionItem(name, help=COMMANDS[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OperatorError as problem:
            raise click.ClickException(str(problem)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pulsegate")
def main() -> None:
    """An AI agent on WhatsApp, Slack, Telegram and Zoom that loses no message."""
    # At the usual 700, collections slow every import, and a full one holds every webhook up.
    gc.set_threshold(20_000)
