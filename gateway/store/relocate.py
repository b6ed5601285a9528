"""The records that name a file by its whole path, which must follow its folder when that moves.

Only the fields listed here change: never a history, a person's text or a tool call's arguments.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from gateway.store.change import Change
from gateway.store.keys import key
from gateway.store.store import Store

_LETTER = ("reply.files.path", "parts.file.path")
_PATH_FIELDS = {
    key("outbox", ""): _LETTER,
    key("held", ""): _LETTER,
    key("flag", "sent/"): _LETTER,
    key("dead", ""): tuple(f"letter.{field}" for field in _LETTER),
    key("progress", ""): ("file.path",),
    key("flag", "link/"): ("path",),
    key("table", "approvals/"): ("workspace",),
    key("table", "decisions/"): ("workspace",),
}
"""By how a key's name begins. A list on the way stands for each of its items."""


async def follow_folders(store: Store, change: Change, moves: Mapping[Path, Path]) -> Change:
    """Have the change rewrite the paths in place. It is refused if a record changes first."""
    client = store.client
    kinds = tuple(_PATH_FIELDS)
    for name in {each async for each in client.scan_iter("pg:*", 1000) if each.startswith(kinds)}:
        places: list[tuple[Any, ...]]
        match await client.type(name):
            case "list":
                rows = enumerate(await client.lrange(name, 0, -1))
                places = [(("LINDEX", name, at), ("LSET", name, at), (), row) for at, row in rows]
            case "hash":
                fields = (await client.hgetall(name)).items()
                places = [(("HGET", name, at), ("HSET", name, at), (), row) for at, row in fields]
            case _:
                places = [
                    (("GET", name), ("SET", name), ("KEEPTTL",), await client.get(name) or "")
                ]
        for read, write, options, row in places:
            # One move only, since two folders may have swapped.
            tries = (moved(name, [row], old, new)[0] for old, new in moves.items())
            if new_row := next((each for each in tries if each != row), None):
                change.require("changed", read, equals=row).command(*write, new_row, *options)
    return change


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
