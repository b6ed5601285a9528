"""Builds the workbenches of tenants that list packages, and says which are missing."""

import asyncio
import itertools
import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from agent.workbench.catalog import folder_for, manifest_in
from gateway.background import backoff
from gateway.config.schema import Config
from gateway.core.feature import Feature

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

_LONGEST_WAIT = 3600


class Workbenches(Feature):
    """Each host has its own, and a container's cache starts empty. So the daemon builds too."""

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._lists: list[tuple[str, ...]] = []
        self._building: asyncio.Task[None] | None = None

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        for name, tenant in config.tenants.items():
            if tenant.packages and not manifest_in(folder_for(tenant.packages)):
                yield f"tenants.{name}: its packages are not built yet. Run `pulsegate workbench`."

    async def configure(self, config: Config) -> None:
        if (lists := package_lists(config)) != self._lists:
            await self.close()
            self._lists = lists
            self._building = self.gateway.background.spawn(_keep_building(lists))

    async def close(self) -> None:
        if self._building:
            self._building.cancel()
            await asyncio.wait([self._building])


def package_lists(config: Config) -> list[tuple[str, ...]]:
    """Tenants with the same packages share a workbench."""
    return sorted({tenant.packages for tenant in config.tenants.values() if tenant.packages})


async def _keep_building(lists: Sequence[tuple[str, ...]]) -> None:
    for tries in itertools.count(1):
        if not (lists := [packages for packages in lists if not await _built(packages)]):
            return
        await asyncio.sleep(60 * backoff(tries, _LONGEST_WAIT / 60))


async def _built(packages: Sequence[str]) -> bool:
    if await asyncio.to_thread(manifest_in, folder := folder_for(packages)):
        return True
    from agent.packages import Installer, PackageError
    from agent.workbench.building import build_workbench

    named = ", ".join(packages)
    try:
        await build_workbench(folder, packages, Installer())
    except (PackageError, OSError) as error:
        log.warning("a workbench with %s could not be built, and is tried later: %s", named, error)
        return False
    log.info("built a workbench with %s", named)
    return True
