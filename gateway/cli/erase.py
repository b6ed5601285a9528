"""Erase all that is stored about a person."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.app.installed import InstalledGateway
    from gateway.core.personal_data import Subject


@click.command()
@click.argument("person")
@click.option("--yes", "agreed", is_flag=True, help="Do not ask first.")
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(
    person: str, agreed: bool, path: Path | None, tenant_name: str | None, as_json: bool
) -> None:
    """Erase all that is stored about a person. It works with or without a running daemon.

    PERSON is a name from `people`, or an id such as telegram:1000.
    """
    from gateway.features.privacy.person import subject_typed
    from gateway.features.privacy.survey import Survey

    config = shared.config_at(path)

    async def look(gateway: "InstalledGateway") -> tuple["Subject", str]:
        tenant = shared.tenant_named(gateway.config, tenant_name)
        subject = await subject_typed(gateway, tenant, person)
        if agreed:
            return subject, ""
        survey = await Survey.of(gateway, subject.erasures())
        return subject, survey.told(tenant.say, in_private=True)

    subject, listing = shared.attached(config, look)
    tenant, who = subject.tenant, shared.printable(", ".join(subject.called))
    if not agreed:
        click.echo("\n".join(map(shared.printable, listing.splitlines())), err=True)
        question = f"Erase {who} from {tenant.label}? This cannot be undone."
        click.confirm(question, abort=True, err=True)
    shared.attached(config, lambda gateway: _erase(gateway, subject))
    remains = ["Backups made before now still hold their data."]
    if config.gateway.redis_url:
        remains.append("So may your Redis's own files, until it runs BGREWRITEAOF and BGSAVE.")
    if subject.names[0] in tenant.people:
        remains.append("They are still listed in the config.")
    if as_json:
        shared.print_json({"erased": subject.called, "remains": remains})
    else:
        click.echo("\n".join([f"Erased {who}.", *remains]))


async def _erase(gateway: "InstalledGateway", subject: "Subject") -> None:
    from gateway.features.privacy.orders import Orders
    from gateway.features.privacy.person import unpair
    from gateway.store.change import Change
    from gateway.store.personal_data import rewrite_log

    orders, tenant, change = Orders(gateway.store), subject.tenant.name, Change()
    for earlier, pending in (await orders.pending.all(tenant)).items():
        if pending.failure:
            orders.pending.delete(change, tenant, earlier)
    for erasure in subject.erasures():
        orders.give(change, tenant, erasure.session, erasure.order)
    await unpair(gateway, subject, change)
    await gateway.store.commit(change)
    with shared.progress("Erasing"):
        failures = await _finished(gateway, tenant)
        if gateway.config.gateway.redis_url is None:
            await rewrite_log(gateway.store)
    if failures:
        raise OperatorError(
            "\n".join(["Not everything was erased. Run this again after fixing:", *failures])
        )


async def _finished(gateway: "InstalledGateway", tenant: str) -> list[str]:
    """Wait for every order, and return the failures. With no worker, take their turns here."""
    from gateway.core.turns.runner import Runner
    from gateway.features.privacy.orders import KIND, Orders
    from gateway.ids import in_tenant
    from gateway.store.personal_data import must_answer_first

    store = gateway.store
    left: dict[str, str] = {}
    while True:
        orders = (await Orders(store).pending.all(tenant)).values()
        if not (waiting := {each.session for each in orders if not each.failure} - left.keys()):
            failures = left | {each.session: each.failure for each in orders if each.failure}
            return [f"  {session}: {failure}" for session, failure in failures.items()]
        if store.is_ours or not await store.reports.workers():
            await store.tick()
            for session in waiting:
                if await must_answer_first(store, tenant, session, KIND):
                    left[session] = "messages wait there. The daemon answers them, and then erases"
                else:
                    await Runner(gateway).take_turn(in_tenant(tenant, session))
        await asyncio.sleep(0.05)
