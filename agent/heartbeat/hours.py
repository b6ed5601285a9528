"""When a heartbeat is awake."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from typing import Self
from zoneinfo import ZoneInfo

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_DAY_MINUTES = 24 * 60
_GROUPS = {"weekdays": "mon-fri", "weekends": "sat-sun", "daily": "mon-sun"}
_TIME = r"(\d\d?)(?:[:.h]([0-5]\d))? ?(?:([ap])\.?m\.?)?"
_DASH = r" ?(?:[-\u2010-\u2015]|\bto\b) ?"


@dataclass(frozen=True, kw_only=True, slots=True)
class ActiveHours:
    start: int = 0
    """Minutes after midnight."""
    end: int = _DAY_MINUTES
    """The first minute outside. Before `start`, it falls on the next day."""
    days: frozenset[int] = frozenset(range(7))
    """The days on which a stretch begins. Monday is 0."""
    zone: tzinfo | None = None
    """None is the host's."""

    @classmethod
    def parse(cls, written: str, zone: str | tzinfo | None = None) -> Self:
        """Read "09:00-17:00", "mon-fri 22:00-06:00" or "sat, sun"."""
        text = " ".join(written.lower().split())
        found = re.search(f"(?<![\\d:]){_TIME}{_DASH}{_TIME}(?![\\d:])", text)
        start, end = 0, _DAY_MINUTES
        if found:
            start, end = _minutes(*found.group(1, 2, 3)), _minutes(*found.group(4, 5, 6))
            text = text.replace(found[0], " ")
            if bool(found[3]) != bool(found[6]):
                raise ValueError('needs am or pm on both times, or a 24-hour clock: "09:00-17:00"')
            if start in (end, _DAY_MINUTES):
                raise ValueError('has no length. For the whole day, write "00:00-24:00"')
            # "9-5" is more likely a working day than a night of twenty hours.
            if end < start <= 12 * 60 and not (found[6] or (len(found[4]) == 2 and found[5])):
                raise ValueError('ends before it starts. Use a 24-hour clock: "09:00-17:00"')
        zone = ZoneInfo(zone) if isinstance(zone, str) else zone
        return cls(start=start, end=end, days=_days(text), zone=zone)

    def holds(self, moment: float) -> bool:
        local = datetime.fromtimestamp(moment, self.zone)
        minute, today = local.hour * 60 + local.minute, local.weekday()
        if self.start < self.end:
            return today in self.days and self.start <= minute < self.end
        if minute >= self.start:
            return today in self.days
        return minute < self.end and (today - 1) % 7 in self.days

    def next_opening(self, after: float) -> float:
        today = datetime.fromtimestamp(after, self.zone).date()
        dates = (today + timedelta(days) for days in range(8))
        opens = time(*divmod(self.start, 60))
        moments = (datetime.combine(d, opens, self.zone) for d in dates if d.weekday() in self.days)
        return next(moment.timestamp() for moment in moments if moment.timestamp() > after)


def hour_of_day(hour: int, half: str | None) -> int:
    """`half` is the "a" or "p" of a 12-hour clock."""
    if half == "a" and hour > 12:
        raise ValueError(f"has {hour} am, which is no time. Leave the am out")
    return hour % 12 + (12 if half == "p" else 0) if half else hour


def weekday(word: str) -> int | None:
    """Monday is 0. It takes "tue", "tues", "tuesday" and "tuesdays"."""
    named = (n for n, name in enumerate(DAYS) if len(word) >= 3 and f"{name}s".startswith(word))
    return next(named, None)


def _minutes(hour: str, minute: str | None, half: str | None) -> int:
    if (total := hour_of_day(int(hour), half) * 60 + int(minute or 0)) > _DAY_MINUTES:
        raise ValueError('has a time after "24:00"')
    return total


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for word in re.findall(r"[^,\s]+", re.sub(_DASH, "-", text)) or ["daily"]:
        first, dash, last = _GROUPS.get(word, word).partition("-")
        begin, end = _day(first), _day(last if dash else first)
        days.update((begin + step) % 7 for step in range((end - begin) % 7 + 1))
    return frozenset(days)


def _day(word: str) -> int:
    if (number := weekday(word)) is not None:
        return number
    raise ValueError('must be hours, days or both, such as "09:00-17:00" or "mon-fri 22:00-06:00"')
