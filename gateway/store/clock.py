"""How far this host's clock is believed.

A leap is believed at once if the host's uptime bears it out. Any other, such as a night with the
power off, cannot be told from a wrong clock until it has stood for a while. Meanwhile, whatever was
due in the time that was skipped is left alone.

    table:clock/all    the latest `ClockReading`
    doubted:<landed>   the timers that were set while a leap was in doubt
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.messages import Record
from gateway.store.change import EXPIRY, Change
from gateway.store.keys import DUE, key, milliseconds
from gateway.store.tables import Table

LEAP_SECONDS = 15 * 60.0
SHORTEST_DOUBT, LONGEST_DOUBT = 60.0, 24 * 3600.0
NOTED_EVERY = 60

_LEAP_TO_DOUBT = 360
"""A night is doubted for a minute or two, a week for half an hour, and a year for a day."""
_LONGEST_LIFE = 8 * 24 * 3600
"""Of a flag or a trace that matters."""
_POSTED = "posted"
"""Among the doubted timers, it says that messages got times by that clock too."""


class ClockReading(Record):
    sure: float
    """The latest time that was believed."""
    seen: float
    """The latest time that the clock showed."""
    landed: float | None = None
    """Where the clock leapt to, while that is in doubt."""
    backdated: tuple[float, float] = (0, 0)
    """What bears a time in this span may have got it from a clock that was behind."""
    booted: float | None = None
    """When the host started, by the clock that was believed. Only a new clock or boot moves it."""
    away: float = 0
    """Seconds that passed unseen before `sure`, if this is the first reading to believe in them."""

    @property
    def leap(self) -> float:
        return 0 if self.landed is None else self.landed - self.sure

    @property
    def doubt_seconds(self) -> float:
        return min(max(abs(self.leap) / _LEAP_TO_DOUBT, SHORTEST_DOUBT), LONGEST_DOUBT)

    @property
    def skipped_until(self) -> float:
        """Timers that are due before this wait. Some are set before a leap is noticed."""
        return self.sure + self.leap - NOTED_EVERY if self.leap > 0 else -math.inf

    def is_undone_by(self, now: float) -> bool:
        """Whether the clock has turned round since its leap."""
        return bool(self.leap) and (self.seen - now) * math.copysign(1, self.leap) > LEAP_SECONDS

    def at(self, now: float) -> "ClockReading":
        sure = self.sure
        if self.landed is not None and not self.is_undone_by(now):
            if now - self.landed < self.doubt_seconds:
                return self.model_copy(update={"seen": now})
            sure = self.seen
        if abs(now - sure) > LEAP_SECONDS and not self._has_really_come(now):
            return self.model_copy(update={"sure": sure, "seen": now, "landed": now})
        return self.model_copy(update={"sure": now, "seen": now, "landed": None})

    def _has_really_come(self, now: float) -> bool:
        """As after sleep, or a stop of Pulsegate alone."""
        is_ahead = now > self.sure
        return is_ahead and abs(now - uptime() - (self.booted or -math.inf)) < NOTED_EVERY


@dataclass(frozen=True, slots=True)
class Correction:
    """The clock has gone back, or has undone a leap. Due times that it gave are wrong."""

    seconds: float
    """To add to the due time of each of `timers`."""
    timers: Mapping[str, Mapping[str, float]]
    """Those that were set by the wrong clock: their due times, by kind and id."""
    since: float
    """What repeats is next due after this."""


class Clock:
    """Until a process follows the clock, as working ones do, it takes it at its word."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._readings = Table(client, "clock", ClockReading)
        self._reading: ClockReading | None = None
        self._noted: ClockReading | None = None

    def read(self) -> ClockReading:
        now = time.time()
        return self._reading.at(now) if self._reading else ClockReading(sure=now, seen=now)

    def has_passed(self, moment: float) -> bool | None:
        """None while that rests on a leap which is in doubt."""
        reading = self.read()
        return None if reading.sure < moment < reading.skipped_until else moment <= reading.seen

    def cutoff(self, age: float) -> float:
        """What bears an earlier time is surely so many seconds old."""
        reading = self.read()
        cutoff, (first, last) = min(reading.sure, reading.seen) - age, reading.backdated
        return first if first < cutoff < last else cutoff

    def for_scripts(self) -> dict[str, int | str]:
        """`since` is where the skipped time ends, and `doubted` the set that lists new timers."""
        reading = self.read()
        known: dict[str, int | str] = {"now": milliseconds(reading.seen)}
        if reading.leap > 0:
            known["since"] = milliseconds(reading.skipped_until)
        if self._reading and self._reading.leap:
            known["doubted"] = _doubted(self._reading)
        return known

    @property
    def is_noted(self) -> bool:
        now, noted = self.read(), self._noted
        return bool(
            noted and noted.landed == now.landed and abs(now.seen - noted.seen) < NOTED_EVERY
        )

    async def follow(self) -> tuple[Change, ClockReading, Correction | None]:
        """Compare with what any process last saw. Commit the change, then call `noted`."""
        stored = await self._readings.get("all", "reading")
        last = stored or await self._first_reading()
        change = Change().step("even_when_full")  # No timer is taken until this is written.
        self._readings.require_unchanged(change, "all", "reading", stored)
        reading, correction = last.at(time.time()), None
        if last.is_undone_by(now := reading.seen):
            timers, posted = await self._set_in_doubt(last)
            correction = Correction(
                now - last.seen, timers, min(now, last.sure) if last.leap < 0 else now
            )
            if posted and last.leap < 0:
                first = min(filter(None, (last.backdated[0], last.sure + last.leap)))
                reading = reading.model_copy(update={"backdated": (first - NOTED_EVERY, now)})
        elif reading.leap < 0 and reading.landed != last.landed:
            correction = Correction(0, {}, now)
        if correction and last.seen - now > _LONGEST_LIFE:
            await self._shorten_lives(change, last.seen - now)
        if not reading.leap:
            reading = reading.model_copy(update={"booted": now - uptime()})
        away = 0 if correction else reading.sure - last.sure
        reading = reading.model_copy(update={"away": away})
        if last.leap and reading.landed != last.landed:
            change.command("DEL", _doubted(last))
        self._reading = reading
        return self._readings.put(change, "all", "reading", reading), reading, correction

    def noted(self, reading: ClockReading) -> None:
        self._noted = reading

    async def _shorten_lives(self, change: Change, seconds: float) -> None:
        """After a leap back, a rate limit that was timed before it would last as much longer."""
        too_long = milliseconds(max(seconds - _LONGEST_LIFE, _LONGEST_LIFE))
        names = [name async for name in self._client.scan_iter(key("flag", "*"), 1000)]
        pipeline = self._client.pipeline(transaction=False)
        for name in names:
            pipeline.pttl(name)
        for name, left in zip(names, await pipeline.execute(), strict=True):
            if left > too_long:
                change.command("PEXPIRE", name, left - milliseconds(seconds))
        first = milliseconds(time.time()) + too_long
        for timer, due in await self._client.zrangebyscore(DUE, first, "+inf", withscores=True):
            kind, _, name = timer.partition(" ")
            if kind == EXPIRY and not name.startswith(key("usage", "")):
                change.set_timer(kind, name, due / 1000 - seconds)

    async def _first_reading(self) -> ClockReading:
        """No timer stays overdue while a process works, so the first says when one last did."""
        first = await self._client.zrange(DUE, 0, 0, withscores=True)
        sure = min([time.time(), *(due / 1000 for _, due in first)])
        return ClockReading(sure=sure, seen=sure)

    async def _set_in_doubt(
        self, reading: ClockReading
    ) -> tuple[dict[str, dict[str, float]], bool]:
        timers: dict[str, dict[str, float]] = defaultdict(dict)
        listing = _doubted(reading)
        for name, due in await self._client.zinter({DUE: 1, listing: 0}, withscores=True):
            kind, _, timer_id = name.partition(" ")
            if float(due) / 1000 >= reading.skipped_until:
                timers[kind][timer_id] = float(due) / 1000
        return timers, bool(await self._client.sismember(listing, _POSTED))


def uptime() -> float:
    """Seconds since the host started, sleep included. Setting the clock does not move it."""
    # The file is right even where a library such as libfaketime shifts every clock.
    with suppress(OSError):
        return float(Path("/proc/uptime").read_text().split()[0])
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # On macOS it counts sleep.


def _doubted(reading: ClockReading) -> str:
    return key("doubted", str(reading.landed))
