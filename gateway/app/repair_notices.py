"""Tells the operator of a repair to the private Redis's file, whichever command made it."""

from gateway.config.schema import Config
from gateway.core.feature import Feature
from gateway.ids import reference
from gateway.store.private_redis import log_files


class Repairs(Feature):
    async def configure(self, config: Config) -> None:
        if notice := log_files(config.gateway.data_dir).take_notice():
            await self.gateway.operator.tell(f"repair/{reference(notice)}", notice)
