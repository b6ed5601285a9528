"""A tool's JSON Schema, rewritten in the part of the language that every provider takes.

The result allows whatever the original does. A rule that it cannot state goes into the
description, for the model to read; the tool itself still checks its arguments.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from agent.models.base import Json
from agent.models.patterns import MOST_REPEATS, anchored

MOST_NODES = 2_000
DEEPEST = 24
"""Past either, what is nested further is left open. References can multiply without end."""
LONGEST_RULE = 300

_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object")}
_TYPES |= {"null": "null", "str": "string", "int": "integer", "float": "number"}
_TYPES |= {"bool": "boolean", "list": "array", "dict": "object"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_NO_BOUND = 2**53 - 1
_IN_WORDS = (
    *("not", "if", "then", "else", "dependencies", "dependentRequired", "dependentSchemas"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties"),
    *("contains", "uniqueItems", "multipleOf", "examples", "example", "deprecated"),
)
_ANNOTATIONS = ("description", "default")
_ANY: Json = {"description": "Any JSON value."}
"""llama.cpp reads an empty schema as an object."""


def portable(schema: Mapping[str, Any]) -> Json:
    top = _as_one_object(_Rewriter(schema).rewrite(schema, (id(schema),), 0))
    kept = ["description", "properties", "required"]
    # That there are no other arguments goes without saying, and every prompt would pay for it.
    kept += ["additionalProperties"] if top.get("additionalProperties") else []
    return _completed({"type": "object", "properties": {}} | {k: top[k] for k in kept if k in top})


class _Rewriter:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root, self._nodes = root, 0

    def rewrite(self, schema: object, within: tuple[int, ...], depth: int) -> Json:
        """`within` holds the targets of the references that led here."""
        if not isinstance(schema, Mapping):
            return {}
        self._nodes += 1
        node = _own_rules(schema)
        if depth >= DEEPEST:
            return node

        def inner(part: object) -> Json:
            return self.rewrite(part, within, depth + 1)

        node = _merged(node | _object_rules(schema, inner), _array_rules(schema, inner))
        if isinstance(reference := schema.get("$ref"), str):
            node = _merged(node, self._follow(reference, within, depth))
        for part in _listed(schema.get("allOf")):
            node = _merged(node, inner(part))
        for key in ("anyOf", "oneOf"):
            if branches := [inner(b) for b in _listed(schema.get(key)) if _is_possible(b)]:
                node = _merged(node, _either(branches))
        return _either([node, {"type": "null"}]) if schema.get("nullable") is True else node

    def _follow(self, reference: str, within: tuple[int, ...], depth: int) -> Json:
        """Only a pointer into the same schema leads anywhere."""
        target: Any = self._root if reference.partition("/")[0] == "#" else None
        for step in unquote(reference).split("/")[1:]:
            steps = (
                {str(i): v for i, v in enumerate(target)} if isinstance(target, list) else target
            )
            name = step.replace("~1", "/").replace("~0", "~")
            target = steps.get(name) if isinstance(steps, Mapping) else None
        if id(target) in within:
            return noted(self.rewrite(target, within, DEEPEST), "Nested like the one around it.")
        is_full = self._nodes > MOST_NODES
        return self.rewrite(target, (*within, id(target)), DEEPEST if is_full else depth + 1)


def _own_rules(schema: Mapping[str, Any]) -> Json:
    """What a schema says without the help of another."""
    node = {k: schema[k] for k in ("description", "format") if isinstance(schema.get(k), str)}
    node |= _type(schema) | _bounds(schema)
    if "default" in schema:
        node["default"] = schema["default"]
    if values := [schema["const"]] if "const" in schema else _listed(schema.get("enum")):
        node["enum"] = values
    in_words = {key: schema[key] for key in _IN_WORDS if schema.get(key)}
    for key in _COUNTS:
        if type(count := schema.get(key)) is int and count >= 0:
            (node if count <= MOST_REPEATS else in_words)[key] = count
    if isinstance(pattern := schema.get("pattern"), str) and pattern:
        if plain := anchored(pattern):
            node["pattern"] = plain
        else:
            node = noted(node, f"Must match /{pattern[:LONGEST_RULE]}/.")
    return noted(node, *(f"{key}: {_brief(rule)}." for key, rule in in_words.items()))


def _type(schema: Mapping[str, Any]) -> Json:
    stated = _listed(schema.get("type")) or [schema.get("type")]
    types = _distinct(_TYPES.get(str(name).lower()) for name in stated)
    if None in types:
        implied = "object" if "properties" in schema else "array" if "items" in schema else None
        return {"type": implied} if implied else {}
    return {"type": types if len(types) > 1 else types[0]}


def _bounds(schema: Mapping[str, Any]) -> Json:
    bounds = {}
    for inclusive, exclusive in _BOUNDS.items():
        # Draft 4 has a flag where later ones have a number.
        flagged = schema.get(exclusive) is True
        bounds[exclusive if flagged else inclusive] = schema.get(inclusive)
        bounds.setdefault(exclusive, schema.get(exclusive))
    numbers = {key: n for key, n in bounds.items() if type(n) in (int, float)}
    return {key: n for key, n in numbers.items() if n is not None and abs(n) < _NO_BOUND}


def _object_rules(schema: Mapping[str, Any], inner: Callable[[object], Json]) -> Json:
    members = _named(schema.get("properties"))
    required = [name for name in _listed(schema.get("required")) if isinstance(name, str)]
    # Draft 3 marks each property itself.
    required += [n for n, m in members if isinstance(m, Mapping) and m.get("required") is True]
    node = _members({name: inner(member) for name, member in members}, required)
    if isinstance(rest := schema.get("additionalProperties"), Mapping | bool):
        others = rest is not False and (inner(rest) or True)
        node["additionalProperties"] = "patternProperties" in schema or others
    return node


def _members(properties: Json, required: list[str]) -> Json:
    members = {"properties": properties, "required": _distinct(required)}
    return {key: value for key, value in members.items() if value}


def _array_rules(schema: Mapping[str, Any], inner: Callable[[object], Json]) -> Json:
    rest = schema.get("items")
    if not (places := list(map(inner, _listed(schema.get("prefixItems")) or _listed(rest)))):
        return {} if rest is None else {"items": inner(rest)}
    is_closed = schema.get("maxItems") == len(places) or rest is False
    items = _either(places if is_closed else [*places, inner(rest)])
    return noted({"type": "array", "items": items}, f"Begins with, in order: {_brief(places)}.")


def _merged(first: Json, second: Json) -> Json:
    """A schema for what fits both. Where both have a rule, it is enough to keep the first's."""
    node = first | {key: value for key, value in second.items() if key not in first}
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        node["properties"] = {
            name: _merged(ours.get(name, {}), theirs.get(name, {})) for name in ours | theirs
        }
    if "required" in first and "required" in second:
        node["required"] = _distinct(first["required"] + second["required"])
    if "anyOf" in first and "anyOf" in second:
        node = _merged(_as_one_object(node), _as_one_object({"anyOf": second["anyOf"]}))
    return noted(node, second.get("description", ""))


