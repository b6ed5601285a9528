"""Let in a stranger by their code."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.core.people.pairing import PairingRequest
    from gateway.records import Role

_COLUMNS = ("tenant", "id", "name", "state", "code")


@click.command()
@click.argument("code", required=False)
@click.option("--role", type=click.Choice(["guest", "member"]), default="guest", show_default=True)
@click.option("--revoke", metavar="ID", help="Shut out a paired id, such as telegram:1000.")
@shared.config_option
@shared.only_tenant_option
@shared.json_option
def command(
    code: str | None,
    role: "Role",
    revoke: str | None,
    path: Path | None,
    tenant_name: str | None,
    as_json: bool,
) -> None:
    """Let in whoever was given CODE. Without it, list who is waiting and who is paired."""
    if code and revoke:
        raise click.UsageError("Give a code or --revoke, not both.")
    config = shared.config_at(path, required=True)
    if revoke:
        # One id can be paired with several tenants.
        tenant = shared.tenant_named(config, tenant_name).name
        warning = shared.changing(config, lambda gateway: _revoke(gateway, tenant, revoke))
        words = f"{revoke} is no longer paired. {warning}".strip()
        shared.report(as_json, words, tenant=tenant, id=revoke, still_let_in=bool(warning))
    elif code:
        tenant, who = shared.changing(
            config, lambda gateway: _let_in(gateway, tenant_name, code, role)
        )
        words = f"{who.name} ({who.id}) is let in to {tenant} as a {role}."
        shared.report(as_json, words, tenant=tenant, id=who.id, role=role)
    else:
        rows = shared.attached(config, lambda gateway: _everyone(gateway, tenant_name))
        if as_json:
            shared.print_json([dict(zip(_COLUMNS, row, strict=True)) for row in rows])
        else:
            shared.print_table([name.upper() for name in _COLUMNS], rows)


async def _revoke(gateway: "Gateway", tenant: str, who: str) -> str:
    """Return a warning, if they can still chat."""
    from gateway.core.people.pairing import why_still_in

    pairing, settings = gateway.pairing, shared.tenant_named(gateway.config, tenant)
    if not await pairing.revoke(settings, who):
        raise OperatorError(f"{who} is not paired. `pulsegate pair` lists who is.")
    return why_still_in(settings, who)


async def _let_in(
    gateway: "Gateway", only: str | None, code: str, role: "Role"
) -> tuple[str, "PairingRequest"]:

    for name in shared.tenant_names(gateway.config, only):
        if who := await gateway.pairing.approve(gateway.config.tenants[name], code, role):
            return gateway.config.name_of(name), who
    raise OperatorError("No such code is waiting. A code lasts an hour.")


async def _everyone(gateway: "Gateway", only: str | None) -> list[tuple[str, ...]]:

    rows: list[tuple[str, ...]] = []
    for tenant in shared.tenant_names(gateway.config, only):
        name = gateway.config.name_of(tenant)
        for code, each in (await gateway.pairing.waiting(tenant)).items():
            rows.append((name, each.id, each.name, "waiting", code))
        for who, paired in (await gateway.people.paired.all(tenant)).items():
            rows.append((name, who, paired.name, paired.role, ""))
    return rows
