"""Time zones by their IANA names, and which name to suggest for what people write instead."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

_CALLED = {
    "America/Los_Angeles": "pst pdt pt pacific",
    "America/Denver": "mst mdt mt mountain",
    "America/Phoenix": "mst arizona",
    "America/Chicago": "cst cdt ct central",
    "America/New_York": "est edt et eastern",
    "America/Halifax": "ast adt atlantic",
    "America/St_Johns": "nst ndt newfoundland",
    "America/Anchorage": "akst akdt alaska",
    "Pacific/Honolulu": "hawaii",
    "America/Bogota": "cot",
    "America/Sao_Paulo": "brt brasilia",
    "America/Argentina/Buenos_Aires": "art argentina",
    "Europe/London": "bst uk british",
    "Europe/Lisbon": "west western_european",
    "Europe/Berlin": "cest mez mesz central_european",
    "Europe/Athens": "eest eastern_european",
    "Europe/Moscow": "msk",
    "Europe/Istanbul": "trt",
    "Africa/Lagos": "wat",
    "Africa/Maputo": "cat",
    "Africa/Johannesburg": "sast",
    "Africa/Nairobi": "eat",
    "Asia/Riyadh": "ast",
    "Asia/Tehran": "irst",
    "Asia/Dubai": "gst gulf",
    "Asia/Karachi": "pkt pakistan",
    "Asia/Kolkata": "ist india delhi mumbai",
    "Asia/Jerusalem": "ist idt",
    "Europe/Dublin": "ist irish",
    "Asia/Kathmandu": "npt",
    "Asia/Dhaka": "bst",
    "Asia/Bangkok": "ict",
    "Asia/Jakarta": "wib",
    "Asia/Shanghai": "cst china beijing",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Kuala_Lumpur": "myt",
    "Asia/Manila": "pht",
    "Australia/Perth": "awst",
    "Asia/Tokyo": "jst japan",
    "Asia/Seoul": "kst korea",
    "Australia/Adelaide": "acst acdt",
    "Australia/Sydney": "aest aedt",
    "Australia/Brisbane": "aest",
    "Pacific/Auckland": "nzst nzdt",
}
_WINTER_ONLY = ("est", "mst")
"""IANA has these, but without the summer time that most who write them have."""


def parse_zone(written: Any) -> ZoneInfo:
    name = str(written).strip().replace(" ", "_")
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() in zones:
        return ZoneInfo(zones[name.lower()])
    raise ValueError(f"is not a time zone. {_advice(name.lower(), zones)}")


def zone_doubt(zone: ZoneInfo) -> str:
    """Why a valid zone may not be what was meant."""
    name = zone.key.lower()
    return f"has no summer time. {_advice(name, {})}" if name in _WINTER_ONLY else ""


def _advice(name: str, zones: dict[str, str]) -> str:
    likely = _at_offset(name) or _known_as(name) or _spelt_like(name, zones) or ["Europe/Lisbon"]
    return "Use an IANA name, such as " + " or ".join(f'"{zone}"' for zone in likely)


def _at_offset(name: str) -> list[str]:
    """Places that are there all year, and then those that are there in winter."""
    found = re.fullmatch(r"(?:gmt|utc)?_?([+\u2212-])_?(\d\d?)(?:[:.]?(\d\d))?", name)
    if not found:
        return []
    hours, minutes = (int(n or 0) * (1 if found[1] == "+" else -1) for n in found.group(2, 3))
    offset, year = timedelta(hours=hours, minutes=minutes), datetime.now(UTC).year
    seasons = {
        zone: {datetime(year, month, 1, tzinfo=ZoneInfo(zone)).utcoffset() for month in (1, 7)}
        for zone in _CALLED
    }
    fixed = [zone for zone, offsets in seasons.items() if offsets == {offset}]
    if not minutes and -12 <= hours <= 14:
        fixed.append(f"Etc/GMT{-hours:+}" if hours else "UTC")  # IANA reverses the sign.
    shifting = [zone for zone, at in seasons.items() if at == {offset, offset + timedelta(hours=1)}]
    return fixed[:1] + shifting[:1]


def _known_as(name: str) -> list[str]:
    short = re.sub(r"(_(standard|daylight|summer))?_time$", "", name)
    return [zone for zone, names in _CALLED.items() if short in names.split()]


def _spelt_like(name: str, zones: dict[str, str]) -> list[str]:
    """By the city alone, as a shared continent makes any two names look alike."""
    from difflib import get_close_matches

    cities = {key.rpartition("/")[2]: zone for key, zone in sorted(zones.items()) if "/" in key}
    city = name.rpartition("/")[2]
    close = get_close_matches(city, (each for each in cities if "gmt" not in each), 1, 0.8)
    return _known_as(city) or [cities[each] for each in close]
