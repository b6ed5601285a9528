"""Write one archive of Redis and the files."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.ops.backup import Taken


@click.command()
@click.argument("target", default=".", type=click.Path(path_type=Path))
@shared.config_option
@shared.json_option
def command(target: Path, path: Path | None, as_json: bool) -> None:
    """Write one archive of Redis and the data folder. The daemon may keep running.

    TARGET is the file to write, or a folder for a file named by the time. The config and its
    secrets are not in the archive.
    """
    from gateway.ops.backup import back_up

    config = shared.config_at(path, required=True)
    if target.is_dir():
        target /= f"pulsegate-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    elif not target.parent.is_dir():
        raise OperatorError(f"There is no folder {target.parent}.")
    with shared.progress("Backing up") as advance:
        taken = shared.run_interruptibly(back_up(config.gateway, target, advance))
    report(taken, as_json)


def report(taken: "Taken", as_json: bool) -> None:
    if as_json:
        shared.print_json(taken)
        return
    for line in taken.left_out:
        click.echo(shared.printable(f"Left out {line}"), err=True)
    megabytes = taken.path.stat().st_size / 1e6
    click.echo(f"Wrote {taken.path}: {taken.keys} keys, {taken.files} files, {megabytes:.1f} MB.")
