"""Keeps this host's index in step with each tenant's knowledge folder."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents.collection import Report, fingerprint
from gateway.background import to_next_beat
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.features.memory.indexes import TenantIndexes, index_path

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

log = logging.getLogger(__name__)

LOOK_SECONDS = 5.0
PATIENCE = 8
"""How long, in all, turns wait for a tenant's first indexing."""

_IDLE_SHARE = 200
"""Many files are looked at less often: for one part in so many of the time."""
_PROBLEMS_TOLD = 10
_CHANGED = "knowledge"


class KnowledgeFolders(Service):
    """Folders are polled, because a shared volume sends no word of another host's changes."""

    def __init__(self, gateway: "Gateway", indexes: TenantIndexes) -> None:
        super().__init__(gateway)
        self._indexes = indexes
        self._indexed: dict[str, int] = {}
        """The fingerprint of what each tenant's index mirrors."""
        self._problems: dict[str, list[str]] = {}
        self._watching = ExitStack()
        self._paths: dict[str, str] = {}
        self._syncs: dict[str, tuple[asyncio.Task[None], float]] = {}
        self._watch: asyncio.Task[None] | None = None

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        for name, tenant in config.tenants.items():
            folder = _folder(config, tenant)
            if tenant.knowledge.model_fields_set and not folder.is_dir():
                yield (
                    f"tenants.{name}.knowledge: there is no folder at {folder}. Put the documents "
                    "there, or run `pulsegate ingest FOLDER`."
                )

    def configure(self, config: Config) -> None:
        paths = {name: tenant.knowledge.path for name, tenant in config.tenants.items()}
        for name, _ in self._paths.items() - paths.items():
            self._indexed.pop(name, None)
        self._paths = paths
        self._watching.close()
        for name in paths:
            watch = self.store.signals.watching(_CHANGED, name, partial(self._doubt, name))
            self._watching.enter_context(watch)
        if self._watch is None:
            self._indexes.refill = self._refill
            self._watch = self.gateway.background.spawn(self._watch_forever())

    async def has_files(self, tenant: Tenant) -> bool:
        # A process that is not at work, such as the doctor's, indexes nothing.
        for _ in range(2):  # The first may only see out an indexing from before a change.
            if self._watch and tenant.name not in self._indexed:
                task, began = self._sync(tenant)
                await asyncio.wait([task], timeout=max(began + PATIENCE - time.monotonic(), 0))
        return self._indexed.get(tenant.name) != 0

    async def problems(self, tenant: Tenant) -> list[str]:
        """Why some files are not searched."""
        folder = _folder(self.gateway.config, tenant)
        if self._indexed.get(tenant.name) != await asyncio.to_thread(fingerprint, folder):
            await asyncio.wait([self._sync(tenant)[0]], timeout=PATIENCE)
        return self._problems.get(tenant.name, [])

    async def changed(self, tenant: str) -> None:
        """Have the next turn in any process see the folder as it is now, ahead of the poll."""
        self._doubt(tenant)
        await self.store.signals.send(_CHANGED, tenant)

    def close(self) -> None:
        self._watching.close()

    async def stop(self, tenant: str) -> None:
        """End the indexing of its folder, if that is under way."""
        if sync := self._syncs.get(tenant):
            sync[0].cancel()
            await asyncio.wait([sync[0]])

    def _doubt(self, tenant: str) -> None:
        self._indexed.pop(tenant, None)
        if sync := self._syncs.get(tenant):  # It may have looked before the change.
            sync[0].add_done_callback(lambda _: self._indexed.pop(tenant, None))

    async def _refill(self, tenant: Tenant) -> None:
        self._indexed.pop(tenant.name, None)
        await self.has_files(tenant)

    async def _watch_forever(self) -> None:
        while True:
            config = self.gateway.config
            found, seconds = await asyncio.to_thread(_look, config)
            for name, mark in found.items():
                if self._indexed.get(name) != mark:
                    await asyncio.wait([self._sync(config.tenants[name])[0]])
            await asyncio.sleep(max(to_next_beat(LOOK_SECONDS), seconds * _IDLE_SHARE))

    def _sync(self, tenant: Tenant) -> tuple[asyncio.Task[None], float]:
        if tenant.name not in self._syncs:
            with self.gateway.shares.of(tenant.name):
                task = self.gateway.background.spawn(self._index(tenant))
            task.add_done_callback(lambda _: self._syncs.pop(tenant.name))
            self._syncs[tenant.name] = task, time.monotonic()
        return self._syncs[tenant.name]

    async def _index(self, tenant: Tenant) -> None:
        config = self.gateway.config
        folder = _folder(config, tenant)
        mark = await asyncio.to_thread(fingerprint, folder)
        report = Report()
        if mark or index_path(config, tenant.name).exists():
            async with self._indexes.of(tenant) as shelf:
                report = await shelf.knowledge.sync()
        self._problems[tenant.name] = report.problems if mark else []
        if report.is_complete:
            self._indexed[tenant.name] = mark
        if mark and (problems := report.problems):
            listed = "\n".join(problems[:_PROBLEMS_TOLD])
            text = f"{len(problems)} of the files in {folder} are not searched:\n{listed}"
            await self.gateway.operator.tell(f"knowledge/{tenant.name}", text)


def _folder(config: Config, tenant: Tenant) -> Path:
    return tenant.knowledge.folder(config.tenant_dir(tenant.name))


def _look(config: Config) -> tuple[dict[str, int], float]:
    """Each tenant's fingerprint, and the CPU time that took."""
    began = time.thread_time()
    found = {name: fingerprint(_folder(config, tenant)) for name, tenant in config.tenants.items()}
    return found, time.thread_time() - began
