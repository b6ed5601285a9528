"""Tells the operator of a filling disk, too few replicas, and a failing or repaired store."""

import asyncio
import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.quota import Volume
from gateway.background import to_next_beat
from gateway.config.schema import Config
from gateway.core.delivery.operator import QUIET_SECONDS
from gateway.core.feature import Feature
from gateway.ids import reference
from gateway.store import reserve
from gateway.store.clients import StoreError
from gateway.store.private_redis import log_files
from gateway.store.replicas import ADVICE
from gateway.store.server_info import replication_fault

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

LOOK_SECONDS = 2.5
GRACE_SECONDS = 5.0
"""A restart or a failover is over sooner, and nothing is lost in one."""

_FAILING = "The store is failing: {}. Nobody is answered until that is mended."
_UNREPLICATED = f"Messages are turned back, and tools that act are waiting: {{}}. {ADVICE}"


class StoreWatch(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.is_well = True
        """For `/healthz`. It is none of the vitals, since a restart would not help."""
        self.spare_bytes = math.inf
        """Of the volume, at the last look."""
        self._watching: asyncio.Task[None] | None = None
        self._failing_since: float | None = None
        self._told_at: dict[str, float] = {}
        self._owes_all_clear = False

    async def configure(self, config: Config) -> None:
        self._watching = self._watching or self.gateway.background.spawn(self._watch())
        # Any command may have repaired the private Redis's file.
        if notice := log_files(config.gateway.data_dir).take_notice():
            await self.gateway.operator.tell(f"repair/{reference(notice)}", notice)

    async def _watch(self) -> None:
        while True:
            with suppress(StoreError, OSError):
                await self._look()
            is_failing = self._failing_since is not None
            await asyncio.sleep(LOOK_SECONDS / 3 if is_failing else to_next_beat(LOOK_SECONDS))

    async def _look(self) -> None:
        folder, operator = self.store.data_dir, self.gateway.operator
        volume, has_room = await asyncio.to_thread(self._measure)
        self.spare_bytes = volume.spare
        if not has_room:
            await self._fails(_FAILING, f"the volume of {folder} is full")
        elif fault := await reserve.write_fault(self.store):
            await self._fails(_FAILING, fault)
        elif fault := await replication_fault(self.store):
            await self._fails(_UNREPLICATED, fault)
        else:
            self.is_well, self._failing_since = True, None
            if self._owes_all_clear:
                self._owes_all_clear = False
                await operator.tell("store/well", "The store works again.")
            if volume.spare <= 0:
                await operator.tell(
                    "disk",
                    f"The volume of {folder} has {volume.free_bytes >> 20} MiB left, and only the "
                    "store may use that. Nobody's files are kept until you free some space.",
                )

    def _measure(self) -> tuple[Volume, bool]:
        volume = Volume.of(folder := self.store.data_dir)
        return volume, not self.store.is_ours or reserve.hold_room(folder, volume)

    async def _fails(self, notice: str, fault: str) -> None:
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        self.is_well = now - self._failing_since < GRACE_SECONDS
        if not self.is_well and now - self._told_at.get(notice, -math.inf) > QUIET_SECONDS:
            self._told_at[notice], self._owes_all_clear = now, True
            text = notice.format(fault)
            await self.gateway.operator.tell_without_store(self.gateway.masker.mask(text))
