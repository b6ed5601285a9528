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
    from gateway.store.change import Change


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
        tenant = await shared.present_or_former(gateway, tenant_name)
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
    elsewhere = shared.changing(config, lambda gateway: _erase(gateway, subject))
    remains = ["Backups made before now still hold their data.", *elsewhere]
    if config.gateway.redis_url:
        remains.append(
            "So may the files of Redis and each replica, until it runs BGREWRITEAOF and BGSAVE."
        )
    written = config.tenants.get(tenant.label)
    if written and tenant.name_of(subject.names[0]) in written.people:
        remains.append("They are still listed in the config.")
    if as_json:
        shared.print_json({"erased": subject.called, "remains": remains})
    else:
        click.echo("\n".join([f"Erased {who}.", *remains]))


async def _erase(gateway: "InstalledGateway", subject: "Subject") -> list[str]:
    """Return what could not be reached."""
    from gateway.features.privacy.orders import Orders
    from gateway.features.privacy.person import unpair
    from gateway.store.change import Change
    from gateway.store.log_rewrites import rewrite_log

    orders, tenant, change = Orders(gateway.store), subject.tenant.name, Change()
    is_former = tenant not in gateway.config.tenants
    elsewhere = await _take_over(gateway, subject, change) if is_former else []
    for earlier, pending in (await orders.pending.all(tenant)).items():
        if pending.failure:
            orders.pending.delete(change, tenant, earlier)
    for erasure in subject.erasures():
        orders.give(change, tenant, erasure.session, erasure.order)
    await unpair(gateway, subject, change)
    await gateway.store.commit(change)
    with shared.progress("Erasing"):
        failures = await _finished(gateway, tenant, alone=is_former)
        if gateway.config.gateway.redis_url is None:
            await rewrite_log(gateway.store)
    if failures:
        raise OperatorError(
            "\n".join(["Not everything was erased. Run this again after fixing:", *failures])
        )
    return elsewhere


async def _take_over(
    gateway: "InstalledGateway", subject: "Subject", change: "Change"
) -> list[str]:
    """A daemon would refuse the turns of a tenant that it does not have, so it must leave them."""
    from gateway.core.identity.departures import release_everywhere
    from gateway.core.identity.former_tenants import tenant_on_record
    from gateway.ops.tenant_deletion import set_state

    tenant = subject.tenant
    record = await tenant_on_record(gateway, tenant.label)
    await set_state(gateway, record, record.state or "dormant")
    await release_everywhere(gateway, tenant.name)
    await shared.present_or_former(gateway, tenant.label)
    for erasure in subject.erasures():
        gateway.store.mailboxes.stop(change, tenant.name, erasure.session)
    remote = (
        "So does the server that had its memories or vectors, whose address left with its table."
    )
    return [remote] if record.has_remote_memory else []


async def _finished(gateway: "InstalledGateway", tenant: str, *, alone: bool) -> list[str]:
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
        if alone or store.is_ours or not await store.reports.workers():
            await store.tick()
            for session in waiting:
                if await must_answer_first(store, tenant, session, KIND):
                    left[session] = "messages wait there. The daemon answers them, and then erases"
                else:
                    await Runner(gateway).take_turn(in_tenant(tenant, session))
        await asyncio.sleep(0.05)
