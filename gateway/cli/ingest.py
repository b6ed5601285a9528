"""Index a folder of documents."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from agent.documents import Report
    from gateway.app.installed import InstalledGateway


@click.command()
@click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
)
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(folder: Path, path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Copy a folder's documents into the tenant's knowledge, and index them.

    Exits 1 if a file could not be read. The others are indexed all the same.
    """
    config = shared.config_at(path)
    tenant = shared.tenant_named(config, tenant_name)
    knowledge = tenant.knowledge.folder(config.tenant_dir(tenant.name)).resolve()
    data_dir = config.gateway.data_dir.resolve()
    in_place = folder.is_relative_to(knowledge)
    if not in_place and (data_dir.is_relative_to(folder) or knowledge.is_relative_to(folder)):
        raise OperatorError(
            f"{folder} holds Pulsegate's own data. Name the folder of the documents."
        )
    source = None if in_place else folder
    report = shared.attached(config, lambda gateway: _ingest(gateway, tenant.name, source))
    if as_json:
        shared.print_json(report)
    else:
        for problem in report.problems:
            click.echo(shared.printable(problem), err=True)
        click.echo(
            f"Added {len(report.added)}, changed {len(report.changed)}, unchanged "
            f"{report.unchanged}, skipped {len(report.problems)}, in {knowledge}."
        )
    if report.problems:
        raise click.exceptions.Exit(1)


async def _ingest(gateway: "InstalledGateway", name: str, source: Path | None) -> "Report":

    tenant = shared.tenant_named(gateway.config, name)
    bars: list[Callable[[int], None]] = []
    with ExitStack() as stack:

        def step(name: str, number: int, total: int) -> None:
            if not bars:
                bars.append(stack.enter_context(shared.progress("Indexing", total)))
            bars[0](int(number > 1))

        async with gateway.services.indexes.of(tenant) as shelf:
            knowledge = shelf.knowledge
            report = await (knowledge.add_folder(source, step) if source else knowledge.sync(step))
            if not await knowledge.index.embed_pending():
                report.problems.append("The embedder failed. Keywords serve until it is back.")
    return report
