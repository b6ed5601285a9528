"""`task_complete` and `task_blocked`: answers in the shape of tool calls."""

import json
from dataclasses import dataclass
from typing import Any

from agent.answers import with_aside
from agent.dispatch import parse_arguments
from agent.ending import GAVE_UP
from agent.messages import Message
from agent.tools.base import ToolError


@dataclass(frozen=True)
class Signal:
    name: str
    description: str
    argument: str
    finish_reason: str

    @property
    def parameters(self) -> dict[str, Any]:
        properties = {self.argument: {"type": "string"}}
        return {"type": "object", "properties": properties, "required": [self.argument]}


SIGNALS = {
    signal.name: signal
    for signal in (
        Signal("task_complete", "Finish, with your full answer.", "result", "stop"),
        Signal("task_blocked", "Give up, saying what stands in the way.", "blocker", GAVE_UP),
    )
}


def as_answer(message: Message) -> Message:
    """Turn a signal into the plain answer that it stands for, so that it takes the same exit.

    One sent beside other calls is dropped: the model has not seen their results yet.
    """
    work = tuple(call for call in message.tool_calls if call.name not in SIGNALS)
    if work == message.tool_calls:
        return message
    if work:
        return message.model_copy(update={"tool_calls": work})
    call = message.tool_calls[-1]
    signal = SIGNALS[call.name]
    try:
        text = parse_arguments(call).get(signal.argument)
    except ToolError:
        text = None
    if not isinstance(text, str | None):
        text = json.dumps(text, ensure_ascii=False)
    said = with_aside(message.content, text) if text else message.content
    answer = {"content": said, "finish_reason": signal.finish_reason}
    return message.model_copy(update=answer | {"tool_calls": (), "provider_data": None})
