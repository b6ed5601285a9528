"""Cron expressions as people write them, made into the five fields that a job is stored with."""

import re
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from agent.heartbeat.hours import DAYS

_LONGEST = 200
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_OPEN_STEP = re.compile(r"[^-]*/(\d+)")
_WEEKS = ("1-7", "8-14", "15-21", "22-28")


class _Field(NamedTuple):
    unit: str
    values: range
    names: tuple[str, ...] = ()

    def number(self, word: str) -> int | None:
        short = [name[:3] for name in self.names]
        if word.lower() in short:
            return self.values[short.index(word.lower())]
        return int(word) if word.isdecimal() and int(word) in self.values else None


_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY = _FIELDS = (
    _Field("minute", range(60)),
    _Field("hour", range(24)),
    _Field("day", range(1, 32)),
    _Field("month", range(1, 13), _MONTHS),
    _Field("weekday", range(7), (DAYS[-1], *DAYS[:-1])),
)


def parse_cron(written: str) -> str:
    """What cron itself would take stays as it is written, so that a stored job compares equal."""
    text = _SHORTHANDS.get(written.strip().lower(), written)
    parts = re.sub(r"[\u2010-\u2015]", "-", text).replace(", ", ",").replace("?", "*").split()
    if len(parts) != len(_FIELDS) or len(written) > _LONGEST:
        raise ValueError('must have five fields, minute to weekday, such as "0 9 * * mon-fri"')
    parts = [
        ",".join(_term(term, field) for term in part.split(","))
        for part, field in zip(parts, _FIELDS, strict=True)
    ]
    try:
        next(CronSim(" ".join(parts), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"has a {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("matches no date") from None
    if parts[2] in _WEEKS and _WEEKDAY.number(parts[4]) is not None:
        nth = f"{parts[4]}#{_WEEKS.index(parts[2]) + 1}"
        raise ValueError(
            f'would run on all of the days {parts[2]}, and on every "{parts[4]}" too. '
            f'For one day a month, end it with "* * {nth}"'
        )
    return " ".join(parts)


def cron_doubt(cron: str) -> str:
    """Why a valid expression may not be what was meant, if it has a step that comes out uneven.

    A step counts from the start of each hour, day, month or year, and not from the last run.
    """
    for part, field in zip(cron.split(), _FIELDS, strict=True):
        for found in filter(None, map(_OPEN_STEP.fullmatch, part.split(","))):
            step = int(found[1])
            odd_days = step == 2 and field in (_DAY, _WEEKDAY)
            if len(field.values) % step and not odd_days:
                return _uneven(found[0], step, field)
    return ""


def _term(term: str, field: _Field) -> str:
    """With names cut to three letters, and a range that wraps around written as a list."""
    term = re.sub(r"[A-Za-z]{4,}", lambda word: _short(word[0], field), term)
    span, slash, step = term.partition("/")
    if slash and not (step.isdecimal() and int(step)):
        return term
    first, dash, last = span.partition("-")
    start, end = field.number(first), field.number(last)
    ring = [*field.values, *field.values]
    if start is None or end is None:
        if slash and not dash:
            _check_step(term, int(step), field)
        return term
    values = ring[ring.index(start) : ring.index(end, ring.index(start)) + 1]
    if slash and int(step) > len(values):
        raise ValueError(_uneven(term, int(step), field))
    return term if start <= end else ",".join(map(str, values[:: int(step or 1)]))


def _short(word: str, field: _Field) -> str:
    stem = word.lower().removesuffix("s")
    return next((name[:3] for name in field.names if name.startswith(stem)), word)


def _check_step(term: str, step: int, field: _Field) -> None:
    if field is _WEEKDAY and not term.startswith("*"):
        raise ValueError(f'has "{term}", but cron cannot skip weeks. Use `every`, such as "2w"')
    if step > len(field.values):
        raise ValueError(_uneven(term, step, field))


def _uneven(term: str, step: int, field: _Field) -> str:
    unit = "day" if field is _WEEKDAY else field.unit
    return (
        f'has "{term}", which does not mean every {step} {unit}s: cron starts counting again '
        f'after the last {field.unit}. Use `every` with "{step} {unit}s", or list the {unit}s'
    )


Cron = Annotated[str, AfterValidator(parse_cron)]
