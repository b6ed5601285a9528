"""What the commands have in common. Imports are late, so that a command's help is quick."""

import json
import sys
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.app.installed import InstalledGateway
    from gateway.config.schema import Config
    from gateway.config.tenant import Tenant
    from gateway.core.gateway import Gateway

T = TypeVar("T")

config_option = click.option(
    "--config",
    "path",
    type=click.Path(path_type=Path),
    envvar="PULSEGATE_CONFIG",
    metavar="FILE",
    help="The config file. Default: ./pulsegate.toml, then ~/.config/pulsegate/pulsegate.toml.",
)
tenant_option = click.option("--tenant", "tenant_name", help="Needed where there are several.")
only_tenant_option = click.option("--tenant", "tenant_name", help="Only this tenant.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def config_at(path: Path | None, *, required: bool = False) -> "Config":
    from gateway.config.load import load_config, starter_config
    from gateway.config.paths import find_config

    if found := path or find_config():
        return load_config(found, cache(_tool_names))
    if required:
        raise OperatorError(
            "There is no pulsegate.toml here. Run `pulsegate init`, or pass --config."
        )
    return starter_config()


def _tool_names() -> Collection[str]:
    from gateway.app.installed import tool_names

    return tool_names()


def tenant_named(config: "Config", name: str | None) -> "Tenant":
    """To reach its data, give this an attached gateway's config, which has the keys."""
    from gateway.config.values import suggestion

    # One whose file is broken counts, or a command meant for it would go to the other.
    names = sorted(map(config.name_of, config.tenants.keys() | config.broken.keys()))
    if name is None and len(names) == 1:
        (name,) = names
    if name is None:
        raise OperatorError(f"Say which tenant with --tenant. {suggestion('', names)}")
    if (key := config.key_of(name)) not in config.tenants:
        unknown = f'There is no tenant "{name}". {suggestion(name, names)}'
        raise OperatorError(config.broken.get(key, unknown))
    return config.tenants[key]


async def present_or_former(gateway: "Gateway", name: str | None) -> "Tenant":
    """For export and erasure. One that has left the config joins this command's own."""
    from gateway.core.identity.former_tenants import stand_in, tenant_on_record

    config = gateway.config
    if name is None or config.key_of(name):
        return tenant_named(config, name)
    tenant = stand_in(await tenant_on_record(gateway, name))
    gateway.config = config.replacing(tenants=config.tenants | {tenant.name: tenant})
    return tenant


def tenant_names(config: "Config", only: str | None) -> list[str]:
    return [tenant_named(config, only).name] if only else list(config.tenants)


def attached(
    config: "Config", work: Callable[["InstalledGateway"], Awaitable[T]], alone: bool = False
) -> T:
    """Do the work on the config's Redis, beside any daemon that is running."""
    import asyncio

    from gateway.app.event_loop import EventLoop
    from gateway.store.clients import StoreError
    from gateway.store.open import open_store
    from gateway.store.replicas import NotReplicated

    async def main() -> T:
        async with open_store(config.gateway, alone=alone) as store:
            from gateway.app.installed import open_gateway

            async with open_gateway(config, store) as gateway:
                return await work(gateway)

    try:
        with asyncio.Runner(loop_factory=EventLoop) as runner:
            return runner.run(main())
    except NotReplicated as error:
        raise OperatorError(
            f"That may not have been done, since {error}. "
            "Run it again once `pulsegate doctor` finds the replicas well."
        ) from None
    except StoreError as error:
        raise OperatorError(f"Redis stopped answering: {error}") from None


def changing(config: "Config", work: Callable[["InstalledGateway"], Awaitable[T]]) -> T:
    """As `attached`, for a change that is reported as done, so that no failover may undo it."""

    async def for_good(gateway: "InstalledGateway") -> T:
        async with gateway.store.promising():
            return await work(gateway)

    return attached(config, for_good)


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """For long work on files. `asyncio.run` would hold a Ctrl-C back until the next `await`."""
    import asyncio

    from gateway.store.clients import StoreError

    try:
        with asyncio.Runner() as runner:
            return runner.get_loop().run_until_complete(work)
    except StoreError as error:
        raise OperatorError(f"Redis failed: {error}") from None
    except OSError as error:
        raise OperatorError(f"{error.filename or 'A file'}: {error.strerror or error}.") from None


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar for long work, drawn only on a terminal and never on standard output.

    Yields a function, safe in any thread, that takes how much more is done.
    """
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda done: bar.advance(task, done)


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value), indent=2))


def report(as_json: bool, words: str, **facts: object) -> None:
    """Say what an action did."""
    if as_json:
        print_json(facts)
    else:
        click.echo(printable(words))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(headings), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def printable(text: str) -> str:
    """People's words on one line, with nothing that a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in text)


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S}"
