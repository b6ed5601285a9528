"""A terminal chat through the whole path: mailbox, worker, loop and outbox."""

import asyncio
import io
import itertools
import signal
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from channels.local.terminal import Terminal
from channels.messages import Address
from gateway.app.daemon import working
from gateway.app.installed import InstalledGateway
from gateway.app.logs import set_up_logs
from gateway.config.tenant import Tenant
from gateway.config.values import suggestion
from gateway.core.delivery.connection import LiveConnection
from gateway.problem import OperatorError
from gateway.records import Actor


async def chat(gateway: InstalledGateway, tenant: Tenant, person: str) -> bool:
    """Return whether every message was answered."""
    if (actor := await gateway.people.named(tenant, tenant.key_of(person))) is None:
        raise OperatorError(
            f'{tenant.label} has no person "{person}". {suggestion(person, tenant.names)}'
        )
    set_up_logs("warning", gateway.masker.mask, readable=True)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    terminal = Terminal()
    async with AsyncExitStack() as stack:
        if gateway.store.is_ours or not await gateway.store.reports.workers():
            await stack.enter_async_context(working(gateway, listens=False))
        address = stack.enter_context(_free_address(gateway, actor))
        stack.push_async_callback(terminal.close)
        connection = LiveConnection(gateway, tenant, actor, address, terminal)
        await stack.enter_async_context(connection.open())
        if terminal.interactive:
            model = gateway.config.models[tenant.model].model
            print(f"Chatting with {tenant.label} ({model}). /help lists commands; Ctrl-D ends.\n")
        return await _converse(gateway, terminal, connection)


async def _converse(
    gateway: InstalledGateway, terminal: Terminal, connection: LiveConnection
) -> bool:
    loop, answered = asyncio.get_running_loop(), True

    def stop() -> None:
        gateway.background.spawn(connection.send("/stop"))

    while (line := await terminal.read_line()) is not None:
        if not line.strip():
            continue
        reference = await connection.send(line.strip())
        if terminal.interactive:
            loop.add_signal_handler(signal.SIGINT, stop)
        trace = await connection.ended(reference)
        loop.remove_signal_handler(signal.SIGINT)
        answered &= trace is not None and trace.state not in ("failed", "refused")
    return answered


@contextmanager
def _free_address(gateway: InstalledGateway, actor: Actor) -> Iterator[Address]:
    """The lowest number that no other terminal here has, so a restart finds its waiting replies."""
    folder = gateway.config.gateway.data_dir / "terminals"
    for number in itertools.count(1):
        lock = FileLock(folder / f"{number}.lock")
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    try:
        yield Address(channel="terminal", chat=f"{actor.person}/{number}")
    finally:
        lock.release()
