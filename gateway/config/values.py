"""Kinds of value that several tables use."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator

from gateway.config.zones import parse_zone

T = TypeVar("T")

MONTH = 2_629_800
"""A twelfth of 365.25 days. Nobody writes it by chance, so a schedule can count such months."""

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 604800),
    **dict.fromkeys(("mo", "mos", "month", "months"), MONTH),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 12 * MONTH),
}
_LONGEST_DAYS = 36_500
_SPAN = rf"(\d{{1,9}}(?:\.\d+)?)\s*({'|'.join(_UNITS)})(?![a-z])"


class ConfigTable(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Listen(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def suggestion(written: str, known: Iterable[str]) -> str:
    """The likely fix for a name that is not among those known."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(written.lower(), names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "None is defined."


def parse_duration(written: Any) -> float:
    text = written.strip() if isinstance(written, str) else ""
    if not re.fullmatch(rf"{_SPAN}(?:(?:, | and |\s*){_SPAN})*", text.lower()):
        raise ValueError('must be a duration with a unit, such as "90s", "1h30m", "2d" or "6mo"')
    spans = re.findall(_SPAN, text.lower())
    if re.search(r"M(?![A-Za-z])", text) or any(_UNITS[unit] >= MONTH for _, unit in spans):
        _refuse_lone_m(text)
    seconds: float = sum(float(count) * _UNITS[unit] for count, unit in spans)
    if seconds < 1:
        raise ValueError('must be "1s" or longer')
    if seconds > _LONGEST_DAYS * _UNITS["d"]:
        raise ValueError(f'must be "{_LONGEST_DAYS}d" or shorter')
    return seconds


def _refuse_lone_m(written: Any) -> Any:
    """Beside hours or seconds, it is plainly minutes."""
    spans = re.findall(_SPAN, str(written).lower())
    counts = [count for count, unit in spans if unit == "m"]
    if counts and not any(_UNITS[unit] in (1, 3600) for _, unit in spans):
        raise ValueError(
            f'is ambiguous. Write "{counts[0]}mo" for months, or "{counts[0]}min" for minutes'
        )
    return written


def _parse_listen(written: Any) -> Listen:
    host, _, port = str(written).strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise ValueError('must be a host and a port, such as "127.0.0.1:8080"')
    return Listen(host.strip("[]") or "127.0.0.1", int(port))


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError("a name may have only letters, digits, - and _, and 64 of them at most")
    return name


def _check_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise ValueError("must start with http:// or https://")
    return url.rstrip("/")


def _listed(written: Any) -> Any:
    return [written] if isinstance(written, str | int) else written


Lowered = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
Duration = Annotated[float, PlainValidator(parse_duration)]
"""In seconds."""
Lifetime = Annotated[Duration, BeforeValidator(_refuse_lone_m)]
"""How long data is kept, where "6m" is likelier to mean months, and a wrong guess erases it."""
Zone = Annotated[ZoneInfo, PlainValidator(parse_zone)]
ListenAddress = Annotated[Listen, PlainValidator(_parse_listen)]
Name = Annotated[str, AfterValidator(check_name)]
Url = Annotated[str, AfterValidator(_check_url)]
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, or its one item written bare."""
