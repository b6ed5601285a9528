"""Show heartbeats and their results, or wake one."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.features.heartbeats.service import HeartbeatView
    from gateway.features.heartbeats.state import LoggedRun


@click.command()
@click.argument("name", required=False)
@click.option("--wake", is_flag=True, help="Tick now.")
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(
    name: str | None, wake: bool, path: Path | None, tenant_name: str | None, as_json: bool
) -> None:
    """List the heartbeats. With a NAME, show its results, open problems and suppressions."""
    from gateway.config.values import suggestion
    from gateway.features.heartbeats.service import list_heartbeats, wake_heartbeat

    config = shared.config_at(path)
    if is_for_one := bool(tenant_name or name or wake):
        known = shared.tenant_named(config, tenant_name).all_heartbeats
        if wake and not name and len(known) == 1:
            (name,) = known
        if (name or wake) and name not in known:
            fault = f'There is no heartbeat "{name}".' if name else "Name the heartbeat to wake."
            raise OperatorError(f"{fault} {suggestion(name or '', known)}")

    async def work(gateway: "Gateway") -> None:
        tenants = list(gateway.config.tenants.values())
        if is_for_one:
            tenants = [shared.tenant_named(gateway.config, tenant_name)]
        if wake and name:
            if not await wake_heartbeat(gateway, tenants[0], name):
                raise OperatorError(f'A tick of "{name}" is already waiting or running.')
            click.echo(f"Queued a tick. `pulsegate heartbeats {name}` will show its result.")
            return
        views = [view for tenant in tenants for view in await list_heartbeats(gateway, tenant)]
        views = [gateway.config.named(view) for view in views if name in (None, view.name)]
        if as_json:
            shared.print_json(views)
        elif name:
            _print_one(views[0])
        else:
            headings = ["TENANT", "NAME", "NEXT", "OPEN", "LAST", "RESULT", "DELIVERY", "TEXT"]
            shared.print_table(headings, map(_summary, views))

    shared.attached(config, work)


def _summary(view: "HeartbeatView") -> list[object]:
    last = _run(view, view.runs[0]) if view.runs else ["never", "", "", ""]
    following = shared.local_time(view.next_at) if view.next_at else "not started"
    return [view.tenant, view.name, following, len(view.problems), *last]


def _run(view: "HeartbeatView", run: "LoggedRun") -> list[str]:
    result = f"{run.kind} ({run.skip_reason})" if run.skip_reason else run.kind
    times = f" x{run.times}" if run.times > 1 else ""
    sent = (f"{each.to}: {view.delivery.get(each.reference, 'expired')}" for each in run.deliveries)
    text = f"{run.error} {run.summary}".strip()
    return [shared.local_time(run.at), result + times, ", ".join(dict.fromkeys(sent)), text]


def _print_one(view: "HeartbeatView") -> None:
    def standing(problem: str) -> str:
        if (hush := view.hushes.get(problem)) is None:
            return "open"
        if hush.until is None:
            return f"acknowledged by {hush.by}"
        return f"snoozed until {shared.local_time(hush.until)}"

    shared.print_table(["RAN", "RESULT", "DELIVERY", "TEXT"], (_run(view, r) for r in view.runs))
    click.echo()
    shared.print_table(
        ["OPEN SINCE", "ID", "STATE", "PROBLEM"],
        ([shared.local_time(p.since), p.id, standing(p.id), p.text] for p in view.problems),
    )
    click.echo()
    shared.print_table(
        ["SUPPRESSED", "REASON", "TIMES", "TEXT"],
        ([shared.local_time(s.at), s.reason, s.times, s.text] for s in view.suppressions),
    )
