"""Tries everything that a config names. It changes nothing, so a daemon may be running."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial

from aiohttp import (
    TraceConfig,
    TraceRequestEndParams,
)

from agent.proxies import proxy_for
from agent.sandbox import Sandbox
from channels.errors import BadCredentials, ChannelError
from channels.host import SimpleHost
from channels.pool import open_pool
from channels.site.settings import Settings as SiteSettings
from gateway.config.schema import Config
from gateway.core.address_watch import why_unreachable
from gateway.core.gateway import Gateway
from gateway.features.services import Services
from gateway.ops import host_checks
from gateway.ops.findings import Check, Diagnosis, failed, fine, warning
from gateway.ops.model_checks import ModelChecks
from gateway.ops.probes import hook_url, set_up
from gateway.ops.website_checks import website
from gateway.ops.workbench_checks import workbenches
from gateway.store.store import Store

_AT_ONCE = 20


class Doctor:
    def __init__(
        self, config: Config, tenants: list[str], install: Callable[[Gateway], Services]
    ) -> None:
        self.config, self.tenants = config, [config.tenants[name] for name in tenants]
        self._seen = host_checks.Seen()
        self._gateway = Gateway(config, Store.unconnected(config.gateway.data_dir))
        """Never set to work. It shows what the daemon would warn of, and ask of a model."""
        self._models = ModelChecks(self._gateway, install(self._gateway).mcp, self.tenants)

    async def examine(self, advance: Callable[[int], None]) -> list[Diagnosis]:
        found = [*self._config(), *await host_checks.redis(self.config, self.tenants, self._seen)]
        turn = asyncio.Semaphore(_AT_ONCE)

        async def run(check: Check) -> list[Diagnosis]:
            async with turn:
                findings = await check()
            advance(1)
            return findings

        dates = TraceConfig()
        dates.on_request_end.append(self._note_date)
        async with (
            open_pool(proxy_for, trace_configs=[dates]) as self._http,
            self._closing(),
        ):
            for findings in await asyncio.gather(*map(run, self.checks())):
                found += findings
        found += [host_checks.clock(self._seen), host_checks.disk(self.config)]
        found += await asyncio.to_thread(host_checks.indexes, self.config, self.tenants)
        if any(tenant.sandbox != "none" for tenant in self.tenants):
            found += await host_checks.sandbox(self._seen)
        found += await workbenches(self.config, self.tenants)
        return [replace(each, what=self.config.masker.mask(each.what)) for each in found]

    def checks(self) -> list[Check]:
        """Those that wait for someone else's server."""
        return [
            *self._models.checks(),
            *(partial(self._bot, t.name, channel) for t in self.tenants for channel in t.channels),
            self._public_url,
        ]

    @asynccontextmanager
    async def _closing(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._gateway.close()
            await self._gateway.store.close()

    async def _note_date(
        self, session: object, context: object, end: TraceRequestEndParams
    ) -> None:
        with suppress(ValueError):
            stated = parsedate_to_datetime(end.response.headers.get("Date", ""))
            self._seen.platforms_ahead.append(stated.timestamp() - time.time())

    def _config(self) -> Iterator[Diagnosis]:
        config = self.config
        yield fine("config", f"{config.path} is valid")
        for name, fault in config.broken.items():
            yield failed(
                f"tenant {name}", fault, "Correct that file. Other tenants are not affected."
            )
        for feature in self._gateway.features:
            for text in feature.warnings(config):
                if text != Sandbox().problem():
                    yield warning("config", text)

    async def _bot(self, tenant: str, name: str) -> list[Diagnosis]:
        subject, url = f"{tenant}/{name}", hook_url(self.config, tenant, name)
        host = SimpleHost(
            http=self._http, webhook_url=url, memory=self._seen.memory.get(subject, {})
        )
        settings = self.config.tenants[tenant].channels[name]
        try:
            async with set_up(settings, host) as channel:
                notes = await channel.diagnose()
        except BadCredentials as error:
            return [failed(subject, str(error), f"Correct it under {tenant}'s channels.{name}.")]
        except ChannelError as error:
            return [failed(subject, str(error), "Check this host's network, or try again later.")]
        found = [warning(subject, note) for note in notes]
        if fault := self._seen.faults.get(subject):
            fix = "If this lasts, see the daemon's log."
            found.append(failed(subject, f"The daemon reports: {fault}", fix))
        if isinstance(settings, SiteSettings):
            is_running = self._seen.is_running
            return [*found, await website(self._http, self.config, tenant, settings, is_running)]
        return found or [fine(subject, "the platform takes its credentials")]

    async def _public_url(self) -> list[Diagnosis]:
        subject, settings = "webhook address", self.config.gateway
        bots = (bot for tenant in self.tenants for bot in tenant.channels.values())
        hooked = [bot for bot in bots if bot.needs_public_url]
        if not hooked or not (url := settings.public_url):
            return []
        if not url.startswith("https://") and not all(bot.api_base for bot in hooked):
            return [
                failed(subject, f"{url} is not HTTPS.", "Put a proxy with a certificate before it.")
            ]
        if not self._seen.is_running:
            return [
                warning(
                    subject, "It was not tried.", "Start `pulsegate serve`, and run this again."
                )
            ]
        if not (cause := await why_unreachable(self._http, url)):
            return [fine(subject, f"{url} reaches Pulsegate from this host")]
        fix = f"Have your proxy forward it to {settings.listen}, or correct gateway.public_url."
        return [failed(subject, f"{url}/healthz does not reach Pulsegate: {cause}.", fix)]
