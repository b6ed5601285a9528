"""Install, list or connect MCP servers."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from agent.mcp import McpServer
    from gateway.app.installed import InstalledGateway
    from gateway.config.schema import Config
    from gateway.config.tenant import Tenant

Row = dict[str, Any]


@click.group()
def command() -> None:
    """Install, list or connect MCP servers. A running daemon needs no restart."""
    logging.disable(logging.WARNING)  # The table says it all.


@command.command("list")
@shared.config_option
@shared.only_tenant_option
@shared.json_option
def list_them(path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Try each server, and show how it is. The exit status is 1 if one is down."""
    config = shared.config_at(path, required=True)
    _show(shared.attached(config, lambda gateway: _tried(gateway, tenant_name)), as_json)


@command.command()
@click.argument("names", nargs=-1)
@click.option("--upgrade", is_flag=True, help="Pin the newest versions that the entries allow.")
@click.option("--run-scripts", is_flag=True, help="Let packages build themselves, with no sandbox.")
@shared.config_option
@shared.only_tenant_option
@shared.json_option
def install(
    names: tuple[str, ...],
    upgrade: bool,
    run_scripts: bool,
    path: Path | None,
    tenant_name: str | None,
    as_json: bool,
) -> None:
    """Download and pin the servers that npx or uvx would, or only those NAMES, and try them."""
    import asyncio

    from agent.mcp import McpError
    from agent.packages import Installer, PackageError
    from gateway.features.mcp.folders import kept_apart, pins_of

    config = shared.config_at(path, required=True)
    config.gateway.data_dir.mkdir(0o700, parents=True, exist_ok=True)
    chosen = list(_chosen(config, tenant_name, names))
    packages = {server.package: name for _, name, server in chosen if server.package}
    pins, failed = pins_of(config), False
    for package, name in packages.items():
        click.echo(shared.printable(f"Installing {name}"), err=True)
        try:
            asyncio.run(
                pins.install(package, Installer(), upgrade=upgrade, run_scripts=run_scripts)
            )
        except (PackageError, McpError, OSError) as error:
            advice = "" if run_scripts else "\nIf it must be built from source, add --run-scripts."
            click.echo(config.masker.mask(f"{name} was not installed. {error}{advice}"), err=True)
            failed = True
    apart = kept_apart(config)
    reaches = (_what_it_reaches(config, t, name, apart[t.name][name]) for t, name, _ in chosen)
    for advice in dict.fromkeys(each for lines in reaches for each in lines):
        click.echo(shared.printable(advice), err=True)
    rows = shared.attached(config, lambda gateway: _tried(gateway, tenant_name))
    _show([row for row in rows if not names or row["server"] in names], as_json)
    if failed:
        raise SystemExit(1)


@command.command()
@click.argument("name")
@shared.config_option
@shared.tenant_option
def connect(name: str, path: Path | None, tenant_name: str | None) -> None:
    """Sign in to a remote server with one account for the whole tenant. The daemon must run."""
    from agent.mcp import McpError
    from gateway.features.connections.service import TENANT
    from gateway.features.connections.sign_ins import SignIns, code_in
    from gateway.ops.status import overview
    from gateway.store.change import Change

    async def begin(gateway: "InstalledGateway") -> str:
        tenant = _remote(gateway.config, tenant_name, name)
        if not (await overview(gateway, [])).workers:
            raise OperatorError("Start `pulsegate serve` first: the sign-in comes back to it.")
        try:
            return await SignIns(gateway.services.connections).begin(tenant, TENANT, name)
        except McpError as error:
            raise OperatorError(shared.printable(f"Cannot sign in to {name}: {error}.")) from None

    async def confirm(gateway: "InstalledGateway") -> None:
        tenant, change = _remote(gateway.config, tenant_name, name), Change()
        if not await SignIns(gateway.services.connections).confirm(
            change, tenant.name, TENANT, code
        ):
            raise OperatorError("That code is wrong, or has expired. Nothing was connected.")
        await gateway.store.commit(change)
        await gateway.services.mcp.try_servers(gateway.config, tenant)

    config = shared.config_at(path, required=True)
    click.echo(f"Open this link and sign in:\n{shared.attached(config, begin)}")
    code = code_in(click.prompt("The code that you are shown"))
    shared.changing(config, confirm)
    click.echo(f"{name} is connected for everyone who has no account of their own, groups too.")


