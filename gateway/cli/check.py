"""Validate the config file."""

from pathlib import Path

import click

from gateway.cli.shared import config_at, config_option, json_option, print_json
from gateway.problem import OperatorError


@click.command()
@config_option
@json_option
def command(path: Path | None, as_json: bool) -> None:
    """Validate the config file, without contacting anything."""
    from gateway.app.installed import config_warnings

    config = config_at(path, required=True)
    if config.broken:
        raise OperatorError("\n".join(config.broken.values()))
    warnings = config_warnings(config)
    tenants = {
        name: {
            "model": config.models[tenant.model].model,
            "channels": {channel: sorted(bot.allow) for channel, bot in tenant.channels.items()},
            "people": {
                person: listed.model_dump(include={"role", "ids"})
                for person, listed in tenant.people.items()
            },
        }
        for name, tenant in config.tenants.items()
    }
    if as_json:
        print_json({"tenants": tenants, "warnings": warnings})
        return
    click.echo(f"{path or config.path} is valid.")
    for name, tenant in config.tenants.items():
        channels = ", ".join(tenant.channels) or "no channel"
        model = config.models[tenant.model].model
        click.echo(f"  {name}: {model}; {channels}; named people: {len(tenant.people)}")
    for warning in warnings:
        click.echo(f"Warning: {warning}")
