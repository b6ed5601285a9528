"""The options that map memory's operations onto an MCP server's tools."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from agent.mcp import McpServerSettings
from agent.memory.stores.base import Unsupported

_ARGUMENTS = {
    "store": "content|id|type|tags|session|scope|scope_type|importance|metadata",
    "search": "query|limit|scope",
    "get": "id",
    "update": "id|content|importance|metadata",
    "prune": "id|content",
    "delete": "id",
    "list": "limit|offset|cursor",
}
_OPERATION = f"({'|'.join(_ARGUMENTS)})"
_OPTION = "|".join(
    [
        rf"tool\.{_OPERATION}",
        *(rf"arg\.{operation}\.({names})" for operation, names in _ARGUMENTS.items()),
        rf"const\.{_OPERATION}\..+",
        r"result\.(store\.id|search\.(items|hit|score)|get\.item|list\.(items|cursor))",
        r"field\.(id|content|importance|created_at|metadata|type|tags|session|scope_type|scope_id)",
        r"(env|header)\..+",
        "metadata_key|profile|url|command|args|transport|token|token_env|timeout",
    ]
)
_SENT = ("store.content", "search.query", "get.id", "update.id", "update.content", "delete.id")
_DEFAULTS = {
    **{f"arg.{name}": name.partition(".")[2] for name in _SENT},
    **{f"field.{name}": name for name in ("id", "content", "importance", "created_at", "metadata")},
    "result.store.id": "id",
    "result.search.score": "score",
}

PROFILES: dict[str, Mapping[str, str]] = {
    "cortexdb": {
        "tool.store": "memory_save",
        "tool.list": "memory_list_all",
        **{f"tool.{op}": f"memory_{op}" for op in ("search", "get", "update", "delete")},
        **{f"arg.{op}.id": "memory_id" for op in ("store", "get", "update", "delete")},
        **{f"arg.{op}.{n}": n for op in ("store", "update") for n in ("importance", "metadata")},
        **{f"arg.{op}.scope": "user_id" for op in ("store", "search")},
        **{f"const.{op}.scope": "user" for op in ("store", "search")},
        "arg.search.limit": "top_k",
        "arg.list.limit": "limit",
        "arg.list.cursor": "cursor",
        "result.store.id": "memory.id",
        "result.search.items": "results",
        "result.search.hit": "memory",
        "result.get.item": "memory",
        "result.list.items": "memories",
        "result.list.cursor": "next_cursor",
    },
    # @modelcontextprotocol/server-memory: a memory is an entity, with one observation.
    "server-memory": {
        "tool.store": "create_entities",
        "arg.store.id": "entities.0.name",
        "arg.store.content": "entities.0.observations.0",
        "const.store.entities.0.entityType": "pulsegate",
        "tool.search": "search_nodes",
        "tool.get": "open_nodes",
        "arg.get.id": "names.0",
        "tool.update": "add_observations",
        "arg.update.id": "observations.0.entityName",
        "arg.update.content": "observations.0.contents.0",
        "tool.prune": "delete_observations",
        "arg.prune.id": "deletions.0.entityName",
        "arg.prune.content": "deletions.0.observations.0",
        "tool.delete": "delete_entities",
        "arg.delete.id": "entityNames.0",
        "tool.list": "read_graph",
        "result.search.items": "entities",
        "result.get.item": "entities.0",
        "result.list.items": "entities",
        "field.id": "name",
        "field.content": "observations.-1",
    },
}


def register_profile(name: str, options: Mapping[str, str]) -> None:
    key = name.strip().lower()
    if not key or key in PROFILES:
        raise ValueError(f"{name!r} is blank, or already names a profile.")
    PROFILES[key] = dict(options)


class ToolMapping:
    def __init__(self, given: Mapping[str, str]) -> None:
        profile = given.get("profile", "").strip().lower()
        if profile and profile not in PROFILES:
            raise ValueError(
                f"There is no profile {profile!r}. Choose from: {', '.join(PROFILES)}."
            )
        self.options = {**_DEFAULTS, **PROFILES.get(profile, {}), **given}
        for key in self.options:
            if not re.fullmatch(_OPTION, key):
                raise ValueError(f"The mcp-memory store has no option {key!r}.")
        if not any(self.has(f"tool.{operation}") for operation in _ARGUMENTS):
            raise ValueError(
                f"The mcp-memory store needs a profile ({', '.join(PROFILES)}), "
                "or options like tool.search."
            )

    def has(self, option: str) -> bool:
        return self.options.get(option, "-") not in ("-", "")

    def call(self, operation: str, values: Mapping[str, object]) -> tuple[str, dict[str, Any]]:
        """The tool's name and its arguments."""
        if not self.has(f"tool.{operation}"):
            raise Unsupported(f"{operation} (no tool.{operation} is mapped)")
        fixed = {key: _decoded(text) for key, text in self._under(f"const.{operation}.").items()}
        given = {
            self.options[option]: value
            for name, value in values.items()
            if self.has(option := f"arg.{operation}.{name}") and value is not None
        }
        return self.options[f"tool.{operation}"], _nested(fixed | given)

    def result(self, key: str, value: Any) -> Any:
        return _follow(self.options.get(f"result.{key}", ""), value)

    def field(self, name: str, record: Any) -> Any:
        option = f"field.{name}"
        return _follow(self.options[option], record) if self.has(option) else None

    def server(self, dsn: str) -> McpServerSettings:
        options = self.options
        is_url = re.match("https?://", dsn)
        url = options.get("url") or (dsn if is_url and "command" not in options else None)
        line = [options["command"]] if "command" in options else shlex.split("" if url else dsn)
        if not (url or line):
            raise ValueError("The mcp-memory store needs a dsn, a url or a command.")
        args = options.get("args", "")
        line += json.loads(args) if args.startswith("[") else shlex.split(args)
        token = options.get("token")
        if not token and (name := options.get("token_env")) and not (token := os.getenv(name)):
            raise ValueError(f"token_env names {name}, which is not set.")
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        return McpServerSettings.model_validate(
            {
                "url": url,
                "command": line[0] if line else None,
                "args": line[1:],
                "env": self._under("env."),
                "headers": bearer | self._under("header."),
                "transport": options.get("transport"),
                "timeout": options.get("timeout", 30),
            }
        )

    def _under(self, prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): v for k, v in self.options.items() if k.startswith(prefix)}


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        return text


def _nested(values: Mapping[str, object]) -> dict[str, Any]:
    """With each value at its dot path. Steps that are all numbers make a list."""
    nested: dict[str, Any] = {path: value for path, value in values.items() if "." not in path}
    deeper: dict[str, dict[str, object]] = defaultdict(dict)
    for path, value in values.items():
        first, dot, rest = path.partition(".")
        if dot:
            deeper[first][rest] = value
    for name, inside in zip(deeper, map(_nested, deeper.values()), strict=True):
        is_list = all(map(str.isdecimal, inside))
        nested[name] = [inside[step] for step in sorted(inside, key=int)] if is_list else inside
    return nested


def _follow(path: str, value: Any) -> Any:
    """The value at a dot path, or None. An empty path is the root."""
    for step in filter(None, path.split(".")):
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
