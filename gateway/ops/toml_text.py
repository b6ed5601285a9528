"""Edits a TOML file by whole lines, so that all else in it stays as its author wrote it."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

Keys = tuple[str, ...]

_MAY_END_A_VALUE = re.compile(r"""\"\"\"|'''|[]}]""")


class _Statement(NamedTuple):
    text: str
    keys: Keys
    """From the top of the file. A comment or a blank line has none."""
    is_heading: bool = False


def without(text: str, table: Keys) -> str:
    """Comments go only from between the table's own lines. Check the result by parsing it."""
    kept: list[str] = []
    remarks: list[str] = []
    was_its = False
    for statement in _statements(text):
        if not statement.keys:
            remarks.append(statement.text)
            continue
        is_its = statement.keys[: len(table)] == table
        if not (was_its and is_its):
            kept += remarks[1:] if was_its and _are_blank(kept[-1:], remarks[:1]) else remarks
        kept += [] if is_its else [statement.text]
        remarks, was_its = [], is_its
    if was_its and not remarks and _are_blank(kept[-1:]):
        kept.pop()
    return "".join(kept + remarks)


def with_key(text: str, table: str, key: str, value: str) -> str:
    """Add `key = value` to a table at the top of the file."""
    statements = list(_statements(text))
    for at, statement in enumerate(statements):
        if statement.is_heading and statement.keys == (table,):
            before = "".join(each.text for each in statements[: at + 1])
            return appended(before, f"{key} = {value}") + text[len(before) :]
    return appended("", f"{table}.{key} = {value}", like=text) + text


def appended(text: str, lines: str, like: str = "") -> str:
    ending = "\r\n" if "\r\n" in (like or text) else "\n"
    gap = ending if text and not text.endswith("\n") else ""
    return text + gap + f"{lines}\n".replace("\n", ending)


def _statements(text: str) -> Iterator[_Statement]:
    heading: Keys = ()
    pending = ""
    for line in re.findall(r".*\n|.+", text):
        is_first, pending = not pending, pending + line
        if is_first or _MAY_END_A_VALUE.search(line):
            with suppress(tomllib.TOMLDecodeError):
                keys, is_heading = _keys_of(tomllib.loads(pending)), pending.lstrip()[:1] == "["
                heading = keys if is_heading else heading
                yield _Statement(
                    pending, keys if is_heading else keys and heading + keys, is_heading
                )
                pending = ""


def _keys_of(parsed: Any) -> Keys:
    if not (isinstance(parsed, dict) and len(parsed) == 1):
        return ()
    ((key, value),) = parsed.items()
    return (key, *_keys_of(value))


def _are_blank(*parts: list[str]) -> bool:
    return all(part and not part[0].strip() for part in parts)
