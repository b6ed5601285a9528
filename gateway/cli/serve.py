"""Run the daemon."""

import os
import signal
from functools import partial
from pathlib import Path

import click

from gateway.app import collector
from gateway.cli.shared import attached, config_at, config_option
from gateway.problem import OperatorError

supervised_option = click.option(
    "--supervised", is_flag=True, help="Exit with status 1 once only a restart can help."
)


@click.command()
@config_option
@supervised_option
def command(path: Path | None, supervised: bool) -> None:
    """Run the daemon. SIGTERM or Ctrl-C lets running turns finish first. SIGHUP reloads."""
    run(path, listens=True, supervised=supervised)


def run(path: Path | None, *, listens: bool, supervised: bool) -> None:
    # Until its handler is set, SIGHUP would kill us. A change in that time is noticed anyway.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    collector.begin_start_up()
    from gateway.app.process import run_until_signalled
    from gateway.app.recycling import start_afresh

    config = config_at(path, required=True)
    if not listens and config.gateway.redis_url is None:
        raise OperatorError(
            "A worker needs gateway.redis_url. Without it, `pulsegate serve` does all the work."
        )
    work = partial(run_until_signalled, listens=listens, supervised=supervised)
    environment = dict(os.environ)  # As it was given: libraries add to it.
    comes_back = attached(config, work, alone=listens)
    if comes_back():
        start_afresh(environment)
