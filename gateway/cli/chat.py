"""Chat in the terminal."""

from pathlib import Path

import click

from gateway.cli.shared import attached, config_at, config_option, tenant_named, tenant_option


@click.command()
@config_option
@tenant_option
@click.option("--as", "person", default="operator", help="Chat as one of the tenant's people.")
def command(path: Path | None, tenant_name: str | None, person: str) -> None:
    """Chat in the terminal, through a running daemon or else on its own.

    Piped input is one message a line. The exit status is 1 if any of them failed.
    """
    from gateway.app.terminal_chat import chat

    config = config_at(path)
    if not attached(config, lambda it: chat(it, tenant_named(it.config, tenant_name), person)):
        raise SystemExit(1)
