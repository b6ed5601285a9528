"""Erased words linger in the private Redis's append-only file until that is written anew."""

from collections.abc import Mapping
from functools import partial

from gateway.config.schema import Config
from gateway.core.feature import Feature, TimerHandler
from gateway.store import background_jobs
from gateway.store.change import Change, Lease
from gateway.store.log_rewrites import SCRUB, owe_rewrite, rewrite_if_owed

_GATHERING_SECONDS = 1
"""One erasure is several turns, and one rewrite serves them all."""


def ask_for_scrub(change: Change, config: Config, within: float = _GATHERING_SECONDS) -> None:
    """An outside Redis is its operator's to rewrite."""
    if config.gateway.redis_url is None:
        background_jobs.ask(owe_rewrite(change), SCRUB, "redis", within)


class AofRewrite(Feature):
    def timers(self) -> Mapping[str, TimerHandler]:
        return {SCRUB: partial(background_jobs.do, self.store, self._scrub)}

    async def _scrub(self, name: str, lease: Lease) -> Change:
        if self.gateway.config.gateway.redis_url is None:
            await rewrite_if_owed(self.store)
        return Change()
