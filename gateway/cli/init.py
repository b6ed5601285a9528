"""Write a config, and pair its first owner."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import click

from gateway.cli.shared import config_option

_USUAL = Path("pulsegate.toml")
_BOT_OPTIONS = (
    click.option(
        "--channel", help="telegram, slack, discord, matrix, teams, whatsapp, zoom, email or none."
    ),
    click.option(
        "--set",
        "pairs",
        multiple=True,
        metavar="KEY=VALUE",
        help="A channel's setting, such as token=123:abc. token='${NAME}' keeps it in a variable.",
    ),
    click.option("--public-url", metavar="URL", help="The address that webhooks come to."),
    click.option("--owner", metavar="ID", help="The first owner's id on the channel."),
    click.option("--owner-name", metavar="NAME", help="Their name under `people`."),
    click.option(
        "--pair/--no-pair",
        default=None,
        help="Wait for the owner to send the bot a code. Default: on a terminal, without --owner.",
    ),
    click.option("--no-check", is_flag=True, help="Do not try the model and the credentials."),
)


def bot_options(function: Callable[..., None]) -> Callable[..., None]:
    """Those that `tenant add` has too."""
    for option in reversed(_BOT_OPTIONS):
        function = option(function)
    return function


def settings_in(pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in each for each in pairs):
        raise click.UsageError("--set takes KEY=VALUE, such as token=123:abc.")
    return {key.strip(): value for key, _, value in (each.partition("=") for each in pairs)}


@click.command()
@config_option
@click.option("--tenant", default="home", show_default=True, help="The first tenant's name.")
@click.option("--model", help="Such as anthropic/claude-sonnet-5-5.")
@click.option("--api-key", help="Default: the provider's usual variable.")
@click.option("--api-base", metavar="URL", help="For an OpenAI-compatible server of your own.")
@bot_options
@click.option(
    "--workbench/--no-workbench",
    "builds",
    default=None,
    help="Build the workbench, for charts and documents. Default: ask on a terminal.",
)
@click.option("--force", is_flag=True, help="Replace an existing config, keeping it as .bak.")
def command(
    path: Path | None,
    tenant: str,
    channel: str | None,
    pairs: tuple[str, ...],
    public_url: str | None,
    owner: str | None,
    owner_name: str | None,
    pair: bool | None,
    builds: bool | None,
    no_check: bool,
    force: bool,
    **model: str | None,
) -> None:
    """Write a config, and pair its first owner. On a terminal it asks for what flags leave out.

    Secrets go in files of their own, in secrets/ beside the config, which only you can read.
    """
    from gateway.cli.init_questions import Interview
    from gateway.ops.first_config import FirstConfig, refuse_unless

    settings = settings_in(pairs)
    draft = FirstConfig(path or _USUAL, tenant)
    if os.path.lexists(draft.path):
        refuse_unless(force, draft.path)
    draft.gateway = {"public_url": public_url} if public_url else {}
    draft.model = {"model": "demo"}
    draft.config()  # No later question could put a wrong flag right.
    draft.model = {key: model[key] or "" for key in ("model", "api_base", "api_key") if model[key]}
    interview = Interview(draft, asks=sys.stdin.isatty(), tries=not no_check)
    interview.model()
    interview.channel(channel, settings)
    if draft.channel:
        interview.owner(owner, owner_name, pair)
    draft.config()
    click.echo(f"\nWrote {', '.join(map(str, reversed(draft.write(replace=force))))}.")
    interview.remind_of_people()
    _offer_workbench(builds, asks=interview.asks)
    place = [] if draft.path == _USUAL else ["--config", str(draft.path)]
    click.echo(f"Next: {shlex.join([_program(), 'serve' if draft.channel else 'chat', *place])}")


def _offer_workbench(builds: bool | None, *, asks: bool) -> None:
    from agent.workbench.catalog import find_workbench, folder_for
    from gateway.cli.workbench import build

    if find_workbench():
        return
    if builds is None and asks:
        question = "\nBuild the workbench now, for charts and documents? It takes about 400 MB"
        builds = click.confirm(question, default=True)
    if not (builds and build(folder_for())):
        click.echo(f"For charts and documents, run: {shlex.quote(_program())} workbench")


def _program() -> str:
    """As the user has to type it."""
    program = Path(sys.argv[0])
    if program.name != "pulsegate" or shutil.which("pulsegate") == str(program):
        return "pulsegate"
    return os.path.relpath(program) if program.is_relative_to(Path.cwd()) else str(program)
