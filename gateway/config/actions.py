"""A client's HTTP API, as tools."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from agent.sandbox.grants import names_a_secret, secrets_among
from gateway.config.people import CoreKeys
from gateway.config.tools import ToolNames
from gateway.config.values import ConfigTable, Duration, Lowered, Many, suggestion
from gateway.records import Role

SENDER = "X-Pulsegate-Sender"
IDEMPOTENCY_KEY = "Idempotency-Key"
PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}", re.ASCII)

_OUR_HEADERS = {SENDER.lower(), IDEMPOTENCY_KEY.lower(), "content-length", "transfer-encoding"}
_PLAIN_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}

Uppered = BeforeValidator(lambda word: word.strip().upper() if isinstance(word, str) else word)


class Action(ConfigTable):
    description: str = Field(min_length=1)
    """Tells the model what it does, and when to use it."""
    url: str = Field(repr=False)
    """The address. In its path and query, `{name}` stands for that parameter."""
    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], Uppered] = "GET"
    """The HTTP method."""
    parameters: dict[str, Any] = {}
    """What the model gives: for each name a description, or a JSON schema."""
    headers: dict[str, SecretStr] = {}
    """Sent with each request. Their values are masked, unless plainly no secret."""
    body: Any = Field(default=None, repr=False)
    """A table to send as JSON. Left out, it has the parameters that no `{name}` uses."""
    ask: bool | Literal["owner"] | None = None
    """Whether the person confirms each call, or an owner must. Left out, all but GET ask."""
    roles: Many[Annotated[Role, Lowered]] = ()
    """`["guest"]` opens it to guests. Owners and members always have it."""
    timeout: Duration = 30
    """How long to wait for the answer."""

    _given: dict[str, SecretStr] = {}
    """What variables and files put into `url` and `body`, by their names."""

    @property
    def asks(self) -> bool | Literal["owner"]:
        return self.method != "GET" if self.ask is None else self.ask

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The JSON schema of a call's arguments."""
        given = self.parameters
        if given.get("type") == "object" and isinstance(given.get("properties"), dict):
            return given | {"additionalProperties": False}
        properties, required = {}, []
        for name, written in given.items():
            own = dict(written) if isinstance(written, dict) else {"description": written}
            is_required = own.pop("required") if isinstance(own.get("required"), bool) else None
            if is_required or (is_required is None and "default" not in own):
                required.append(name)
            properties[name] = {"type": "string"} | own if own.keys() <= _TEXTS_KEYS else own
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    @cached_property
    def placed(self) -> set[str]:
        """The parameters that a placeholder uses."""
        headers = (value.get_secret_value() for value in self.headers.values())
        texts = [self.url, *headers, *(text for _, text in _texts_in(self.body))]
        return {name for text in texts for name in PLACEHOLDER.findall(text)}

    def secrets(self) -> list[str]:
        """What to mask. A header's token counts by itself, without its `Bearer`."""
        url = urlsplit(self.url)
        named = [*parse_qsl(url.query), *_texts_in(self.body)]
        headers = secrets_among(
            {n: value for n, value in self.headers.items() if n.lower() not in _PLAIN_HEADERS}
        )
        found = [
            *headers,
            *(value.rpartition(" ")[2] for value in headers),
            *(value for name, value in named if names_a_secret(name)),
            *secrets_among(self._given),
            unquote(url.password or url.username or ""),
        ]
        return [each for each in found if not PLACEHOLDER.search(each)]

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, url: str) -> str:
        parts = urlsplit(url)
        if "{" in parts.netloc:
            raise ValueError("only the path and the query may have a {parameter}, not the host")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https://, and a host")
        if parts.fragment:
            raise ValueError('has a "#", and what follows one is never sent. Write it as %23')
        return url

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if name.lower() in _OUR_HEADERS:
                raise ValueError(f"{name} is set by Pulsegate. Remove it")
            if not (re.fullmatch(r"[\w-]+", name, re.A) and value.get_secret_value().isprintable()):
                raise ValueError(f'"{name}" needs a name without spaces, and a value of one line')
            if name.lower() == "host" and PLACEHOLDER.search(value.get_secret_value()):
                raise ValueError("Host cannot have a {parameter}")
        return headers

    @field_validator("body")
    @classmethod
    def _is_json(cls, body: Any) -> JsonValue:
        if isinstance(body, str):
            with suppress(ValueError):
                body = json.loads(body)
        if not isinstance(body, dict | list):
            raise ValueError('must be a table, such as { order = "{number}" }')
        # TOML has dates, and JSON has none.
        plain: JsonValue = json.loads(json.dumps(body, default=lambda date: date.isoformat()))
        return plain

    @field_validator("roles")
    @classmethod
    def _shuts_no_member_out(cls, roles: tuple[Role, ...]) -> tuple[Role, ...]:
        if roles == ("owner",):
            raise ValueError('members have every action. To need an owner, write ask = "owner"')
        return roles

    @model_validator(mode="after")
    def _fits_its_parameters(self, info: ValidationInfo) -> Self:
        _check_schema(self.arguments)
        names = self.arguments["properties"].keys()
        for name in sorted(self.placed - names):
            raise ValueError(f"{{{name}}} is not one of its parameters. {suggestion(name, names)}")
        for name in PLACEHOLDER.findall(urlsplit(self.url).path):
            is_given = "default" in self.arguments["properties"][name]
            if not (is_given or name in self.arguments.get("required", ())):
                raise ValueError(f"{{{name}}} is in the path, so it cannot be optional")
        if self.body is not None and self.method == "GET":
            raise ValueError('a GET has no body. Add method = "POST"')
        for name in sorted(names - self.placed) if self.body is not None else ():
            if not isinstance(self.body, dict) or name in self.body:
                raise ValueError(f'the parameter {name} is never sent. Write "{{{name}}}" in body')
        sent = "\n".join([self.url, *(text for _, text in _texts_in(self.body))])
        given: Mapping[str, str] = (info.context or {}).get("given", {})
        self._given = {name: SecretStr(text) for name, text in given.items() if text in sent}
        return self


_TEXTS_KEYS = {"description", "default", "pattern", "format", "minLength", "maxLength"}
"""A schema that has only these, and no type, is of a text."""


def _check_schema(schema: dict[str, Any]) -> None:
    if not schema["properties"]:
        return
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        where = ".".join(map(str, error.path)).removeprefix("properties.")
        raise ValueError(f"parameters.{where} is not valid JSON Schema: {error.message}") from None


def _texts_in(value: JsonValue, key: str = "") -> Iterator[tuple[str, str]]:
    """Each, with the key that it is under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, key)


def _is_a_free_name(name: str, info: ValidationInfo) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        raise ValueError("must be a letter, then up to 63 ASCII letters, digits, - and _")
    built_in: ToolNames | None = (info.context or {}).get("tool_names")
    if name.startswith("mcp_") or (built_in and name in built_in()):
        raise ValueError("that name is kept for another tool. Pick another")
    return name


class ActionKeys(CoreKeys):
    actions: dict[Annotated[str, AfterValidator(_is_a_free_name)], Action] = {}
    """Tools that call [your own HTTP API](../guides/actions.md), by name."""

    def actions_that_ask(self, whom: Literal[True, "owner"]) -> list[str]:
        return [name for name, action in self.actions.items() if action.asks == whom]
