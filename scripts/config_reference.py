#!/usr/bin/env python
"""Rewrites the tables in docs/reference/configuration.md from the config models' docstrings."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from channels.registry import BUILT_IN, settings_for
from channels.settings import ChannelSettings
from gateway.config.describe import descriptions
from gateway.config.schema import Config
from gateway.config.values import Listen, parse_duration

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "configuration.md"
MARK = "<!-- The rest is written by scripts/config_reference.py, from the models' docstrings. -->\n"
NAMES = {
    str: "text",
    int: "whole number",
    float: "number",
    bool: "true or false",
    Path: "path",
    SecretStr: "secret",
    ZoneInfo: "time zone",
    Listen: "host:port",
    Any: "any value",
}
UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def whole(field: FieldInfo) -> Any:
    return Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation


def is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def type_name(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        is_duration = any(getattr(each, "func", None) is parse_duration for each in arguments)
        return "duration" if is_duration else type_name(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(type_name(a) for a in arguments if a is not NoneType))
    if origin is Literal:
        return ", ".join(f"`{json.dumps(each)}`" for each in arguments)
    if origin is dict:
        inner = type_name(arguments[1])
        inner = f"({inner})" if "table of" in inner else inner
        return "tables by name" if inner == "table" else f"table of {inner}"
    if origin in (tuple, list, frozenset, set):
        return f"list of {type_name(arguments[0])}"
    return "table" if is_model(kind) else NAMES.get(kind, "text")


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = None if field.default_factory else field.default
    if value is None or isinstance(value, BaseModel) or value in ((), {}, [], frozenset(), ""):
        return ""
    if type_name(whole(field)).startswith("duration") and isinstance(value, int | float):
        unit = next((unit for unit, size in UNITS.items() if value % size == 0), "s")
        value = f"{value / UNITS[unit]:g}{unit}"
    if isinstance(value, Listen):
        value = str(value)
    return f"`{json.dumps(sorted(value) if isinstance(value, frozenset) else value, default=str)}`"


def tables_in(kind: Any, path: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if is_model(kind):
        yield path, kind
    elif get_origin(kind) is dict:
        yield from tables_in(get_args(kind)[1], f"{path}.<name>")
    else:
        for argument in get_args(kind):
            yield from tables_in(argument, path)


def sections(path: str, model: type[BaseModel], lacking: list[str]) -> Iterator[str]:
    is_channel = model is not ChannelSettings and issubclass(model, ChannelSettings)
    common = ChannelSettings.model_fields if is_channel else {}
    fields = {n: f for n, f in model.model_fields.items() if not f.exclude and n not in common}
    rows, inner = [], []
    for name, field in sorted(fields.items(), key=lambda item: not item[1].is_required()):
        key, said = field.alias or name, field.description or descriptions(model).get(name, "")
        tables = list(tables_in(field.annotation, f"{path}.{key}".lstrip(".")))
        if not said:
            lacking.append(f"{path}.{key} ({model.__module__}.{model.__name__})")
        cells = [f"`{key}`", type_name(whole(field)), default_of(field), said]
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        inner += tables
    heading = f"`[{path}]`" if path else "The file"
    yield "\n".join(
        [f"## {heading}\n", "| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows]
    )
    for place, table in inner:
        yield from sections(place, table, lacking)
        for channel in BUILT_IN if table is ChannelSettings else ():
            own = place.removesuffix("<name>") + channel
            yield from sections(own, settings_for(channel), lacking)


def main() -> int:
    """With --check, only say whether the page is current."""
    lacking: list[str] = []
    was = PAGE.read_text("utf-8")
    page = was.partition(MARK)[0] + MARK + "\n" + "\n\n".join(sections("", Config, lacking)) + "\n"
    faults = [f"No description: {key}" for key in lacking]
    if "--check" not in sys.argv:
        PAGE.write_text(page, "utf-8")
    elif page != was:
        faults.append(f"{PAGE.name} is stale. Run: python scripts/config_reference.py")
    print(*faults, sep="\n", end="\n" if faults else "")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
