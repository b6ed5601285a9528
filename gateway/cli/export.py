"""Write out all that is stored about a person."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.config.schema import Config
    from gateway.core.gateway import Gateway
    from gateway.core.personal_data import Subject


@click.command()
@click.argument("person")
@click.option(
    "--output", type=click.Path(path_type=Path), metavar="FILE", help="Default: ./PERSON.zip."
)
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(
    person: str, output: Path | None, path: Path | None, tenant_name: str | None, as_json: bool
) -> None:
    """Write all that is stored about a person to a zip file.

    PERSON is a name from `people`, or an id such as telegram:1000. With --json the records are
    printed instead, without the files.
    """
    from agent.sessions import LedgerError
    from gateway.features.privacy.export import Export, export_of, write_archive
    from gateway.features.privacy.person import subject_typed

    config = shared.config_at(path)

    async def gather(gateway: "Gateway") -> tuple["Config", "Subject", Export]:
        tenant = await shared.present_or_former(gateway, tenant_name)
        subject = await subject_typed(gateway, tenant, person)
        try:
            return gateway.config, subject, await export_of(gateway, subject)
        except LedgerError as error:
            raise OperatorError(str(error)) from None

    config, subject, export = shared.attached(config, gather)
    if as_json:
        shared.print_json(export.records)
        return
    output = output or Path(re.sub(r"[^\w+-]", "-", subject.called[0]) + ".zip")
    try:
        file = open(output, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except OSError as error:
        raise OperatorError(
            f"Cannot write {output}: {error.strerror}. Name another with --output."
        ) from None
    try:
        with file:
            files = write_archive(file, config.tenant_dir(subject.tenant.name), export)
    except OSError as error:
        output.unlink()
        raise OperatorError(f"The export failed, and no file is left: {error}") from None
    messages = sum(map(len, export.records["conversations"].values()))
    click.echo(f"Wrote {output}. Messages: {messages}. Files: {files}.")
