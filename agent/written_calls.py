"""Tool calls that a model wrote into its text, as it does when a server misses its format."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from agent.messages import Message, ToolCall, new_id
from agent.models.base import RUNAWAY

WRITE_IT_PROPERLY = (
    "You wrote a tool call as text, so nothing was run, and the person has seen none of this. "
    "Make it a real tool call. If you meant it as text to show, give your answer again with it "
    "in a code block."
)

_MARKED = re.compile(
    r"<(?:\w+:)?(?:tool_calls?|tool_use|function_calls?)>\s*(?:[{\[<]|[\w.-]+\s*[<({])"
    r"|<function=[\w.-]+|<(?:\w+:)?invoke name=|\[TOOL_CALLS\]\s*[\[{\w]|<\|python_tag\|>\s*[{\w]"
    r"|<[|｜]tool[_▁]call|to=functions\.\w|<start_function_call>"
)
_WRAPPING = re.compile(
    r"(?:[\s,;\[\]]|</?(?:\w+:)?(?:tool_calls?|tool_use|function_calls?)>|TOOL_CALLS"
    r"|<\|(?:python_tag|eom_id)\|>)*"
)
_ELEMENT = re.compile(
    r'<(function|(?:\w+:)?invoke)(?:=| name=")([\w.-]+)"?>(.*?)(?:</\1>|\Z)', re.DOTALL
)
_PARAMETER = re.compile(
    r'\s*<((?:\w+:)?parameter)(?:=| name=")([\w.-]+)"?>\n?(.*?)\n?</\1>', re.DOTALL
)
_NAME = r"(?:functions\.|default_api\.)?([\w-]{1,64})"
_NAME_KEY = r'"(?:name|tool|tool_name|function|action)"\s*:\s*'
_ARGUMENTS_KEY = r'"(?:arguments|parameters|params|args|input|\w+_input)"'
_BARE = (
    r'(?:\[\s*)?\{\s*(?:"[\w-]+"\s*:\s*+(?:"[\w-]*"\s*,|\[?\s*\{)\s*){0,4}'
    rf'{_NAME_KEY}"{_NAME}"\s*,\s*{_ARGUMENTS_KEY}',
    rf'\{{\s*{_ARGUMENTS_KEY}\s*:\s*\{{[^\n]{{0,200}}?\}},\s*{_NAME_KEY}"{_NAME}"',
    rf"^(?:\[|print\()?{_NAME}(?:\(\s*(?:\w+ ?=|\{{)| ?\{{\s*\")",
    rf"^<{_NAME}>(?=\s*(?:<\w+>|\{{))",
    rf"^Action: {_NAME}\s+Action Input:",
)
"""JSON, with the name first or last; a function's call; the tool's name as a tag; and ReAct."""
_MOST_STARTS = 20


def with_written_calls(answer: Message, tools: Collection[str], seen: Sequence[Message]) -> Message:
    """Make real the calls that end an answer, where nothing else can be meant.

    A call in the model's own markup counts at once, and bare JSON once it has been asked about.
    One that the model has read somewhere may be a quotation, and is never run.
    """
    text = answer.content
    if answer.tool_calls or answer.finish_reason in ("length", RUNAWAY):
        return answer
    start = _marked(text)
    if start is None and any(message.content == WRITE_IT_PROPERLY for message in seen[-50:]):
        start = _bare(text, tools, in_code=False)
    if start is None:
        return answer
    try:
        calls = tuple(_calls(text[start:].strip(), tools))
    except (ValueError, RecursionError):
        return answer
    written = text[start:].strip()
    if not calls or any(written in each.content for each in seen if each.role != "assistant"):
        return answer
    made = {"content": text[:start].rstrip(), "tool_calls": calls, "finish_reason": "tool_calls"}
    return answer.model_copy(update=made | {"provider_data": None})


def holds_written_call(text: str, tools: Collection[str], *, in_code: bool) -> bool:
    """`in_code` also counts a code block that ends the text and holds only a call."""
    return _marked(text) is not None or _bare(text, tools, in_code=in_code) is not None


def _marked(text: str) -> int | None:
    return next(_starts(_MARKED.finditer(text, _past_reasoning(text)), text), None)


def _bare(text: str, tools: Collection[str], *, in_code: bool) -> int | None:
    """Where a call of one of these tools begins, in a form that ordinary text may have too."""
    if not (tools and re.search(r"[{<]|\w\(|Action Input", text)):
        return None
    call = "|".join(_BARE)
    fenced = rf"|```\w{{0,20}}\s{{0,20}}(?:{call})" if in_code else ""
    inside = text.rstrip()
    last_block = inside.rfind("```", 0, -3) if inside.endswith("```") else None
    calls = (
        found
        for found in re.compile(call + fenced, re.MULTILINE).finditer(text, _past_reasoning(text))
        if next(filter(None, found.groups())) in tools
        if not found[0].startswith("```") or found.start() == last_block
    )
    return next(_starts(calls, text), None)


def _past_reasoning(text: str) -> int:
    return text.rfind("</think>") + 1


def _starts(matches: Iterable[re.Match[str]], text: str) -> Iterator[int]:
    """Of the matches that are neither in code nor in reasoning that was never closed."""
    for found in islice(matches, _MOST_STARTS):
        before = text[found.pos : found.start()]
        in_code = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
        if not (in_code or "<think>" in before):
            yield found.start()


def _calls(text: str, tools: Collection[str]) -> Iterator[ToolCall]:
    """Raises `ValueError` unless the text is nothing but calls of these tools."""
    at = 0
    while (at := _past_wrapping(text, at)) < len(text):
        if element := _ELEMENT.match(text, at):
            name, arguments, at = element[2], _parameters(element[3]), element.end()
        else:
            fields, at = json.JSONDecoder(strict=False).raw_decode(text, at)
            name, arguments = _named(fields)
        if name not in tools or not isinstance(arguments, dict):
            raise ValueError("no call")
        yield ToolCall(id=f"call_{new_id()}", name=name, arguments=json.dumps(arguments))


def _past_wrapping(text: str, at: int) -> int:
    wrapping = _WRAPPING.match(text, at)
    return wrapping.end() if wrapping else at


def _parameters(body: str) -> Any:
    if body.lstrip().startswith("{"):
        return json.loads(body, strict=False)
    parameters, at = {}, 0
    while found := _PARAMETER.match(body, at):
        parameters[found[2]], at = found[3], found.end()
    if body[at:].strip():
        raise ValueError("no parameters")
    return parameters


def _named(fields: Any) -> tuple[str, Any]:
    match fields:
        case {"function": dict(inner)}:
            return _named(inner)
        case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given}:
            with suppress(TypeError):
                given = json.loads(given)
            return name.removeprefix("functions."), given
    raise ValueError("no call")
