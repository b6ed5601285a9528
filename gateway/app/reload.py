"""Puts a changed config in force while messages keep coming."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gateway.app import systemd
from gateway.app.logs import set_up_logs
from gateway.background import to_next_beat, wait_at_most
from gateway.config.errors import BadConfig
from gateway.config.load import load_from
from gateway.config.schema import Config, Stamp
from gateway.config.sources import Sources, stamp
from gateway.core.feature import Service
from gateway.core.gateway import Gateway
from gateway.ids import reference
from gateway.store.clients import StoreError

log = logging.getLogger(__name__)

NEED_A_RESTART = (
    *("listen", "admin_listen", "data_dir", "redis_url", "replicas"),
    *("slots", "lease", "drain"),
)

_LOOK_SECONDS = 2.5
_FILES_A_LOOK = 1000
_TENANTS_NAMED = 5


def start_logs(gateway: Gateway) -> None:
    set_up_logs(
        gateway.config.gateway.log_level,
        lambda line: gateway.masker.mask(line),
        lambda key: gateway.config.session_called(key),
    )


class Reloader(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self.asked = asyncio.Event()
        """Set it to reload at once."""
        self._stamps = self._seen = gateway.config.stamps
        self._leaving, self._identities = gateway.bot_removal, gateway.identities

    @property
    def _good(self) -> Config:
        """As last read. The config in force has keys for names, and the bots that are leaving."""
        return self.gateway.config.as_written

    async def run(self) -> None:
        with suppress(StoreError):
            await self._tell_of_broken_tenants()
        while True:
            pause = _LOOK_SECONDS * max(1, len(self._stamps) / _FILES_A_LOOK)
            is_settling = self._seen != self._stamps
            await wait_at_most(pause / 5 if is_settling else to_next_beat(pause), self.asked)
            try:
                if self.asked.is_set() or await self._has_settled_anew():
                    self.asked.clear()
                    with systemd.reloading():
                        await self.reload()
                if await self._leaving.let_go(linger=2 * pause):
                    await self._identities.follow()
            except StoreError as error:
                log.warning("the reload waits for Redis: %s", error)
                await asyncio.sleep(5 * pause)
                self.asked.set()
            except Exception:
                log.exception("the reload failed")

    async def reload(self) -> None:
        gateway, sources = self.gateway, Sources(self._good.path)
        try:
            config = await asyncio.to_thread(load_from, sources, gateway.tools.keys, self._good)
        except BadConfig as error:
            await self._tell(f"{error}\nThe last good config stays in force.")
            return
        finally:
            self._stamps = self._seen = sources.stamps
        old = gateway.config.gateway
        kept = {key: getattr(old, key) for key in NEED_A_RESTART}
        waiting = [key for key, value in kept.items() if getattr(config.gateway, key) != value]
        config = config.replacing(gateway=config.gateway.model_copy(update=kept))
        async with self._identities.applying:
            config = await self._identities.settle(config)
            await self._leaving.begin(config)
            whole = self._leaving.beside(config)
            await asyncio.to_thread(lambda: whole.masker)
            await gateway.apply(whole)
        if config.gateway.public_url != old.public_url:
            await gateway.bots.rebuild_all()
        if config.gateway.log_level != old.log_level:
            start_logs(gateway)
        log.info("reloaded", extra={"tenants": len(config.tenants)})
        if waiting:
            keys = ", ".join(f"gateway.{key}" for key in waiting)
            await self._tell(f"The config is reloaded, but these change only at a restart: {keys}")
        await self._tell_of_broken_tenants()

    async def _has_settled_anew(self) -> bool:
        """A change counts once two looks agree: half a file can be valid, and lack a tenant."""
        before, self._seen = self._seen, await asyncio.to_thread(_look, self._stamps)
        return before == self._seen != self._stamps

    async def _tell_of_broken_tenants(self) -> None:
        config = self._good
        lines = [
            f"{fault}\n{name} is stopped until that is mended."
            if config.is_suspended(name)
            else f"{fault}\n{name} keeps its last good config."
            for name, fault in list(config.broken.items())[:_TENANTS_NAMED]
        ]
        if more := len(config.broken) - len(lines):
            lines.append(f"So it is with {more} more tenants. `pulsegate check` names them.")
        if lines:
            await self._tell("\n\n".join(lines))

    async def _tell(self, text: str) -> None:
        """The log has it every time. The operator's chat has the same words once an hour."""
        log.error("config: %s", text)
        text = self.gateway.masker.mask(text)
        await self.gateway.operator.tell(f"config/{reference(text)}", text)


def _look(paths: Iterable[Path]) -> dict[Path, Stamp]:
    return {path: stamp(path) for path in paths}
