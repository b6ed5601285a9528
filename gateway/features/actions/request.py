"""From a call's arguments to a request. Wherever an argument goes, it stays data."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from jsonschema import Draft202012Validator
from pydantic import JsonValue
from referencing import Registry
from yarl import URL

from agent.tools.base import ToolError
from gateway.config.actions import PLACEHOLDER, Action

Values = Mapping[str, Any]

_FORM = "application/x-www-form-urlencoded"
_URL_SYNTAX = "/%:@!$&'()*+,;=?"
_FAULTS_SHOWN = 5
_FAULT_CHARS = 300


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None


def request_for(action: Action, arguments: Values) -> Request:
    """Raises `ToolError` for arguments that do not fit."""
    values = _validated(action.arguments, arguments)
    rest = {name: value for name, value in values.items() if name not in action.placed}
    headers, body = dict(_headers(action, values)), None
    if action.body is not None or action.method not in ("GET", "DELETE"):
        filled = _filled(action.body or {}, values)
        kind = next(
            (value for name, value in headers.items() if name.lower() == "content-type"), ""
        )
        headers |= {} if kind else {"Content-Type": "application/json"}
        body, rest = _encoded(filled | rest if isinstance(filled, dict) else filled, kind), {}
    return Request(action.method, _url(action.url, values, rest), headers, body)


def _validated(schema: Values, arguments: Values) -> Values:
    properties = schema["properties"]
    values = {name: its["default"] for name, its in properties.items() if "default" in its}
    for name, value in arguments.items():
        # Models write an order's number as a number, whatever its schema says.
        is_text = type(value) is int and properties.get(name, {}).get("type") == "string"
        values[name] = str(value) if is_text else value
    # With a registry of its own, it fetches no `$ref`.
    validator = Draft202012Validator(
        schema, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER
    )
    faults = [
        f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message[-_FAULT_CHARS:]}"
        for error in validator.iter_errors(values)
    ]
    if faults:
        raise _bad("; ".join(faults[:_FAULTS_SHOWN]))
    return values


def _url(template: str, values: Values, rest: Values) -> URL:
    parts = urlsplit(template)
    path = "/".join(_segment(each, values) for each in parts.path.split("/"))
    pairs = [each for pair in parts.query.split("&") if pair for each in _pairs(pair, values)]
    query = "&".join(filter(None, [*pairs, _form(rest)]))
    origin = URL(f"{parts.scheme}://{parts.netloc}")
    # Marked as encoded, or `%2F` and its kin would be read again.
    return URL(f"{origin}{path}{'?' if query else ''}{query}", encoded=True)


def _segment(template: str, values: Values) -> str:
    if names := PLACEHOLDER.findall(template):
        # Some servers decode a path before they resolve it, so quoting is not enough.
        steps = re.split(r"[/\\;]", text := _text(template, values))
        if not text.strip() or {".", ".."} & {step.strip() for step in steps}:
            raise _bad(f'{names[0]}: cannot be empty, or have "." or ".." as a part')
    return _quoted(template, values)


def _pairs(template: str, values: Values) -> list[str]:
    """None for a parameter that is left out, and one for each item of a list."""
    if _lacks(template, values):
        return []
    whole = PLACEHOLDER.fullmatch(template.partition("=")[2])
    if whole and isinstance(items := values[whole[1]], list):
        return [_quoted(template, {**values, whole[1]: item}) for item in items]
    return [_quoted(template, values)]


def _quoted(template: str, values: Values) -> str:
    pieces = PLACEHOLDER.split(template)
    pieces[::2] = [quote(piece, safe=_URL_SYNTAX) for piece in pieces[::2]]
    pieces[1::2] = [quote(_as_text(values[name]), safe="") for name in pieces[1::2]]
    return "".join(pieces)


def _headers(action: Action, values: Values) -> Iterator[tuple[str, str]]:
    for name, secret in action.headers.items():
        if not _lacks(template := secret.get_secret_value(), values):
            for used in PLACEHOLDER.findall(template):
                if not _as_text(values[used]).isprintable():
                    raise _bad(f"{used}: must be one line, with no control characters")
            yield name, _text(template, values)


def _filled(template: JsonValue, values: Values) -> Any:
    """A placeholder that stands alone keeps its argument's type, or goes if that is left out."""

    def stays(item: JsonValue) -> bool:
        return not (isinstance(item, str) and PLACEHOLDER.fullmatch(item) and _lacks(item, values))

    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items() if stays(item)}
    if isinstance(template, list):
        return [_filled(item, values) for item in template if stays(item)]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    return values[whole[1]] if whole else _text(template, values)


def _encoded(body: Any, kind: str) -> bytes:
    is_form = kind.lower().startswith(_FORM) and isinstance(body, dict)
    return (_form(body) if is_form else json.dumps(body, ensure_ascii=False)).encode()


def _form(fields: Values) -> str:
    listed = {name: value if isinstance(value, list) else [value] for name, value in fields.items()}
    pairs = [(name, _as_text(item)) for name, items in listed.items() for item in items]
    return urlencode(pairs, quote_via=quote)


def _lacks(template: str, values: Values) -> bool:
    return any(name not in values for name in PLACEHOLDER.findall(template))


def _text(template: str, values: Values) -> str:
    return PLACEHOLDER.sub(lambda found: _as_text(values.get(found[1], "")), template)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _bad(fault: str) -> ToolError:
    return ToolError(f"Bad arguments. {fault}. Fix them, or ask the user.")
