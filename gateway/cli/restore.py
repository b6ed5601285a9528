"""Bring back a backup, or one tenant's export."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared

if TYPE_CHECKING:
    from gateway.config.schema import Config


@click.command()
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@shared.config_option
def command(archive: Path, path: Path | None) -> None:
    """Bring a backup back, into the config's data folder and Redis. Both must be empty.

    One tenant's export joins the tenants that are here instead. The daemon may keep running.
    """
    from gateway.ops.restore import Backup

    config = shared.config_at(path, required=True)
    with closing(Backup(archive)) as backup, shared.progress("Restoring", backup.size) as advance:
        if backup.manifest.tenant:
            _join(config, archive, advance)
            return
        shared.run_interruptibly(backup.restore(config.gateway, advance))
    taken = shared.local_time(backup.manifest.taken.timestamp())
    click.echo(f"Restored the backup of {taken}. Next: pulsegate serve")


def _join(config: "Config", path: Path, advance: Callable[[int], None]) -> None:
    from gateway.ops.tenant_archive import TenantArchive

    with closing(TenantArchive(path)) as archive:
        record = shared.changing(config, lambda gateway: archive.join(gateway, advance))
    name, table = archive.label.tenant.name, archive.label.table
    if record.has_remote_memory and record.key != archive.label.tenant.key:
        click.echo(f"Its memories on another server stay under the key {archive.label.tenant.key}.")
    if record.standing == "listed":
        click.echo(f"Restored {name}. It is {record.name} in the config, so it runs.")
        return
    if name in config.tenants:
        click.echo(
            f"Restored {name}, and set it aside: the config's {name} is known by other bots or "
            "tokens, or has data of its own. It runs once the config has its bots or tokens under "
            f"another name. To give it to a tenant that has others, run "
            f"`pulsegate tenant move {record.folder} NAME`."
        )
    else:
        click.echo(f"Restored {name}. It runs once the config has it, with its bots or tokens.")
    if table:
        lines = map(shared.printable, table.splitlines())
        click.echo("\n".join(["Its table was this, with secrets masked:", "", *lines]))
