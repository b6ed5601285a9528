"""Print the sentences that a tenant can replace."""

import click


@click.command()
def command() -> None:
    """Print every built-in sentence, as a table to paste into the config and translate."""
    import tomli_w

    from gateway.config.sentences import built_in

    click.echo(tomli_w.dumps({"tenant_defaults": {"sentences": built_in()}}), nl=False)
