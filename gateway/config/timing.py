"""When a job is due: once, on an interval or by a cron expression, always in a named zone."""

import math
import re
from calendar import monthrange
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice, pairwise
from typing import Annotated, Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import PlainValidator

from agent.heartbeat.hours import DAYS, hour_of_day, weekday
from agent.messages import Record
from gateway.config.values import MONTH

DAY = 24 * 3600

_LAST_YEAR = 2200
_MOMENT = re.compile(
    r"(?:(?P<weekday>[a-z]{3,}),? )?"
    r"(?:(?P<date>\d{4}[-/]?\d\d[-/]?\d\d)(?P<gap>[t_-]|,? ))?(?:at )?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<rest>.*)"
)
_NO_MOMENT = f'must be a date and a time, written as in "2030-03-01 09:00", and before {_LAST_YEAR}'


class Upcoming(NamedTuple):
    """A time with no date: the next time that the clock shows it, on that weekday if any."""

    clock: time
    weekday: int | None

    def after(self, moment: float, zone: ZoneInfo) -> float:
        today = datetime.fromtimestamp(moment, zone).date()
        days = (today + timedelta(days) for days in range(8))
        starts = (
            datetime.combine(d, self.clock) for d in days if self.weekday in (None, d.weekday())
        )
        return next(due for start in starts if (due := instant(start, zone)) > moment)


def parse_moment(written: Any) -> datetime | Upcoming:
    """TOML's own date-times pass too. A bare date does not: midnight is seldom what is meant."""
    found = _MOMENT.fullmatch(" ".join(str(written).lower().split()))
    if not found or not (found["minute"] or found["half"]):
        raise ValueError(_NO_MOMENT)
    hour = hour_of_day(int(found["hour"]), found["half"])
    day = weekday(found["weekday"]) if found["weekday"] else None
    offset = _offset(found, hour)
    try:
        clock = time.fromisoformat(
            f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{offset}"
        )
        on = date.fromisoformat(found["date"].replace("/", "-")) if found["date"] else None
    except ValueError:
        raise ValueError(_NO_MOMENT) from None
    if (found["weekday"] and day is None) or not (
        2000 <= on.year <= _LAST_YEAR if on else not offset
    ):
        raise ValueError(_NO_MOMENT)
    if on and day not in (None, on.weekday()):
        raise ValueError(f"names the wrong day: {on} is a {DAYS[on.weekday()].title()}")
    return datetime.combine(on, clock) if on else Upcoming(clock, day)


def _offset(moment: re.Match[str], hour: int) -> str:
    """What follows the time, if it is an offset from UTC and cannot be the end of a range."""
    rest = moment["rest"]
    if rest in ("", "z", "utc", "gmt"):
        return rest and "Z"
    if found := re.fullmatch(r"([+-])(0\d|1[0-4])(?::?([0-5]\d))?", rest):
        length = (int(found[2]) - hour) * 60 + int(found[3] or 0) - int(moment["minute"] or 0)
        # As in 22:00-02:00, or 11:00-01:00: hardly anyone lives an hour or two behind UTC.
        wraps = moment["gap"] != "t" and (length <= -12 * 60 or found[2] in ("01", "02"))
        if found[1] == "+" or moment["second"] or not (length > 0 or wraps or moment["half"]):
            return rest
    if re.match(r"([\u2010-\u2015-]|to|until) ?\d", rest):
        raise ValueError(
            "looks like a range of times, but must be one moment: give only its start. "
            'An offset from UTC needs seconds before it, as in "2030-03-01 09:00:00-10:00"'
        )
    raise ValueError(f"{_NO_MOMENT}. A zone goes in `timezone`")


Moment = Annotated[datetime | Upcoming, PlainValidator(parse_moment)]


def instant(moment: datetime, zone: ZoneInfo) -> float:
    """As cron does, take a repeated local time's first pass, and a skipped one's end."""
    if moment.tzinfo:
        return moment.timestamp()
    local = moment.replace(tzinfo=zone, fold=0)
    while local.astimezone(UTC).astimezone(zone) != local:
        local = local.replace(second=0) + timedelta(minutes=1)
    return local.timestamp()


