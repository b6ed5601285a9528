"""Finds bots that are deaf through a fault of this process, and mends what it can.

A call that fails within its deadline is the platform's fault, or the token's, and a restart would
not help. Two things are our own: a listener that neither hears nor fails, and a connection pool
that cannot reach a platform which a new pool reaches.
"""

import asyncio
import logging
import time
from collections import Counter

from aiohttp import ClientSession

from agent.proxies import proxy_for
from channels.errors import RetryLater
from channels.pool import open_pool
from gateway.core.bots.bot import Bot
from gateway.core.feature import Service
from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

REBUILDS = 2
"""So many in a row are tried before the process asks for a restart."""

_LONGEST_NAP = 10


class ListenerWatchdog(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._stalls: Counter[str] = Counter()
        self._pool_faults = 0
        self._failing: dict[str, float] = {}
        """When each failing bot was first seen so, or last tried with a new pool."""

    def is_well(self) -> bool:
        return max([self._pool_faults, *self._stalls.values()]) <= REBUILDS

    async def run(self) -> None:
        while True:
            timeouts = (bot.settings.timeout for bot in self.gateway.bots)
            await asyncio.sleep(min([_LONGEST_NAP, *timeouts]))
            self._rebuild_stalled()
            await self._check_pool()

    def _rebuild_stalled(self) -> None:
        now, stalls = time.monotonic(), Counter[str]()
        for bot in self.gateway.bots:
            if bot.id in self._stalls and bot.fault != "":
                stalls[bot.id] = self._stalls[bot.id]
            limit = bot.settings.longest_silence
            if bot.silent_since and now - bot.silent_since > limit:
                stalls[bot.id] += 1
                # Not awaited: what is stuck may be stuck in closing too.
                self.gateway.background.spawn(self._rebuild(bot, limit))
        self._stalls = stalls

    async def _rebuild(self, bot: Bot, limit: float) -> None:
        if not self._is_current(bot):
            return
        fault = RetryLater(f"no poll has ended in {limit:g} s, so its client is being rebuilt")
        try:
            async with asyncio.timeout(limit):
                bot = await self.gateway.bots.rebuild(bot)
        except TimeoutError:
            self._stalls[bot.id] = REBUILDS + 1
            return
        bot.report(fault)
        await asyncio.sleep(limit)
        if self._is_current(bot) and not bot.silent_since and bot.fault == str(fault):
            bot.heard()  # Another process has taken its poll over.

    def _is_current(self, bot: Bot) -> bool:
        return self.gateway.bots.get(bot.tenant, bot.name) is bot

    async def _check_pool(self) -> None:
        """Try one bot at a time, so that an outage costs a platform next to nothing more."""
        now = time.monotonic()
        bots = [bot for bot in self.gateway.bots if bot.fault != "" and not bot.refused]
        self._failing = {bot.id: self._failing.get(bot.id, now) for bot in bots}
        if not bots:
            self._pool_faults = 0
            return
        bot = min(bots, key=lambda bot: self._failing[bot.id])
        if now - self._failing[bot.id] < 4 * bot.settings.timeout:
            return
        self._failing = dict.fromkeys(self._failing, now) | {bot.id: now + 1}
        async with open_pool(proxy_for) as new:
            is_ours = await _reaches(bot, new) and not await _reaches(bot, self.gateway.bots.http)
        self._pool_faults = self._pool_faults + 1 if is_ours else 0
        if is_ours:
            log.error("the connection pool is at fault; rebuilding it", extra={"bot": bot.id})
            await self.gateway.bots.rebuild_all()


async def _reaches(bot: Bot, http: ClientSession) -> bool:
    from gateway.ops.probes import try_bot

    try:
        async with asyncio.timeout(2 * bot.settings.timeout):
            await try_bot(bot.settings, http, bot.webhook_url)
    except Exception:
        return False
    return True
