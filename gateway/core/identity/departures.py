"""Drops what this process and its host hold of a dormant tenant: servers, caches and indexes."""

import asyncio
from typing import TYPE_CHECKING

from agent.trees import remove_tree
from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.store import questions

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_TOPIC = "departure"


class Departures(Feature):
    _answering: asyncio.Task[None] | None = None

    async def configure(self, config: Config) -> None:
        if self._answering is None:
            self._answering = self.gateway.background.spawn(self._answer_forever())
            # This host may have been down when they went.
            for tenant in config.dormant:
                await _release(self.gateway, tenant)

    async def _answer_forever(self) -> None:
        async with questions.answering(self.store, _TOPIC, self._answer):
            await asyncio.Future()

    async def _answer(self, tenant: str) -> str:
        await self.gateway.identities.follow()
        if tenant in self.gateway.config.dormant:
            await _release(self.gateway, tenant)
        return ""


async def release_everywhere(gateway: "Gateway", tenant: str) -> None:
    """Return once every process that runs has let go of it."""
    await questions.ask(gateway.store, _TOPIC, tenant)
    await _release(gateway, tenant)


async def _release(gateway: "Gateway", tenant: str) -> None:
    for feature in gateway.features:
        await feature.release(tenant)
    await gateway.models.spending.books.flush()
    caches = gateway.config.gateway.data_dir / "cache"
    for folder in await asyncio.to_thread(list, caches.glob(f"*/{tenant}")):
        await asyncio.to_thread(remove_tree, folder)
