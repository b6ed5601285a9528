"""How long the agent's runs took and how they ended, summed over all processes.

timings:<tenant>   counts by "<purpose> <bucket's bound>", "<purpose> <status>" and "<purpose> ms"
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from agent.outcome import Status
from gateway.store.change import Change
from gateway.store.keys import key, milliseconds
from gateway.store.store import Store

BOUNDS = (0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, math.inf)

_STATUSES = get_args(Status)


@dataclass(frozen=True, slots=True)
class RunDurations:
    tenant: str
    purpose: str
    seconds: float
    within: list[int]
    """How many ended within each of `BOUNDS`."""
    statuses: dict[str, int]


def count_run(change: Change, tenant: str, purpose: str, status: Status, seconds: float) -> None:
    bound = BOUNDS[bisect_left(BOUNDS, seconds)]
    for field, amount in ((bound, 1), (status, 1), ("ms", milliseconds(seconds))):
        change.command("HINCRBY", key("timings", tenant), f"{purpose} {field}", amount)


async def timings(store: Store, tenants: Sequence[str]) -> list[RunDurations]:
    pipeline = store.client.pipeline(transaction=False)
    for tenant in tenants:
        pipeline.hgetall(key("timings", tenant))
    found: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for tenant, fields in zip(tenants, await pipeline.execute(), strict=True):
        for name, amount in fields.items():
            purpose, _, field = name.rpartition(" ")
            found[tenant, purpose][field] = int(amount)
    return [
        RunDurations(
            tenant=tenant,
            purpose=purpose,
            seconds=counts["ms"] / 1000,
            within=list(accumulate(counts[str(bound)] for bound in BOUNDS)),
            statuses={status: counts[status] for status in _STATUSES},
        )
        for (tenant, purpose), counts in found.items()
    ]
