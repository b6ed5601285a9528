"""Bring back a backup."""

from contextlib import closing
from pathlib import Path

import click

from gateway.cli import shared


@click.command()
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@shared.config_option
def command(archive: Path, path: Path | None) -> None:
    """Bring a backup back, into the config's data folder and Redis. Both must be empty."""
    from gateway.ops.restore import Backup

    config = shared.config_at(path, required=True)
    with closing(Backup(archive)) as backup, shared.progress("Restoring", backup.size) as advance:
        shared.run_interruptibly(backup.restore(config.gateway, advance))
    taken = shared.local_time(backup.manifest.taken.timestamp())
    click.echo(f"Restored the backup of {taken}. Next: pulsegate serve")