def _either(branches: list[Json]) -> Json:
    branches = _distinct(b for each in branches for b in _branches(each))
    if {} in branches:
        return {}
    first, *others = ({**branch, "enum": None} for branch in branches)
    if all("enum" in branch for branch in branches) and all(other == first for other in others):
        return first | {"enum": _distinct(value for b in branches for value in b["enum"])}
    return {"anyOf": branches} if others else branches[0]


def _branches(node: Json) -> list[Json]:
    return list(node["anyOf"]) if node.keys() == {"anyOf"} else [node]


def _as_one_object(node: Json) -> Json:
    """Fold a union of objects into one that has the properties of all."""
    if "anyOf" not in node:
        return node
    forms = [_as_one_object(form) for form in node["anyOf"] if form.get("type") != "null"]
    found: dict[str, list[Json]] = {}
    for form in forms:
        for name, member in form.get("properties", {}).items():
            found.setdefault(name, []).append(member)
    needs = [form.get("required", []) for form in forms]
    common = [name for need in needs[:1] for name in need if all(name in n for n in needs)]
    folded = _members({name: _either(each) for name, each in found.items()}, common)
    if len(ways := _distinct(map(_way_to_call, forms))) > 1:
        folded = noted(folded, f"Give one of: {'; '.join(ways)}.")
    return _merged({key: value for key, value in node.items() if key != "anyOf"}, folded)


def _way_to_call(form: Json) -> str:
    def named(name: str) -> str:
        values = form.get("properties", {}).get(name, {}).get("enum", ())
        return f"{name}={_brief(values[0])}" if len(values) == 1 else name

    return " and ".join(map(named, form.get("required", ()))) or "none of these"


def _completed(node: Json) -> Json:
    """The last touches, which must wait until all that bears on a node is merged into it."""
    if node.keys() & {"properties", "additionalProperties", "items"}:
        node = _as_one_object(node)  # Copied into each branch, these would multiply.
    if "anyOf" in node:
        # Some servers refuse any rule beside a union, and others ignore it.
        shared = {k: v for k, v in node.items() if k not in (*_ANNOTATIONS, "anyOf")}
        branches = [_completed(_merged(branch, shared)) for branch in node["anyOf"]]
        return {"anyOf": branches} | {key: node[key] for key in _ANNOTATIONS if key in node}
    node = dict(node)
    if "properties" in node or "required" in node:
        members = dict.fromkeys(node.get("required", ()), _ANY) | node.get("properties", {})
        order = _distinct([*node.get("properties", ()), *members])
        node["properties"] = {name: _completed(members[name]) for name in order}
    if "items" in node or "array" in node.get("type", ()):
        node["items"] = _completed(node.get("items", {}))
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _completed(node["additionalProperties"])
    return node or _ANY


def _is_possible(schema: object) -> bool:
    return schema is not False and schema != {"not": {}}


def _named(members: object) -> list[tuple[str, Any]]:
    pairs = members.items() if isinstance(members, Mapping) else ()
    return [(name, member) for name, member in pairs if _is_possible(member)]


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def noted(node: Json, *sentences: str) -> Json:
    said = node.get("description", "")
    new = [sentence for sentence in sentences if sentence not in said]
    return node | {"description": " ".join([said, *new]).strip()} if new else node


def _brief(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=dict)[:LONGEST_RULE]
