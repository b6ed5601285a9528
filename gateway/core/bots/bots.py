"""Every tenant's bots, kept in step with the config."""

import asyncio
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from aiohttp import ClientSession

from agent.proxies import proxy_for
from channels import local
from channels.pool import open_pool
from channels.protocol import Capabilities
from channels.settings import ChannelSettings
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.bots.bot import Bot, Health
from gateway.core.feature import Service

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_ACCESS_KEYS = {"allow", "rooms"}


class Bots(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.listens = False
        self.health = self.store.table("health", Health)
        self._bots: dict[tuple[str, str], Bot] = {}

    def __iter__(self) -> Iterator[Bot]:
        return iter(self._bots.values())

    @cached_property
    def http(self) -> ClientSession:
        return open_pool(proxy_for)

    def get(self, tenant: str, channel: str) -> Bot | None:
        return self._bots.get((tenant, channel))

    def capabilities(self, tenant: str, channel: str) -> Capabilities:
        bot = self.get(tenant, channel)
        return bot.channel.capabilities if bot else local.CAPABILITIES

    def capabilities_of(self, tenant: Tenant) -> dict[str, Capabilities]:
        """By channel. `pulsegate doctor` runs no bots, so there each adapter is built."""
        return {
            name: (
                bot.channel if (bot := self.get(tenant.name, name)) else each.create()
            ).capabilities
            for name, each in tenant.channels.items()
        }

    async def configure(self, config: Config) -> None:
        """Start new bots and close removed ones. A change of who is let in restarts none."""
        before, self._bots = self._bots, {}
        fresh = []
        for tenant in config.tenants.values():
            for name, settings in tenant.channels.items():
                bot = before.get((tenant.name, name))
                is_same = bot and _connection(bot.settings) == _connection(settings)
                if bot and is_same and bot.label == tenant.label:
                    del before[tenant.name, name]
                else:
                    fresh.append(bot := Bot(self.gateway, tenant.name, name, settings))
                self._bots[tenant.name, name] = bot
        await asyncio.gather(*(bot.close() for bot in before.values()))
        for bot in fresh:
            bot.start()

    async def rebuild(self, old: Bot) -> Bot:
        """Put a new bot, with a new client, in its place."""
        bot = self._bots[old.tenant, old.name] = Bot(
            self.gateway, old.tenant, old.name, old.settings
        )
        await old.close()
        bot.start()
        return bot

    async def rebuild_all(self) -> None:
        """Replace the connection pool too."""
        http = self.http
        del self.http
        await asyncio.gather(*map(self.rebuild, list(self)))
        await http.close()

    async def stop_listening(self) -> None:
        self.listens = False
        await asyncio.gather(*(bot.stop_listening() for bot in self))

    async def close(self) -> None:
        await asyncio.gather(*(bot.close() for bot in self))
        if "http" in vars(self):
            await self.http.close()


def _connection(settings: ChannelSettings) -> dict[str, object]:
    return {name: value for name, value in settings if name not in _ACCESS_KEYS}
