"""Tells the operator when `public_url` stops leading here, since webhooks then fail unseen."""

import asyncio
import time
from contextlib import suppress

from aiohttp import ClientError, ClientSession, ClientTimeout

from channels.notes import moment
from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.ids import reference
from gateway.store.change import Change
from gateway.store.clients import StoreError

LOOK_SECONDS = 300

_GRACE_SECONDS = 450
"""One look that fails may be a proxy that restarts."""
_REMEMBERED_SECONDS = 7 * 24 * 3600


async def why_unreachable(http: ClientSession, public_url: str) -> str:
    """Empty if a Pulsegate answers there."""
    try:
        async with http.get(
            f"{public_url}/healthz", timeout=ClientTimeout(10), allow_redirects=False
        ) as got:
            if b'"worker"' in await got.content.read(1000):
                return ""
            return f"something else answers, with HTTP {got.status}"
    except (ClientError, TimeoutError) as error:
        return str(error) or "no answer came"


class AddressWatch(Feature):
    _watching: asyncio.Task[None] | None = None

    async def configure(self, config: Config) -> None:
        self._watching = self._watching or self.gateway.background.spawn(self._watch())

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            with suppress(StoreError):
                await self.look()

    async def look(self) -> None:
        """Only an address that once worked counts: many hosts cannot reach their own."""
        config, flags = self.gateway.config, self.store.flags
        bots = (bot for tenant in config.tenants.values() for bot in tenant.channels.values())
        hooked = [bot for bot in bots if bot.needs_public_url]
        if not hooked or not (url := config.gateway.public_url):
            return
        reached, now = f"reached/{reference(url)}", time.time()
        if not (cause := await why_unreachable(self.gateway.bots.http, url)):
            await self.store.commit(flags.set(Change(), reached, _REMEMBERED_SECONDS, str(now)))
        elif now - (since := float(await flags.get(reached) or now)) > _GRACE_SECONDS:
            text = f"{url} has not led to Pulsegate since {moment(since)}: {cause}."
            if (patience := min(bot.longest_outage for bot in hooked)) < _REMEMBERED_SECONDS:
                text += f" From {moment(since + patience)}, platforms give up on what was sent."
            await self.gateway.operator.tell("address", f"{text} Check the proxy and its DNS.")
