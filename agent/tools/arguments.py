"""Reads a call's arguments as the model meant them, by the tool's own schema."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

Schema = Mapping[str, Any]

_DEEPEST = 20
_PYTHON_TYPES = {"object": dict, "array": list, "boolean": bool, "integer": int, "number": float}


def as_meant(value: Any, schema: Schema, root: Schema | None = None, depth: int = 0) -> Any:
    """Null for an optional argument means left out, and JSON in a string means that JSON."""
    root = root or schema
    options = list(_options(schema, root, depth))
    if isinstance(value, str):
        value = _decoded(value, _types(options))
    if isinstance(value, list):
        items = {"anyOf": [option["items"] for option in options if "items" in option]}
        return [as_meant(item, items, root, depth + 1) for item in value] if options else value
    if not (isinstance(value, dict) and options):
        return value
    meant = {}
    for name, given in value.items():
        fields = [o["properties"][name] for o in options if name in _mapping(o, "properties")]
        allowed = list(_options({"anyOf": fields}, root, depth))
        if given is not None and (_is_required(name, options) or not _is_gap(given, allowed)):
            meant[name] = as_meant(given, {"anyOf": fields}, root, depth + 1)
        elif _takes_null(name, options, allowed) and given != "":
            meant[name] = None
    return meant


def _is_gap(given: object, options: list[Schema]) -> bool:
    """Whether it is a model's way to write nothing, where it could not be meant as text."""
    if given not in ("", "null", "None") or not _types(options):
        return False
    texts = (option for option in options if "string" in _types([option]))
    choices = [option.get("enum") for option in texts]
    return all(isinstance(listed, list) and given not in listed for listed in choices)


def _is_required(name: str, holders: list[Schema]) -> bool:
    return any(isinstance(names := h.get("required"), list) and name in names for h in holders)


def _takes_null(name: str, holders: list[Schema], options: list[Schema]) -> bool:
    """Whether null is a value here, such as one that clears a field, and not a gap."""
    if _is_required(name, holders):
        return True
    if not options:
        return not any(holder.get("additionalProperties") is False for holder in holders)
    types = _types(options)
    is_nullable = "null" in types or any(option.get("nullable") for option in options)
    has_default = any(option.get("default") is not None for option in options)
    return (is_nullable or not types) and not has_default


def _decoded(text: str, types: set[str]) -> Any:
    if types and "string" not in types:
        with suppress(ValueError):
            value = from_json(text, allow_inf_nan=False)
            wanted = {_PYTHON_TYPES.get(name) for name in types}
            if type(value) in wanted or (type(value) is int and float in wanted):
                return value
    return text


def _options(schema: object, root: Schema, depth: int) -> Iterator[Schema]:
    """A schema and its alternatives, with references followed. One that says nothing has none."""
    if not isinstance(schema, Mapping) or depth > _DEEPEST:
        return
    if schema.keys() - {"anyOf"}:
        yield schema
    if isinstance(reference := schema.get("$ref"), str):
        target = root
        for step in reference.split("/")[1:]:
            target = _mapping(target, step)
        yield from _options(target, root, depth + _DEEPEST // 4)
    for key in ("anyOf", "oneOf", "allOf"):
        for option in listed if isinstance(listed := schema.get(key), list) else ():
            yield from _options(option, root, depth)


def _types(options: list[Schema]) -> set[str]:
    named = (option["type"] for option in options if "type" in option)
    return {str(name) for each in named for name in (each if isinstance(each, list) else [each])}


def _mapping(schema: Schema, key: str) -> Schema:
    return found if isinstance(found := schema.get(key), Mapping) else {}
