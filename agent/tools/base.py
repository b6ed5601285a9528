"""A tool, and the way a typed function becomes one."""

import asyncio
import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_type_hints, overload

from pydantic import (
    BaseModel,
    ConfigDict,
    GetJsonSchemaHandler,
    JsonValue,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema, to_json
from pydantic_core.core_schema import WithDefaultSchema

from agent.events import ToolUpdate
from agent.messages import Media, ToolCall

if TYPE_CHECKING:
    from agent.run import Run


_FIELD = "argument_"
"""Keeps parameters such as `json`, `copy` or `_id` clear of pydantic's own names."""


class ToolError(Exception):
    """The call failed or was refused. The model reads the text, so say what to do next."""


class Interrupt(Exception):
    """The call needs an answer from outside. The run ends, and a later one resumes the call."""

    def __init__(self, note: str = "Waiting for approval.", **details: JsonValue) -> None:
        super().__init__(note)
        self.details = details


LASTING = "lasting"
"""In a result's details: it holds instructions that stay in force, so it is never folded."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    content: str
    media: tuple[Media, ...] = ()
    details: dict[str, JsonValue] | None = None


@dataclass(frozen=True, slots=True)
class ToolContext:
    run: "Run"
    call: ToolCall

    def update(self, text: str) -> None:
        """Report progress to the run's listeners."""
        self.run.emit(ToolUpdate, call=self.call, text=text)


@dataclass(frozen=True, slots=True)
class _ThreadContext(ToolContext):
    """For a plain function. Listeners expect to be called on the event loop."""

    loop: asyncio.AbstractEventLoop

    def update(self, text: str) -> None:
        self.loop.call_soon_threadsafe(ToolContext.update, self, text)


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON Schema."""
    execute: Callable[[dict[str, Any], ToolContext], Awaitable[ToolResult]]
    side_effects: bool = True
    """False for a tool that only looks. A call of one that a crash cut short is made again."""
    repeatable: bool = False
    """It acts, but making a call twice is the same as making it once, so that is safe too."""
    refusal: str = ""
    """Why it cannot be called in this run. The model is shown it all the same."""


class Unstated:
    """Annotates an argument whose limits are checked, and taught only by the error."""

    @staticmethod
    def __get_pydantic_json_schema__(
        schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return {
            key: rule for key, rule in handler(schema).items() if key in ("type", "description")
        }


class _LeanSchema(GenerateJsonSchema):
    """Every prompt would pay for titles, which repeat the names, and for empty defaults."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        made = super().default_schema(schema)
        default, choices = made.get("default", ...), made.get("anyOf", ())
        if default is None and len(choices) == 2 and choices[1] == {"type": "null"}:
            made = choices[0] | {key: made[key] for key in made if key != "anyOf"}
        if default is None or default is False or default == "":
            del made["default"]
        return made


@overload
def tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    side_effects: bool = True,
) -> Tool: ...


@overload
def tool(
    *, name: str | None = None, description: str | None = None, side_effects: bool = True
) -> Callable[[Callable[..., Any]], Tool]: ...


def tool(
    function: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    description: str | None = None,
    side_effects: bool = True,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function, plain or async. Also a decorator, with or without options.

    The docstring describes it. A parameter typed `ToolContext` is filled in by the loop.
    """
    if function is None:
        return functools.partial(
            tool, name=name, description=description, side_effects=side_effects
        )
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"{name!r} cannot name a tool. Pass name=, of letters, digits, _ or -.")
    inputs, injected = _inputs_of(function)
    schema = inputs.model_json_schema(schema_generator=_LeanSchema)
    del schema["title"]

    async def execute(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        try:
            given = inputs.model_validate(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Bad arguments. {'; '.join(faults)}. Fix them and retry.") from None
        values = {key.removeprefix(_FIELD): value for key, value in given}
        if inspect.iscoroutinefunction(function):
            result = function(**values, **dict.fromkeys(injected, context))
        else:
            context = _ThreadContext(context.run, context.call, asyncio.get_running_loop())
            values |= dict.fromkeys(injected, context)
            result = await asyncio.to_thread(functools.partial(function, **values))
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, ToolResult):
            return result
        return ToolResult(result if isinstance(result, str) else _as_json(result))

    return Tool(
        name=name,
        description=description or inspect.getdoc(function) or "",
        parameters=schema,
        execute=execute,
        side_effects=side_effects,
    )


def made_when_called(template: Tool, make: Callable[[], Sequence[Tool]]) -> Tool:
    """Offer the template, and run the tool of that name from `make`: a schema is slow to build."""

    def own() -> Tool:
        return next(each for each in make() if each.name == template.name)

    return replace(template, execute=lambda arguments, context: own().execute(arguments, context))


def _inputs_of(function: Callable[..., Any]) -> tuple[type[BaseModel], list[str]]:
    """The model of the arguments that a caller sends, and the names that the loop fills in."""
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    injected = []
    for key, given in inspect.signature(function).parameters.items():
        if given.kind not in (given.POSITIONAL_OR_KEYWORD, given.KEYWORD_ONLY):
            raise TypeError(f"A tool takes named arguments only, and {given} is not one.")
        if hints.get(key) is ToolContext:
            injected.append(key)
        else:
            default = ... if given.default is given.empty else given.default
            fields[_FIELD + key] = (hints.get(key, Any), default)
    config = ConfigDict(extra="forbid", alias_generator=lambda key: key.removeprefix(_FIELD))
    return create_model("Arguments", __config__=config, **fields), injected


def _as_json(result: object) -> str:
    """The call has taken effect by now, so an odd return value must not make it a failure."""
    return to_json(result, fallback=str, bytes_mode="base64").decode()
