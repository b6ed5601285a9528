"""Show where a message is."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.store.reports import Trace

_LISTED = 20


@click.command()
@click.argument("what", required=False)
@shared.config_option
@shared.only_tenant_option
@shared.json_option
def command(what: str | None, path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Show where a message is. Messages can be traced for 48 hours.

    WHAT is a reference, as in an apology or the log, or a sender such as telegram:1000 or ada.
    Without it, the latest messages are listed.
    """
    config = shared.config_at(path)
    traces = shared.attached(config, lambda gateway: _find(gateway, tenant_name, what))
    if what and not traces:
        raise OperatorError(f'No message from the last 48 hours matches "{what}".')
    if as_json:
        shared.print_json(traces)
    elif traces and traces[0].reference == what:
        _print_path(traces[0])
    else:
        shared.print_table(
            ["ARRIVED", "REFERENCE", "TENANT", "SENDER", "STATE", "DETAIL"],
            (
                [shared.local_time(t.arrived), t.reference, t.tenant, t.sender, t.state, t.detail]
                for t in traces
            ),
        )


async def _find(gateway: "Gateway", only: str | None, what: str | None) -> list["Trace"]:
    from gateway.store.change import RECENT_MESSAGES

    config, reports = gateway.config, gateway.store.reports
    tenants = shared.tenant_names(config, only)
    if what and (exact := await reports.traces([what])):
        return [config.named(trace) for trace in exact]
    traces = [
        config.named(trace)
        for tenant in tenants
        for trace in await reports.recent(tenant, RECENT_MESSAGES if what else _LISTED)
        if what is None or trace.is_from(config.tenants[tenant].naming.by_name.get(what, what))
    ]
    return sorted(traces, key=lambda trace: trace.arrived, reverse=True)[:_LISTED]


def _print_path(trace: "Trace") -> None:
    click.echo(shared.printable(f"{trace.reference}: {trace.state} {trace.detail}".strip()))
    click.echo(shared.printable(f"From {trace.sender} in {trace.tenant}/{trace.session}"))
    path = [(at, state) for state, at in trace.times.items()]
    for step in json.loads(trace.steps):
        path.append((step.pop("at"), ", ".join(f"{name} {value}" for name, value in step.items())))
    path.sort(key=lambda stage: stage[0])
    rows = ([shared.local_time(at), f"+{at - trace.arrived:.3f} s", what] for at, what in path)
    shared.print_table(["TIME", "AFTER", "STEP"], rows)
