"""Give up a chat's history files that are lost."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


@click.command()
@click.argument("session")
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(session: str, path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Give up a chat's history files that are lost for good, so that the rest can be used.

    SESSION is as in the notice, such as person:telegram:1000. No file that is there is changed.
    """
    from agent.sessions import LedgerError
    from gateway.store.ledger import RedisLedger, is_known

    async def write_off(gateway: "Gateway") -> int:
        tenant = await shared.present_or_former(gateway, tenant_name)
        if not await is_known(gateway.store, tenant.name, session):
            raise OperatorError(f"{tenant.label} has no chat {shared.printable(session)}.")
        try:
            return await RedisLedger(gateway.store, tenant.name, session).write_off()
        except LedgerError as error:
            advice = "A damaged file must be moved out of its folder first."
            raise OperatorError(f"{error} Nothing was changed. {advice}") from None

    count = shared.attached(shared.config_at(path), write_off)
    words = f"Gave up {count} rows. The chat goes on without them."
    shared.report(as_json, words if count else "Nothing is missing.", rows=count)
