"""Show the token for the console and the API."""

from pathlib import Path

import click

from gateway.cli.shared import config_at, config_option


@click.command()
@config_option
@click.option("--new", is_flag=True, help="Print a fresh one, for `console_token` or `api_tokens`.")
def command(path: Path | None, new: bool) -> None:
    """Show the operator's token for the console, the API and /metrics."""
    from gateway.config.console import admin_token, new_token

    if new:
        click.echo(new_token())
        return
    settings = config_at(path, required=True).gateway
    click.echo(admin_token(settings.admin_token, settings.data_dir))