def later(moment: float, seconds: float, zone: ZoneInfo) -> float:
    """Whole months keep the day and the time on the clock. A shorter month gives its last day."""
    if seconds % MONTH:
        return moment + seconds
    local = datetime.fromtimestamp(moment, zone).replace(tzinfo=None)
    year, month = divmod(local.year * 12 + local.month - 1 + int(seconds // MONTH), 12)
    day = min(local.day, monthrange(year, month + 1)[1])
    return instant(local.replace(year, month + 1, day), zone)


def same_clock(moment: float, here: str, there: str) -> float:
    """When the clock there shows what the one here shows at that moment."""
    local = datetime.fromtimestamp(moment, ZoneInfo(here))
    return instant(local.replace(tzinfo=None), ZoneInfo(there))


class Trip(Record):
    zone: str
    start: float
    end: float

    def covers(self, moment: float) -> bool:
        return self.start <= moment <= self.end

    def overlaps(self, other: Self) -> bool:
        return self.start < other.end and other.start < self.end


def zone_at(moment: float, home: str, trips: Sequence[Trip]) -> str:
    """A leg lasts until the next begins, which by their two clocks may be hours off its end."""
    begun = [trip for trip in trips if trip.start <= moment]
    if not begun:
        return home
    leg, later_ones = begun[-1], trips[len(begun) :]
    goes_on = any(same_clock(t.start, t.zone, leg.zone) <= leg.end + 1 for t in later_ones)
    return leg.zone if moment <= leg.end or goes_on else home


def zone_for(moment: float, clock: str, home: str, trips: Iterable[Trip]) -> str:
    """Where one is when one's own clock shows what `clock` shows at that moment."""
    return next((t.zone for t in trips if t.covers(same_clock(moment, clock, t.zone))), home)


class Timing(Record):
    zone: str
    start: float = 0
    """The only due time, the first of an interval, or when a cron expression begins to count."""
    every: float = 0
    cron: str = ""
    end: float = 0
    """Nothing is due after it."""
    trips: tuple[Trip, ...] = ()
    """During these it repeats by their clock. Each time on the clock still comes once."""

    @property
    def repeats(self) -> bool:
        return bool(self.every or self.cron)

    @property
    def goes_by_the_clock(self) -> bool:
        """Unlike "every 2 hours", or "in 20 minutes", whose start falls between two seconds."""
        if self.every:
            return not (self.every % DAY and self.every % MONTH)
        return not self.cron.split()[1].startswith("*") if self.cron else not self.start % 1

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(zone_at(moment, self.zone, self.trips)))

    def in_zone(self, zone: str) -> Self:
        """With the same times on that zone's clock, and no trips."""
        start, end = (at and same_clock(at, self.zone, zone) for at in (self.start, self.end))
        return self.model_copy(update={"zone": zone, "start": start, "end": end, "trips": ()})

    def during(self, trip: Trip, moment: float) -> float | None:
        """The first later due time by the trip's clock, if the trip has one."""
        due = self.in_zone(trip.zone).after(max(moment, trip.start - 1))
        return due if due and trip.covers(due) else None

    def after(self, moment: float) -> float | None:
        """The first due time that is later, if there is one."""
        if self.trips:
            away = (self.during(trip, moment) for trip in self.trips)
            return min(filter(None, [self._between_trips(moment), *away]), default=None)
        moment = max(moment, self.start - 1) if self.cron else moment
        times = [self.start] if not self.cron and self.start > moment else self._around(moment)
        # In a repeated hour, a later time on the clock can be an earlier moment.
        due = next((due for due in times if due > moment), None)
        return None if due and 0 < self.end < due else due

    def shortest_gap(self) -> float:
        if not self.cron:
            return self.every or math.inf
        minutes, hours, *_ = self.cron.split()
        times = CronSim(f"{minutes} {hours} * * *", datetime(2030, 1, 1, tzinfo=UTC))
        a_day = len(times.minutes) * len(times.hours)
        return min((b - a).total_seconds() for a, b in pairwise(islice(times, a_day + 1)))

    def _between_trips(self, moment: float) -> float | None:
        home = self.model_copy(update={"trips": ()})
        due = home.after(moment)
        for trip in sorted(self.trips, key=lambda trip: trip.start):
            if due and trip.covers(same_clock(due, self.zone, trip.zone)):
                due = home.after(max(due, same_clock(trip.end, trip.zone, self.zone)))
        return due

    def _around(self, moment: float) -> Iterator[float]:
        if self.cron:
            yield from (due.timestamp() for due in CronSim(self.cron, self.local(moment)))
        elif self.every:
            passed = int((moment - self.start) // self.every)
            yield from map(self._nth, range(passed, passed + 3))

    def _nth(self, count: int) -> float:
        """Whole days and months follow the calendar. Any other interval is elapsed time."""
        if not self.every % MONTH:
            return later(self.start, count * self.every, ZoneInfo(self.zone))
        if self.every % DAY:
            return self.start + count * self.every
        first = self.local(self.start).replace(tzinfo=None)
        return instant(first + timedelta(seconds=count * self.every), ZoneInfo(self.zone))
