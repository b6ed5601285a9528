"""List, pause or cancel schedules and reminders."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from gateway.cli import shared

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.features.schedules.service import Action
    from gateway.store.schedules import Job


@click.command()
@click.argument("action", type=click.Choice(["list", "pause", "resume", "cancel"]), default="list")
@click.argument("job_id", metavar="[ID]", required=False)
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(
    action: "Action | Literal['list']",
    job_id: str | None,
    path: Path | None,
    tenant_name: str | None,
    as_json: bool,
) -> None:
    """List everyone's schedules and reminders, or pause, resume or cancel one."""
    from gateway.features.schedules.service import change_schedule, list_schedules

    if (action == "list") != (job_id is None):
        raise click.UsageError("pause, resume and cancel each take an ID, and list takes none.")
    config = shared.config_at(path)

    async def work(gateway: "Gateway") -> list["Job"]:
        if action == "list":
            tenants = shared.tenant_names(gateway.config, tenant_name)
            jobs = [job for name in tenants for job in await list_schedules(gateway, name)]
        else:
            tenant = shared.tenant_named(gateway.config, tenant_name).name
            jobs = [await change_schedule(gateway, tenant, job_id or "", action)]
        return [gateway.config.named(job) for job in jobs]

    jobs = (shared.attached if action == "list" else shared.changing)(config, work)
    if as_json:
        shared.print_json(jobs)
    elif action == "cancel":
        click.echo(f"Cancelled {job_id}.")
    else:
        headings = [
            "TENANT",
            "ID",
            "PERSON",
            "KIND",
            "WHEN",
            "NEXT",
            "LAST RUN",
            "DELIVERY",
            "TEXT",
        ]
        shared.print_table(headings, map(_row, jobs))


def _row(job: "Job") -> list[str]:
    from gateway.core.people.phrasing import span
    from gateway.features.schedules.descriptions import local_time

    timing, last = job.timing, job.last
    when = timing.cron or (f"every {span(timing.every)}" if timing.every else "once")
    due = local_time(timing, job.next_run) if job.next_run else "paused" if job.paused else "-"
    results = [last.run, last.delivery] if last else ["-", "-"]
    return [job.tenant, job.id, job.person, job.kind, when, due, *results, job.gist]
