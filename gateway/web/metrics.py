"""What `/metrics` says. It is read from Redis, so every process says the same.

Each label's values come from the config or from a fixed list, never from a message or a sender.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from gateway.core.gateway import Gateway
from gateway.features.usage.reports import Row, Standing, standings, totals
from gateway.ops.status import Overview, overview
from gateway.store.change import State
from gateway.store.clients import StoreError
from gateway.store.timings import BOUNDS, RunDurations, timings
from gateway.web.auth import Principal
from gateway.web.exposition import counter, gauge, histogram

_LOADS = {
    "running": ("sessions_running", "Conversations whose turn is queued or running."),
    "waiting": ("sessions_waiting", "Conversations that wait for one of the tenant's slots."),
    "undelivered": ("outboxes_waiting", "Chats with replies that are not delivered yet."),
    "dead_letters": ("dead_letters", "Messages that were given up and can be resent."),
    "handovers": ("handovers_open", "People who have asked for a person."),
}
_USAGE = {
    "calls": ("model_calls", "Model calls."),
    "unpriced_calls": ("unpriced_calls", "Model calls with no known price."),
    "input_tokens": ("input_tokens", "Tokens sent to models, cached ones included."),
    "cached_tokens": ("cached_tokens", "Input tokens that a provider read from its cache."),
    "output_tokens": ("output_tokens", "Tokens written by models."),
    "usd": ("cost_usd", "Dollars spent on the calls that have a price."),
}


async def metrics_for(gateway: Gateway, principal: Principal) -> str:
    config = gateway.config
    tenants, is_client = principal.tenants(config), principal.kind != "operator"
    try:
        whole, runs = await overview(gateway, tenants), await timings(gateway.store, tenants)
        by_name = {config.name_of(key): each for key, each in whole.tenants.items()}
        readings = _Readings(
            overview=whole.model_copy(update={"tenants": by_name}),
            timings=[replace(each, tenant=config.name_of(each.tenant)) for each in runs],
            usage=[*map(config.named, await totals(gateway, tenants, for_client=is_client))],
            standings=[*map(config.named, await standings(gateway, tenants))],
            broken=[config.name_of(name) for name in config.broken if principal.sees(name)],
            is_operator=not is_client,
        )
    except StoreError:
        return _redis_up(False)
    return await asyncio.to_thread("".join, readings.families())


@dataclass(frozen=True, kw_only=True)
class _Readings:
    overview: Overview
    timings: list[RunDurations]
    usage: list[Row]
    standings: list[Standing]
    broken: list[str]
    is_operator: bool

    def families(self) -> Iterator[str]:
        yield _redis_up(True)
        if self.is_operator:
            yield gauge("workers", "Processes that take turns.", "", [([], self.overview.workers)])
        yield from self._tenants()
        yield from self._turns()
        yield from self._spend()

    def _tenants(self) -> Iterator[str]:
        tenants = self.overview.tenants.items()
        bots = (([t, bot], is_ == "ok") for t, own in tenants for bot, is_ in own.bots.items())
        yield gauge("bot_up", "Whether a bot reaches its platform.", "tenant channel", bots)
        # With the zeros, or `increase` would miss a tenant's first failure.
        states = get_args(State)
        messages = (([t, s], own.load.counts.get(s, 0)) for t, own in tenants for s in states)
        yield counter("messages", "Messages that have reached a state.", "tenant state", messages)
        for field, (name, about) in _LOADS.items():
            loads = (([t], getattr(own.load, field)) for t, own in tenants)
            yield gauge(name, about, "tenant", loads)
        broken = (([tenant], 1) for tenant in self.broken)
        yield gauge("config_broken", "A tenant's file cannot be used.", "tenant", broken)

    def _turns(self) -> Iterator[str]:
        ends = (([t.tenant, t.purpose, s], n) for t in self.timings for s, n in t.statuses.items())
        yield counter("turns", "Runs of the agent, by their end.", "tenant purpose status", ends)
        spread = (([t.tenant, t.purpose], t.within, t.seconds) for t in self.timings)
        yield histogram("turn_seconds", "How long the agent ran.", "tenant purpose", BOUNDS, spread)

    def _spend(self) -> Iterator[str]:
        for field, (name, about) in _USAGE.items():
            used = (([r.tenant, r.model, r.purpose], getattr(r, field)) for r in self.usage)
            yield counter(name, about, "tenant model purpose", used)
        shares = (
            ([s.tenant, s.scope, s.span, s.unit], s.used / s.cap) for s in self.standings if s.cap
        )
        about = "The share of a cap that is spent."
        yield gauge("budget_used_ratio", about, "tenant scope span unit", shares)


def _redis_up(is_up: bool) -> str:
    return gauge("redis_up", "Whether Redis answers.", "", [([], is_up)])
