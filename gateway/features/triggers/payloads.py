"""A trigger's payload as text: cut to size, and never more than data."""

import re
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json

MODEL_CHARS = 16_000
NOTICE_CHARS = 3000

_FIELD_CHARS = 500
_MOST_ITEMS = 200
_FIELD = re.compile(r"\{((?:[\w-]+|\*)(?:\.(?:[\w-]+|\*))*)\}")
_MISSING = "?"


def parse(body: bytes) -> Any:
    """A JSON value, or else the body's text."""
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError:
        return body.decode(errors="replace")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]}… [{len(text) - chars} more characters]"


def quoted(text: str) -> str:
    """A JSON string on one line, so that nothing in it can close the quotation."""
    return to_json(text).decode().replace("<", "\\u003c")


def filled(template: str, payload: Any, mask: Callable[[str], str]) -> str:
    """Put in each {field.of.0.payload}, on one line. What is put in is not read again.

    A line with a {list.*.field} is written once for each item of that list.
    """

    def line_for(line: str, item: int) -> str:
        def field(found: re.Match[str]) -> str:
            value = _at(payload, found[1].replace("*", str(item), 1))
            return cut(" ".join(mask(as_text(value)).split()), _FIELD_CHARS)

        return _FIELD.sub(field, line)

    lines = []
    for line in template.split("\n"):
        lists = (_at(payload, p.partition("*")[0]) for p in _FIELD.findall(line) if "*" in p)
        count = max((len(items) for items in lists if isinstance(items, list)), default=1)
        lines += [line_for(line, item) for item in range(min(count, _MOST_ITEMS))]
        if count > _MOST_ITEMS:
            lines.append(f"… [{count - _MOST_ITEMS} more]")
    return "\n".join(lines)


def _at(value: Any, path: str) -> Any:
    try:
        for step in filter(None, path.split(".")):
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, TypeError, ValueError):
        return _MISSING
    return value
