"""A bot that is taken out of the config stays until those who wrote to it have had a reply."""

import logging
import time
from typing import TYPE_CHECKING, NamedTuple

from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.core.turns.turn import Turn

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

_NO_TOKENS: dict[str, object] = {"console_token": None, "api_tokens": {}}


class _Departure(NamedTuple):
    config: Config
    """The last that had the bot."""
    began: float


class BotRemoval(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._bots: dict[tuple[str, str], _Departure] = {}

    async def intercept(self, turn: Turn) -> bool:
        """A running turn ends as usual. Messages that still wait are not given to the model."""
        address = turn.entry.address
        if not address or (turn.tenant.name, address.channel) not in self._bots:
            return False
        turn.ending.state, turn.ending.detail = "refused", "its bot was taken out of the config"
        turn.say("switched_off")
        return True

    async def begin(self, config: Config) -> None:
        """Stop the intake of each bot that the config lacks."""
        for bot in list(self.gateway.bots):
            key, tenant = (bot.tenant, bot.name), config.tenants.get(bot.tenant)
            if tenant is None or bot.name not in tenant.channels:
                self._bots.setdefault(key, _Departure(self.gateway.config, time.monotonic()))
                bot.webhook = None
                await bot.stop_listening()
            elif self._bots.pop(key, None):
                await self.gateway.bots.rebuild(bot)

    def beside(self, config: Config) -> Config:
        """The config with the leaving bots put back."""
        tenants, models = dict(config.tenants), config.models
        for (name, channel), (old, _) in self._bots.items():
            if name in config.dormant:
                continue
            # A removed tenant's tokens end at once.
            tenant = tenants.get(name) or old.tenants[name].model_copy(update=_NO_TOKENS)
            channels = tenant.channels | {channel: old.tenants[name].channels[channel]}
            tenants[name] = tenant.model_copy(update={"channels": channels})
            models = old.models | models
        return config.replacing(tenants=tenants, models=models)

    async def let_go(self, linger: float) -> bool:
        """Forget the bots whose work is done. Return whether there were any.

        Each stays for `linger` seconds, in which other processes stop their intake too.
        """
        if not self._bots:
            return False
        loads = await self.store.reports.loads(list({tenant for tenant, _ in self._bots}))
        count = len(self._bots)
        for (tenant, channel), (old, began) in list(self._bots.items()):
            load, waited = loads[tenant], time.monotonic() - began
            is_busy = load.running or load.waiting or load.undelivered
            if waited > (
                old.tenants[tenant].limits.time + old.gateway.drain if is_busy else linger
            ):
                del self._bots[tenant, channel]
                log.info("bot removed", extra={"bot": f"{tenant}/{channel}"})
        return len(self._bots) < count
