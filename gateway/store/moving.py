"""The records that name a file by its whole path, which must follow the data folder when it moves.

Only the fields listed here change: never a history, a person's text or a tool call's arguments.
"""

from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from gateway.store.keys import key

_LETTER = ("reply.files.path", "parts.file.path")
_PATH_FIELDS = {
    key("outbox", ""): _LETTER,
    key("held", ""): _LETTER,
    key("flag", "sent/"): _LETTER,
    key("dead", ""): tuple(f"letter.{field}" for field in _LETTER),
    key("transcript", ""): ("reply.files.path",),
    key("progress", ""): ("file.path",),
    key("flag", "link/"): ("path",),
    key("table", "approvals/"): ("workspace",),
    key("table", "decisions/"): ("workspace",),
}
"""By how a key's name begins. A list on the way stands for each of its items."""


def moved(name: str, words: list[str], old: Path, new: Path) -> list[str]:
    """The words of the key with that name, for a data folder that is now at `new`."""
    fields = next((each for start, each in _PATH_FIELDS.items() if name.startswith(start)), ())

    def follow(value: Any, steps: list[str]) -> Any:
        match value, steps:
            case list(), _:
                return [follow(item, steps) for item in value]
            case dict(), [step, *rest] if step in value:
                return value | {step: follow(value[step], rest)}
            case str(), [] if Path(value).is_relative_to(old):
                return str(new / Path(value).relative_to(old))
        return value

    def rewritten(word: str) -> str:
        record = before = from_json(word)
        for field in fields:
            record = follow(record, field.split("."))
        return word if record == before else to_json(record).decode()

    if not fields:
        return words
    return [rewritten(word) if word.startswith(("{", "[")) else word for word in words]
