"""Show workers, bots and waiting messages."""

from pathlib import Path
from typing import Any

import click

from gateway.cli import shared

_COLUMNS = {
    "RUNNING": "running",
    "WAITING": "waiting",
    "UNDELIVERED": "undelivered",
    "DEAD": "dead_letters",
}


@click.command()
@shared.config_option
@shared.json_option
def command(path: Path | None, as_json: bool) -> None:
    """Show workers, bots and waiting messages. The exit status is 1 if nothing is running."""
    from gateway.ops.status import status

    found = shared.attached(shared.config_at(path, required=True), status)
    if as_json:
        shared.print_json(found)
    else:
        _print(found)
    if not found["workers"]:
        raise SystemExit(1)


def _print(found: dict[str, Any]) -> None:
    from gateway.features.mcp.health import is_down

    click.echo(f"Workers: {found['workers']}" if found["workers"] else "Pulsegate is not running.")
    rows = (
        [
            name,
            *(tenant["load"][field] for field in _COLUMNS.values()),
            "; ".join(f"{bot}: {state}" for bot, state in tenant["bots"].items()),
        ]
        for name, tenant in found["tenants"].items()
    )
    shared.print_table(["TENANT", *_COLUMNS, "BOTS"], rows)
    for name, tenant in found["tenants"].items():
        for server, state in tenant["servers"].items():
            if is_down(state):
                click.echo(shared.printable(f"{name}'s MCP server {server} is down: {state}"))
    for name, fault in found["broken"].items():
        click.echo(f"{name} is not shown, because {fault}")
