"""Times, lengths of time and numbers as they stand in a sentence. English loads no library."""

from datetime import datetime
from zoneinfo import ZoneInfo

from gateway.config.sentences import ENGLISH
from gateway.config.timing import DAY
from gateway.config.values import MONTH

_UNITS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


def moment(local: datetime, language: str = ENGLISH) -> str:
    """Such as "Tue 2027-03-02 09:00". In that order, no country reads the date wrongly."""
    if language == ENGLISH:
        return f"{local:%a %Y-%m-%d %H:%M}"
    from babel.dates import format_date

    return f"{format_date(local, 'EEE', locale=language)} {local:%Y-%m-%d %H:%M}"


def moment_at(seconds: float, zone: str, language: str = ENGLISH) -> str:
    return moment(datetime.fromtimestamp(seconds, ZoneInfo(zone)), language)


def span(seconds: float, language: str = ENGLISH) -> str:
    """In English it is as one would type it, such as "1h30m"."""
    counts = _in_units(seconds)
    if language == ENGLISH:
        return "".join(f"{n}{'mo' if unit == 'month' else unit[0]}" for unit, n in counts.items())
    from babel.units import format_unit

    return " ".join(format_unit(n, f"duration-{u}", locale=language) for u, n in counts.items())


def period(seconds: float, language: str = ENGLISH) -> str:
    """What follows "every", such as "hour" or "2 weeks"."""
    if language != ENGLISH:
        return span(seconds, language)
    counts = _in_units(seconds)
    if [*counts] == ["day"] and not counts["day"] % 7:
        counts = {"week": counts["day"] // 7}
    words = " ".join(f"{count} {unit}{'s' * (count > 1)}" for unit, count in counts.items())
    return words.removeprefix("1 ") if len(counts) == 1 else words


def number(count: int, language: str = ENGLISH) -> str:
    if language == ENGLISH:
        return f"{count:,}"
    from babel.numbers import format_decimal

    return format_decimal(count, locale=language)


def _in_units(seconds: float) -> dict[str, int]:
    if seconds and not seconds % MONTH:
        return {"month": int(seconds // MONTH)}
    left, counts = round(seconds), {}
    for unit, size in _UNITS.items():
        counts[unit], left = divmod(left, size)
    return {unit: count for unit, count in counts.items() if count}
