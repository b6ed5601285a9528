"""List a tenant's people, or hand one's data over."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_COLUMNS = ("name", "state", "was", "ids")


@click.group()
def command() -> None:
    """See who a tenant's people are, or hand one's data over. A rename needs no command."""


@command.command("list")
@shared.config_option
@shared.tenant_option
@shared.json_option
def list_them(path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Show everyone who has had a name, those who have left included."""
    from gateway.store.roster import Roster

    async def work(gateway: "Gateway") -> list[tuple[str, ...]]:
        tenant = shared.tenant_named(gateway.config, tenant_name)
        rows: list[tuple[str, ...]] = []
        for each in await Roster(gateway.store).people(tenant.name):
            state: str = each.standing if each.standing.endswith("listed") else "left"
            if (holder := tenant.holder_of(each.key)) != each.key:
                state = f"earlier history of {tenant.name_of(holder)}"
            name = tenant.name_of(each.key)
            rows.append((name, state, "" if each.name == name else each.name, " ".join(each.ids)))
        return rows

    rows = shared.attached(shared.config_at(path), work)
    if as_json:
        shared.print_json([dict(zip(_COLUMNS, row, strict=True)) for row in rows])
    else:
        shared.print_table([name.upper() for name in _COLUMNS], rows)


@command.command()
@click.argument("old")
@click.argument("new")
@shared.config_option
@shared.tenant_option
@shared.json_option
def move(old: str, new: str, path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Give all that is stored about OLD to NEW, such as after a new phone number.

    Each is a name or an id. Where a name has had new ids, give it twice. What NEW has had until
    now is set aside, and is not merged.
    """
    from gateway.core.identity.moves import move_person

    aside = shared.changing(
        shared.config_at(path),
        lambda it: move_person(it, shared.tenant_named(it.config, tenant_name), old, new),
    )
    more = f" What {new} had until now is kept as {aside}." if aside else ""
    words = f"{new} now has the history, memories, files and reminders of {old}.{more}"
    shared.report(as_json, words, old=old, new=new, set_aside=aside)
