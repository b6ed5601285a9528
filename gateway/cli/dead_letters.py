"""List or resend what could not be delivered."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


@click.command()
@click.option("--resend", "chosen", metavar="ID", help='Send one again, or "all".')
@shared.config_option
@shared.only_tenant_option
@shared.json_option
def command(chosen: str | None, path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """List the messages that could not be delivered, or send them again."""
    from gateway.core.delivery.letters import resend

    config = shared.config_at(path, required=True)

    async def work(gateway: "Gateway") -> None:
        store, name_of = gateway.store, gateway.config.name_of
        tenants = shared.tenant_names(gateway.config, tenant_name)
        dead = [each for name in tenants for each in reversed(await store.outboxes.dead(name))]
        if chosen:
            letters = [each.letter for each in dead if chosen in ("all", each.letter.id)]
            if not letters and chosen != "all":
                raise OperatorError(f'There is no dead letter "{chosen}".')
            async with store.promising():
                sent = [await resend(store, letter.tenant, letter.id) for letter in letters]
            shared.report(as_json, f"Put back in the outbox: {sum(sent)}", resent=sum(sent))
        elif as_json:
            shared.print_json([gateway.config.named(each) for each in dead])
        else:
            shared.print_table(
                ["GIVEN UP", "ID", "TO", "REASON"],
                (
                    [shared.local_time(d.at), d.letter.id, name_of(d.letter.route), d.reason]
                    for d in dead
                ),
            )

    shared.attached(config, work)
