"""Build the Python and npm packages that commands find."""

from collections.abc import Sequence
from pathlib import Path

import click

from gateway.cli import shared
from gateway.problem import OperatorError


@click.command()
@shared.config_option
@click.option("--rebuild", is_flag=True, help="Also those that are up to date.")
@click.option("--prune", is_flag=True, help="Delete those that no tenant of the config has.")
@click.option(
    "--shared",
    "for_all",
    is_flag=True,
    help="Only the office set, inside Pulsegate's own installation, for every user of it.",
)
def command(path: Path | None, rebuild: bool, prune: bool, for_all: bool) -> None:
    """Build the office set, and each tenant's `packages`, under $XDG_CACHE_HOME/pulsegate.

    It needs no config. A running daemon takes them up within seconds.
    """
    from agent.workbench import building
    from agent.workbench.catalog import SHARED, folder_for
    from gateway.config.paths import find_config
    from gateway.features.workbench.feature import package_lists

    has_config = not for_all and (path or find_config())
    lists = package_lists(shared.config_at(path)) if has_config else []
    if prune and not has_config:
        raise OperatorError("--prune needs the config, to know which are in use. Give --config.")
    for folder in building.prune(lists) if prune else ():
        click.echo(f"Deleted {folder}")
    worked = [build(SHARED if for_all else folder_for(), again=rebuild)]
    worked += [build(folder_for(packages), packages, again=rebuild) for packages in lists]
    if not all(worked):
        raise OperatorError(
            "What failed is as it was, and Pulsegate works without it. Check the packages' names, "
            "and the index in pip's, uv's or npm's settings."
        )


def build(folder: Path, packages: Sequence[str] = (), *, again: bool = False) -> bool:
    """Show the work, and return whether it succeeded."""
    import asyncio

    from agent.packages import Installer, PackageError
    from agent.workbench.building import build_workbench

    name = f"the workbench with {', '.join(packages)}" if packages else "the office set"
    click.echo(f"Building {name}", err=True)
    installer = Installer(on_line=lambda line: click.echo(f"  {shared.printable(line)}", err=True))
    try:
        with shared.progress("Working"):
            asyncio.run(build_workbench(folder, packages, installer, again=again))
    except (PackageError, OSError) as error:
        click.echo(f"Could not build {name}: {str(error).splitlines()[0].rstrip(':')}", err=True)
        return False
    click.echo(f"Ready: {name}, in {folder}")
    return True
