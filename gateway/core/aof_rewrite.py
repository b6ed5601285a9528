"""Erased words linger in the private Redis's append-only file until that is written anew."""

from collections.abc import Mapping
from functools import partial

from gateway.config.schema import Config
from gateway.core.feature import Feature, TimerHandler
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.personal_data import rewrite_log

_GATHERING_SECONDS = 1
"""One erasure is several turns, and one rewrite serves them all."""


def ask_for_scrub(change: Change, config: Config) -> None:
    """An outside Redis is its operator's to rewrite."""
    if config.gateway.redis_url is None:
        background_jobs.ask(change, "scrub", "redis", _GATHERING_SECONDS)


class AofRewrite(Feature):
    def timers(self) -> Mapping[str, TimerHandler]:
        return {"scrub": partial(background_jobs.do, self.store, self._scrub)}

    async def _scrub(self, name: str, lease: Lease) -> Change:
        if self.gateway.config.gateway.redis_url is None:
            await rewrite_log(self.store)
        return Change()
