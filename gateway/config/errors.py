"""Says what is wrong with a file: where, why and the likely fix. Never the value, a secret."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from channels.registry import settings_for
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.config.values import suggestion
from gateway.problem import OperatorError

Location = Sequence[str | int]

_FAULTS_SHOWN = 20
_CAUSES = {
    "missing": "is required. Add it",
    "string_type": "must be text in quotes",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number, with no comma or unit",
    "float_parsing": "must be a number, with no comma or unit",
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "frozen_set_type": 'must be a list, such as ["a", "b"]',
    "dict_type": "must be a table",
    "model_type": "must be a table",
}
_SYNTAX_FIXES = (
    (r"[“”‘’]", "Replace the curly quotes with straight ones."),
    (r"[\u00a0\u200b\u202f\ufeff]", "It has an invisible character. Type the line again."),
    (r'"[^"]*\\[^"\\nt]', "Put a value with backslashes in 'single quotes'."),
    (r"^\s*[\w.-]+\s*:", "Write key = value, not key: value."),
    (r"=\s*(True|False|TRUE|FALSE)\s*$", "Write true and false in lower case."),
    (r"^[^=]*=\s*[^\s\"'\[{]", 'Put the value in "quotes".'),
    (r'^[^"]*("[^"]*"[^"]*)*"[^"]*$', "Close the quote."),
)


class BadConfig(OperatorError):
    def __init__(self, path: Path | None, *faults: str) -> None:
        self.faults = faults
        lines = [f"  {fault}" for fault in faults[:_FAULTS_SHOWN]]
        if len(faults) > _FAULTS_SHOWN:
            lines.append(f"  and {len(faults) - _FAULTS_SHOWN} more")
        super().__init__("\n".join([f"{path or 'The config'} cannot be used:", *lines]))


def syntax_fault(text: str, error: tomllib.TOMLDecodeError) -> str:
    cause, _, place = str(error).rpartition(" (at ")
    lines = text.split("\n")
    found = re.search(r"line (\d+)", place)
    number = int(found[1]) if found else len(text.rstrip().split("\n"))
    fixes = (fix for pattern, fix in _SYNTAX_FIXES if re.search(pattern, lines[number - 1][:500]))
    if cause.startswith("Cannot"):
        return f"line {number}: {cause}. That key or table is there already; keep one."
    return f"line {number}: {cause}. {next(fixes, 'Check its quotes, commas and brackets.')}"


def validation_faults(error: ValidationError, written: dict[str, Any]) -> list[str]:
    """`written` is the file before tenants took their defaults."""
    faults = []
    for item in error.errors(include_input=False):
        location = [part for part in item["loc"] if part != "[key]"]
        if item["type"] == "extra_forbidden":
            cause = f"is not a known key. {suggestion(str(location[-1]), _keys_at(location[:-1]))}"
        else:
            message = item["msg"].removeprefix("Value error, ").replace("Input should", "must")
            cause = _CAUSES.get(item["type"], message)
        place = dotted(_as_written(location, written))
        faults += [f"{place}: {cause}"] if place else cause.splitlines()
    return list(dict.fromkeys(faults))


def dotted(location: Location) -> str:
    steps = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(steps).removeprefix(".")


def _as_written(location: Location, written: dict[str, Any]) -> Location:
    inherited = ["tenant_defaults", *location[2:]]
    if len(location) > 2 and location[0] == "tenants" and not _has(written, location):
        return inherited if _has(written, inherited) else location
    return location


def _has(table: Any, location: Location) -> bool:
    for part in (part for part in location if isinstance(part, str)):
        if not isinstance(table, dict) or part not in table:
            return False
        table = table[part]
    return True


def _keys_at(location: Location) -> list[str]:
    model: type[BaseModel] = Config
    parts = iter(map(str, location))
    for part in parts:
        if model is Tenant and part == "channels":
            model = settings_for(next(parts))
        elif field := model.model_fields.get(part):
            model = next(_models_in(field.annotation), model)
            if getattr(field.annotation, "__origin__", None) is dict:
                next(parts, None)
    keys = [field.alias or name for name, field in model.model_fields.items() if not field.exclude]
    return keys if location else [*keys, "tenant_defaults"]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