@command.command()
@click.argument("name")
@shared.config_option
@shared.tenant_option
def disconnect(name: str, path: Path | None, tenant_name: str | None) -> None:
    """Delete the tokens of the tenant's account. People's own accounts stay."""
    from gateway.features.connections.service import TENANT

    async def end(gateway: "InstalledGateway") -> None:
        tenant = shared.tenant_named(gateway.config, tenant_name)
        if not await gateway.services.connections.end(tenant, TENANT, name.__eq__):
            raise OperatorError(f'{tenant.label} has no account at "{name}".')
        await gateway.services.mcp.try_servers(gateway.config, tenant)

    shared.changing(shared.config_at(path, required=True), end)
    click.echo(f"{name} is disconnected.")


def _chosen(
    config: "Config", only: str | None, names: tuple[str, ...]
) -> Iterator[tuple["Tenant", str, "McpServer"]]:
    from gateway.config.values import suggestion

    tenants = [config.tenants[key] for key in shared.tenant_names(config, only)]
    known = {name for tenant in tenants for name in tenant.mcp}
    for name in set(names) - known:
        raise OperatorError(f'There is no MCP server "{name}". {suggestion(name, known)}')
    for tenant in tenants:
        yield from ((tenant, *each) for each in tenant.mcp.items() if each[0] in (names or known))


def _remote(config: "Config", only: str | None, name: str) -> "Tenant":
    ((tenant, _, server),) = _chosen(config, shared.tenant_named(config, only).label, (name,))
    if not server.takes_accounts:
        raise OperatorError(f"{name} takes no sign-in: that needs a url, and oauth or no headers.")
    return tenant


def _what_it_reaches(
    config: "Config", tenant: "Tenant", name: str, server: "McpServer"
) -> Iterator[str]:
    from agent.mcp import McpError
    from agent.mcp.reach import HOME, reach_of
    from gateway.features.tools.toolset import shell_of

    if server.package and tenant.sandbox != "none":
        try:
            reach = reach_of(server, server.package, shell_of(config, tenant).sandbox, HOME)
        except McpError:  # The table says why.
            return
        hosts = ("any public host" if host == "*" else host for host in reach.hosts)
        yield f"{name} may reach {', '.join(hosts) or 'no host'}."
        yield from (f"{name} may read and change {path}, in every chat." for path in reach.writable)
        yield from (f"{name} may read {path}." for path in reach.mounts)
        for path in reach.own_files:
            yield f"{name} names {path}, which is not there. It gets a file in its own folder."


async def _tried(gateway: "InstalledGateway", only: str | None) -> list[Row]:
    config, rows = gateway.config, []
    for tenant in (config.tenants[key] for key in shared.tenant_names(config, only)):
        tried = await gateway.services.mcp.try_servers(config, tenant) if tenant.mcp else {}
        for name, (state, tools) in tried.items():
            source = _source(config, tenant.mcp[name])
            row = {"tenant": tenant.label, "server": name, "source": source, "tools": tools}
            rows.append(row | {"state": state})
    return rows


def _source(config: "Config", server: "McpServer") -> str:
    """Of an address, only the host: the rest may hold a key."""
    from contextlib import suppress
    from urllib.parse import urlsplit

    from agent.mcp import McpError
    from gateway.features.mcp.folders import pins_of

    with suppress(McpError):
        if server.package and (pin := pins_of(config).pin(server.package)):
            return pin.package
    return server.command or urlsplit(server.url or "").hostname or ""


def _show(rows: list[Row], as_json: bool) -> None:
    from gateway.features.mcp.health import is_down

    down = [row for row in rows if is_down(row["state"])]
    if as_json:
        shared.print_json(rows)
    elif rows:
        shown = (row | {"state": f"down: {row['state']}"} if row in down else row for row in rows)
        shared.print_table([column.upper() for column in rows[0]], ([*r.values()] for r in shown))
    else:
        click.echo("No MCP server is configured. Add one under mcp, or name an mcp_file.")
    if down:
        raise SystemExit(1)
