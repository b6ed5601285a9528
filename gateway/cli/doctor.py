"""Try everything that the config names, and say what to fix."""

from pathlib import Path

import click

from gateway.cli import shared
from gateway.problem import OperatorError

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@shared.config_option
@shared.only_tenant_option
@shared.json_option
def command(path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Try everything that the config names, and say what to fix. Exits with 1 if anything fails.

    Each chat model gets an owner's request, and each MCP server is started.
    A running daemon is not disturbed.
    """
    import asyncio

    from gateway.app.installed import install
    from gateway.ops.doctor import Doctor
    from gateway.ops.findings import failed

    try:
        config = shared.config_at(path, required=True)
    except OperatorError as problem:
        findings = [failed("config", str(problem))]
    else:
        doctor = Doctor(config, shared.tenant_names(config, tenant_name), install)
        with shared.progress("Checking", len(doctor.checks())) as advance:
            findings = asyncio.run(doctor.examine(advance))
    is_well = all(finding.state != "failed" for finding in findings)
    if as_json:
        shared.print_json({"ok": is_well, "findings": findings})
    else:
        for finding in findings:
            state = click.style(f"{finding.state:<8}", fg=_COLOURS[finding.state])
            lines = f"{finding.subject}: {finding.what}".splitlines()
            lines += [f"Fix: {finding.fix}"] if finding.fix else []
            click.echo(state + f"\n{'':8}".join(map(shared.printable, lines)))
    if not is_well:
        raise SystemExit(1)
