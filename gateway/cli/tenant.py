"""Hand a tenant's data over."""

from pathlib import Path

import click

from gateway.cli import shared


@click.group()
def command() -> None:
    """Hand a tenant's data over. A rename needs no command."""


@command.command()
@click.argument("old")
@click.argument("new")
@shared.config_option
@shared.json_option
def move(old: str, new: str, path: Path | None, as_json: bool) -> None:
    """Give all that was stored for OLD, which has left the config, to NEW.

    Where a name has had new bots or tokens, give it twice. What NEW has had until now is set
    aside, and is not merged.
    """
    from gateway.core.identity.moves import move_tenant

    aside, notices = shared.attached(
        shared.config_at(path, required=True),
        lambda gateway: move_tenant(gateway, old, shared.tenant_named(gateway.config, new)),
    )
    words = f"{new} now has the data of {old}. What it had until now is kept as {aside}."
    words = " ".join([words, *notices])
    shared.report(as_json, words, old=old, new=new, set_aside=aside, notices=notices)
