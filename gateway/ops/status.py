"""The state of the whole installation, for `status` and the console."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from pydantic_core import to_json

from agent.messages import Record
from gateway.core.gateway import Gateway
from gateway.ops import glance
from gateway.store.clients import StoreError
from gateway.store.reports import Load


class TenantOverview(Record):
    bots: dict[str, str]
    """For each channel: "ok", "not started", or what is wrong."""
    load: Load

    @property
    def faults(self) -> dict[str, str]:
        return {bot: state for bot, state in self.bots.items() if state != "ok"}

    @property
    def needs(self) -> int:
        """How many things wait for a person."""
        load = self.load
        waiting = load.approvals + load.pairings + load.handovers + load.dead_letters
        return waiting + len(self.faults)


class Overview(Record):
    workers: int
    tenants: dict[str, TenantOverview]


async def overview(gateway: Gateway, tenants: Sequence[str]) -> Overview:
    config, reports = gateway.config, gateway.store.reports
    workers = 0 if gateway.store.is_ours and not gateway.store.courier else await reports.workers()
    health = await gateway.bots.health.all("all") if workers else {}

    def state(bot: str) -> str:
        return (health[bot].fault or "ok") if bot in health else "not started"

    return Overview(
        workers=workers,
        tenants={
            name: TenantOverview(
                bots={bot: state(f"{name}/{bot}") for bot in config.tenants[name].channels},
                load=load,
            )
            for name, load in (await reports.loads(tenants)).items()
        },
    )


async def status(gateway: Gateway) -> dict[str, Any]:
    config = gateway.config
    found = (await overview(gateway, list(config.tenants))).model_dump() | {"broken": config.broken}
    for part in ("tenants", "broken"):
        found[part] = {config.name_of(key): each for key, each in found[part].items()}
    return found


async def answer_status(gateway: Gateway) -> None:
    """Tell `pulsegate status`, if it runs as this user or root. See `service.glance`."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(StoreError):
            if glance.user_at_other_end(writer.get_extra_info("socket")) in (0, os.geteuid()):
                writer.write(to_json(await status(gateway)))

    if gateway.config.path and (name := glance.address(gateway.config.path)):
        # The name is taken when another process on this host serves the same config.
        with suppress(OSError):
            async with await asyncio.start_unix_server(answer, name) as server:
                await server.serve_forever()
