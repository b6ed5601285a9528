"""The state of the whole installation, for `status` and the console."""

from collections.abc import Sequence
from typing import Any

from agent.messages import Record
from gateway.core.gateway import Gateway
from gateway.features.mcp.health import ServerHealth, is_down
from gateway.store.reports import Load


class TenantOverview(Record):
    bots: dict[str, str]
    """For each channel: "ok", "not started", or what is wrong."""
    servers: dict[str, str] = {}
    """For each MCP server: as for a bot, or "needs sign-in"."""
    load: Load

    @property
    def faults(self) -> dict[str, str]:
        return {bot: state for bot, state in self.bots.items() if state != "ok"}

    @property
    def servers_down(self) -> dict[str, str]:
        return {name: state for name, state in self.servers.items() if is_down(state)}

    @property
    def needs(self) -> int:
        """How many things wait for a person."""
        load = self.load
        waiting = load.approvals + load.pairings + load.handovers + load.dead_letters
        return waiting + len(self.faults) + len(self.servers_down)


class Overview(Record):
    workers: int
    tenants: dict[str, TenantOverview]


async def overview(gateway: Gateway, tenants: Sequence[str]) -> Overview:
    config, reports = gateway.config, gateway.store.reports
    workers = 0 if gateway.store.is_ours and not gateway.store.courier else await reports.workers()
    health = await gateway.bots.health.all("all") if workers else {}
    servers = await ServerHealth(gateway).of([config.tenants[name] for name in tenants])

    def state(bot: str) -> str:
        return (health[bot].fault or "ok") if bot in health else "not started"

    return Overview(
        workers=workers,
        tenants={
            name: TenantOverview(
                bots={bot: state(f"{name}/{bot}") for bot in config.tenants[name].channels},
                servers=servers.get(name, {}),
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
