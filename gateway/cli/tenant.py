"""List, add, export and delete tenants."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import restore, shared
from gateway.cli.init import bot_options, settings_in
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


@click.group()
def command() -> None:
    """List, add, export and delete tenants. A rename needs no command."""


command.add_command(restore.command, "restore")


@command.command("list")
@shared.config_option
@shared.json_option
def list_(path: Path | None, as_json: bool) -> None:
    """List every tenant, with those that have left the config and whose data is still here."""

    async def read(gateway: "Gateway") -> list[dict[str, object]]:
        rows = []
        for record in await gateway.identities.roster.tenants():
            tenant = gateway.config.tenants.get(record.key)
            state = "active" if tenant else "stopped" if record.standing == "listed" else "removed"
            row: dict[str, object] = {
                "name": record.folder,
                "state": "half deleted" if record.is_deleted else state,
                "channels": list(tenant.channels) if tenant else [],
                "owners": [*map(tenant.name_of, tenant.owners)] if tenant else [],
            }
            rows += [] if record.state == "deleted" else [row]
        return sorted(rows, key=lambda row: str(row["name"]))

    rows = shared.attached(shared.config_at(path, required=True), read)
    if as_json:
        shared.print_json(rows)
        return
    cells = ([", ".join(v) or "-" if isinstance(v, list) else v for v in r.values()] for r in rows)
    shared.print_table(["TENANT", "STATE", "CHANNELS", "OWNERS"], cells)


@command.command()
@click.argument("name")
@shared.config_option
@click.option("--model", metavar="NAME", help="A table under [models]. Default: the usual one.")
@click.option("--instructions", metavar="TEXT", help="The agent's standing instructions.")
@bot_options
def add(
    name: str,
    path: Path | None,
    channel: str | None,
    pairs: tuple[str, ...],
    public_url: str | None,
    owner: str | None,
    owner_name: str | None,
    pair: bool | None,
    no_check: bool,
    **keys: str | None,
) -> None:
    """Add a tenant to the config. On a terminal it asks for what flags leave out.

    A running daemon starts it within seconds. Secrets go in secrets/ beside the config.
    """
    from gateway.cli.init_questions import TenantInterview
    from gateway.config.values import check_name
    from gateway.ops.new_tenant import NewTenant

    config = shared.config_at(path, required=True)
    if name.casefold() in map(str.casefold, [*config.tenants, *config.broken]):
        raise OperatorError(f'There is a tenant "{name}" already. Pick another name.')
    try:
        check_name(name)
    except ValueError as error:
        raise OperatorError(f'"{name}" will not do: {error}.') from None
    known = config.gateway.public_url
    if public_url and known and public_url.rstrip("/") != known:
        raise OperatorError(f"gateway.public_url is {known}, for all tenants. Change it there.")
    assert config.path
    draft = NewTenant(config.path, name, existing=config, keys={k: v for k, v in keys.items() if v})
    draft.gateway = {"public_url": url} if (url := known or public_url) else {}
    interview = TenantInterview(draft, asks=sys.stdin.isatty(), tries=not no_check)
    interview.model()
    interview.channel(channel, settings_in(pairs))
    if draft.channel:
        interview.owner(owner, owner_name, pair)
    draft.config()
    click.echo(f"\nWrote {', '.join(map(str, reversed(draft.write())))}.")
    interview.owner_once_running(owner_name)
    interview.remind_of_people()
    click.echo(f"Its console token is in {draft.token_file}. A running daemon starts {name} now.")


@command.command()
@click.argument("name")
@click.option(
    "--output", type=click.Path(path_type=Path), metavar="FILE", help="Default: ./NAME-TIME.zip."
)
@shared.config_option
@shared.json_option
def export(name: str, output: Path | None, path: Path | None, as_json: bool) -> None:
    """Write all of a tenant's data to one archive, which `restore` takes in any installation."""
    from gateway.cli.backup import report
    from gateway.ops.backup import back_up
    from gateway.ops.tenant_archive import part_for

    config = shared.config_at(path, required=True)
    if output is None or output.is_dir():
        output = (output or Path()) / f"{name}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    part = shared.attached(config, lambda gateway: part_for(gateway, name))
    with shared.progress("Exporting") as advance:
        report(shared.run_interruptibly(back_up(config.gateway, output, advance, part)), as_json)


@command.command()
@click.argument("name")
@click.option("--yes", "agreed", is_flag=True, help="Do not ask first.")
@shared.config_option
@shared.json_option
def delete(name: str, agreed: bool, path: Path | None, as_json: bool) -> None:
    """Delete a tenant's data and its table in the config. Only its usage totals stay."""
    from gateway.core.identity.former_tenants import tenant_on_record
    from gateway.ops.tenant_deletion import delete_tenant

    config = shared.config_at(path, required=True)
    if not agreed:
        shared.attached(config, lambda gateway: tenant_on_record(gateway, name))
        question = f"Delete {name}, with all its conversations and files? This cannot be undone."
        click.confirm(question, abort=True, err=True)
        config = shared.config_at(path, required=True)  # It may have changed meanwhile.
    with shared.progress("Deleting"):
        remains = shared.changing(config, lambda gateway: delete_tenant(gateway, name))
    if as_json:
        shared.print_json({"deleted": name, "remains": remains})
    else:
        click.echo("\n".join([f"Deleted {name}. Its usage totals stay.", *remains]))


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

    aside, notices = shared.changing(
        shared.config_at(path, required=True),
        lambda gateway: move_tenant(gateway, old, shared.tenant_named(gateway.config, new)),
    )
    words = f"{new} now has the data of {old}. What it had until now is kept as {aside}."
    words = " ".join([words, *notices])
    shared.report(as_json, words, old=old, new=new, set_aside=aside, notices=notices)
