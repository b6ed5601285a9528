"""Install the systemd unit."""

import os
import pwd
import sys
from pathlib import Path

import click

from gateway.cli.shared import config_option
from gateway.problem import OperatorError

_SYSTEM_UNITS = Path("/etc/systemd/system")


@click.group()
def command() -> None:
    """Run Pulsegate under systemd."""


@command.command()
@config_option
@click.option(
    "--system/--user",
    default=os.geteuid() == 0,
    help="For the whole machine, or for your own systemd. Default: --system for root.",
)
@click.option("--run-as", metavar="USER", help="With --system. Default: the config's owner.")
@click.option("--unit-dir", type=click.Path(path_type=Path), help="Write the unit here instead.")
@click.option("--print", "prints", is_flag=True, help="Print the unit, and write nothing.")
@click.option("--force", is_flag=True, help="Replace a unit that differs.")
def install(
    path: Path | None,
    system: bool,
    run_as: str | None,
    unit_dir: Path | None,
    prints: bool,
    force: bool,
) -> None:
    """Write pulsegate.service for this installation and config, and say how to start it."""
    from gateway.config.paths import find_config
    from gateway.ops.systemd_unit import unit

    if not ((path := path or find_config()) and path.is_file()):
        raise OperatorError("There is no config file. Run `pulsegate init`, or pass --config.")
    path = path.absolute()
    account = _account(run_as, path) if system else None
    data_dir, drain = _settings(path, account)
    # -P keeps the working folder, which an agent may be able to write, out of the import path.
    program = [sys.executable, "-P", "-m", "gateway"]
    text = unit(program, path, drain=drain, data_dir=data_dir, user=account and account.pw_name)
    if prints:
        click.echo(text, nl=False)
        return
    own_units = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user")
    target = (unit_dir or (_SYSTEM_UNITS if system else own_units)) / "pulsegate.service"
    try:
        if target.exists() and target.read_text() != text and not force:
            raise OperatorError(f"{target} exists and differs. Pass --force to replace it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if account:
            _make_for(account, data_dir)
        target.write_text(text)
    except OSError as error:
        fix = "Run it with sudo, or pass --user." if system else "Pass --unit-dir."
        raise OperatorError(f"Cannot write {error.filename}: {error.strerror}. {fix}") from None
    systemctl = "sudo systemctl" if system else "systemctl --user"
    click.echo(f"Wrote {target}.")
    click.echo(f"Put any variables that the config uses in {path.with_name('pulsegate.env')}.")
    steps = [] if system else ["loginctl enable-linger"]
    steps += [f"{systemctl} daemon-reload", f"{systemctl} enable --now pulsegate"]
    click.echo(f"Next: {' && '.join(steps)}")


def _account(name: str | None, config: Path) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(name) if name else pwd.getpwuid(config.stat().st_uid)
    except KeyError:
        account = None
    if account is None or account.pw_uid == 0:
        raise OperatorError(
            "The service needs a user other than root. Make one with `useradd --system "
            "--create-home pulsegate`, give it the config and its secrets, and run this again."
        )
    return account


def _settings(path: Path, account: pwd.struct_passwd | None) -> tuple[Path, float]:
    """Only two keys are read: under sudo, the variables that the others use are not set."""
    from agent.home import home
    from gateway.config.schema import GatewaySettings
    from gateway.config.sources import Sources
    from gateway.config.values import parse_duration

    if account:
        os.environ["HOME"] = account.pw_dir
    sources = Sources(path)
    table = sources.toml(path).get("gateway", {})
    if not isinstance(table, dict):
        raise OperatorError("gateway: must be a table")
    own = sources.resolved({key: table[key] for key in ("data_dir", "drain") if key in table}, path)
    try:
        drain = parse_duration(own["drain"]) if "drain" in own else GatewaySettings().drain
    except ValueError as error:
        raise OperatorError(f"gateway.drain: {error}") from None
    return sources.place(own.get("data_dir") or home().absolute()), drain


def _make_for(account: pwd.struct_passwd, folder: Path) -> None:
    """The unit can write nowhere else, so it cannot make this folder itself."""
    for each in reversed([folder, *folder.parents]):
        if not each.exists():
            is_theirs = each == folder or each.is_relative_to(account.pw_dir)
            each.mkdir(0o700 if is_theirs else 0o755)
            if is_theirs:
                os.chown(each, account.pw_uid, account.pw_gid, follow_symlinks=False)
