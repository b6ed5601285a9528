"""Numbers on a page that change by themselves, as a clock does, and how long such a change waits.

A price can be as restless as a clock, so a change is only ever put off, and never dropped.
"""

import re

from gateway.config.timing import DAY

Streaks = dict[int, int]
"""For the nth number of a page, at how many looks in a row it had changed."""

_RESTLESS_AFTER, _MOST_TICKS = 3, 12
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*(?:k\b)?")
_AMOUNT = re.compile(r"(\d+(?:[.,]\d{3})*)(?:[.,](\d+))?(k?)")


def streaks_after(old: str, new: str, streaks: Streaks) -> Streaks:
    if old == new:
        return streaks
    return {place: streaks.get(place, 0) + 1 for place in _moved(old, new)}


def rest_seconds(old: str, new: str, streaks: Streaks, wish: str, every: float) -> float:
    """How long after the last look this change is worth another. `wish` may name a threshold."""
    moved = _moved(old, new)
    streak = min((streaks.get(place, 0) for place in moved), default=0)
    if streak < _RESTLESS_AFTER:
        return 0
    thresholds = set(_amounts(*_NUMBER.findall(wish)))
    spans = filter(None, (_amounts(*pair) for pair in moved.values()))
    if any(min(span) <= each <= max(span) for span in spans for each in thresholds):
        return 0
    ticks = min(2 << streak - _RESTLESS_AFTER, _MOST_TICKS)
    return min(ticks * every, DAY) - every / 2  # No tick comes exactly on time.


def _moved(old: str, new: str) -> dict[int, tuple[str, str]]:
    """The numbers that differ, by their place. There are none if a word differs too."""
    if _NUMBER.split(old) != _NUMBER.split(new):
        return {}
    pairs = zip(_NUMBER.findall(old), _NUMBER.findall(new), strict=True)
    return {place: (was, now) for place, (was, now) in enumerate(pairs) if was != now}


def _amounts(*numbers: str) -> list[float]:
    """A time or a date is none. Three digits after a dot or a comma are thousands."""
    found = (each.groups("") for each in map(_AMOUNT.fullmatch, numbers) if each)
    return [
        float(f"{re.sub('[.,]', '', whole)}.{fraction}") * (1000 if thousands else 1)
        for whole, fraction, thousands in found
    ]
