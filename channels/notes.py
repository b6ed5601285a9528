"""Puts into words what a message holds besides its text, in the same way on every platform."""

import re
from collections.abc import Container, Iterable, Mapping
from datetime import UTC, datetime, timedelta

_COMMAND = re.compile(r"/\w+(\s|$)")


def lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def note(kind: str, *details: object) -> str:
    """Such as "[Location: 38.7, -9.1]"."""
    told = ", ".join(str(detail) for detail in details if detail not in (None, ""))
    return f"[{kind}: {told}]" if told else f"[{kind}]"


def unread(*names: str) -> str:
    return note("Not read", *(name.replace("_", " ") for name in names)) if names else ""


def with_unread(text: str, payload: Mapping[str, object], known: Container[str]) -> str:
    """Name the fields that are not `known`. Flags, counts and ids hold nothing to read."""
    names = [
        name
        for name, value in payload.items()
        if name not in known and not name.lower().endswith("id")
        if value and isinstance(value, str | list | dict)
    ]
    return text if _COMMAND.match(text) else lines(text, unread(*names))


def origin(verb: str, author: str, written_at: float | None) -> str:
    """Such as "[Forwarded from Ada, written 2027-01-02 09:30 UTC]"."""
    who = f" from {' '.join(author.split())}" if author else ""
    return f"[{verb}{who}, written {moment(written_at)}]" if written_at else f"[{verb}{who}]"


def moment(seconds: float) -> str:
    # For a far date `fromtimestamp` raises an OSError, which would not count as malformed.
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M} UTC"


def link(label: str, url: str) -> str:
    return f"{label} ({url})" if label and url and not url.endswith(label) else label or url


def table(rows: Iterable[Iterable[str]]) -> str:
    cells = ((" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def quotation(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def code(text: str, language: str = "") -> str:
    return f"```{language}\n{text}\n```"
