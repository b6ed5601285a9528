"""The shapes of a stacked bar chart, in percent, so that it fits any width with no script."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

_NAMED_SERIES = 5
_OTHERS = "all others"


@dataclass(frozen=True, slots=True)
class Block:
    series: int
    amount: float
    top: float
    height: float


@dataclass(frozen=True, slots=True)
class Chart:
    series: list[str]
    days: dict[date, list[Block]]
    ceiling: float


def stacked(points: Iterable[tuple[str, str, float]], first: date, last: date) -> Chart:
    """Each point is a day, the name of a series and an amount. Small series are merged."""
    by_day: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    totals: dict[str, float] = defaultdict(float)
    for day, name, amount in points:
        if amount:
            by_day[day][name] += amount
            totals[name] += amount
    ranked = sorted(totals, key=lambda name: -totals[name])
    named = ranked[:_NAMED_SERIES]
    ceiling = _round_up(max((sum(day.values()) for day in by_day.values()), default=1))

    def blocks(amounts: dict[str, float]) -> list[Block]:
        layers = [amounts.pop(name, 0) for name in named]
        found, top = [], 100.0
        for series, amount in enumerate([*layers, sum(amounts.values())]):
            if amount:
                top -= (height := 100 * amount / ceiling)
                found.append(Block(series, amount, top, height))
        return found

    days = (first + timedelta(offset) for offset in range((last - first).days + 1))
    series = named if named == ranked else [*named, _OTHERS]
    return Chart(series, {day: blocks(by_day[str(day)]) for day in days}, ceiling)


def _round_up(amount: float) -> float:
    """To a figure whose half is round too."""
    scale = 10.0 ** math.floor(math.log10(amount))
    return next(step * scale for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * scale >= amount)
