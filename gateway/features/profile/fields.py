"""Checks what is to go into a profile. Each refusal says what to give instead."""

import re
from collections.abc import Callable, Mapping

from gateway.config.zones import parse_zone, zone_doubt

CLEAR = "-"
"""Not "", since some models send that for each argument that they do not mean to give."""
LONGEST_NOTES = 1500
LONGEST_NAME = 40

_MOST_WORDS = 5
# A name is stored without asking, even after outside content, so it has no room for an address.
_UNLIKE_A_NAME = re.compile(r'[/:@"<>\\]|\w\.\w{2}')


class BadField(ValueError):
    def __init__(self, field: str, why: str) -> None:
        super().__init__(f"`{field}` {why}.")
        self.field = field


def checked(given: Mapping[str, str]) -> dict[str, str]:
    """The fields that are to change, each as it is stored."""
    changes = {}
    for field, written in given.items():
        if written := written.strip():
            try:
                changes[field] = "" if written == CLEAR else FIELDS[field](written)
            except ValueError as error:
                raise BadField(field, str(error)) from None
    return changes


def _name(written: str) -> str:
    words = written.split()
    name = " ".join(words)
    if len(name) > LONGEST_NAME or len(words) > _MOST_WORDS or _UNLIKE_A_NAME.search(name):
        raise ValueError(f"must be only a name, of at most {LONGEST_NAME} characters")
    return name


def _zone(written: str) -> str:
    zone = parse_zone(written)
    if doubt := zone_doubt(zone):
        raise ValueError(doubt)
    return zone.key


def _notes(written: str) -> str:
    if len(written) > LONGEST_NOTES:
        raise ValueError(f"holds {LONGEST_NOTES} characters. Put the rest in memory_save")
    return written


FIELDS: Mapping[str, Callable[[str], str]] = {
    "timezone": _zone,
    "language": _name,
    "name": _name,
    "assistant_name": _name,
    "notes": _notes,
}
