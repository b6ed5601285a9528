"""Other names for arguments such as `$filter` or `tag[]`, which some providers refuse.

Only a schema's top level is held to that rule. The history keeps the names that the model used.
"""

import re
from collections.abc import Collection, Mapping
from itertools import chain, count
from typing import Any

from agent.models.base import Json
from agent.models.schemas import noted, portable

_PLAIN = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def with_aliases(schema: Json) -> Json:
    """Takes a portable schema."""
    if not (aliases := _aliases(schema["properties"])):
        return schema
    properties = {
        aliases.get(name, name): noted(rules, f"Stands for {name}.") if name in aliases else rules
        for name, rules in schema["properties"].items()
    }
    required = [aliases.get(name, name) for name in schema.get("required", ())]
    return schema | {"properties": properties} | ({"required": required} if required else {})


def with_real_names(arguments: Json, schema: Mapping[str, Any]) -> Json:
    """Takes the tool's own schema."""
    if isinstance(known := schema.get("properties"), Mapping) and arguments.keys() <= known.keys():
        return arguments
    real = {alias: name for name, alias in _aliases(portable(schema)["properties"]).items()}
    return {real.get(name, name): value for name, value in arguments.items()}


def _aliases(names: Collection[str]) -> dict[str, str]:
    aliases, taken = {}, set(names)
    for name in names:
        if not _PLAIN.fullmatch(name):
            stem = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:56] or "argument"
            choices = chain([stem], (f"{stem}_{n}" for n in count(2)))
            aliases[name] = next(choice for choice in choices if choice not in taken)
            taken.add(aliases[name])
    return aliases
