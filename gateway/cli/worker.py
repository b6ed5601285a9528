"""Run an extra worker on a shared Redis."""

from pathlib import Path

import click

from gateway.cli.serve import run, supervised_option
from gateway.cli.shared import config_option


@click.command()
@config_option
@supervised_option
def command(path: Path | None, supervised: bool) -> None:
    """Take turns and send replies for the daemons on a shared Redis. Takes in no messages."""
    run(path, listens=False, supervised=supervised)
