"""The messages that resume an interrupted call. Pass them to the loop as `incoming`.

They are made from `message_id` alone, so a repeat after a crash does not make the call twice.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from agent.hooks import Hook
from agent.messages import Message, ToolCall, ToolStatus
from agent.outcome import Waiting
from agent.run import Run
from agent.tools.base import ToolError

CHILD = "child"
"""The key of `ToolCall.resumed` that holds a sub-agent's session and its incoming messages."""


class OneWaitAtATime(Hook):
    """For a run that ends with its answer, which would leave a second waiting call behind."""

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        if run.waiting:
            raise ToolError("Not run, because an earlier call is waiting. Call again after it.")
        return call


def approval(waiting: Waiting) -> list[Message]:
    """Let the call run. It has the same id as `denial`, so only the first decision counts.

    What its interrupt gave as `resume` is handed back to it.
    """
    given = waiting.details.get("resume")
    resumed = {**(given if isinstance(given, dict) else {}), "approved": True}
    return restart(waiting, f"decision-{waiting.id}", resumed)


def denial(waiting: Waiting, why: str) -> list[Message]:
    return respond(waiting, f"decision-{waiting.id}", why, status="error")


def reminder(waiting: Waiting, request: str) -> Message:
    """What was asked, for a history that no longer shows it. It goes before the decision."""
    return Message(id=f"request-{waiting.id}", role="user", content=request)


def awaited_by(message: Message) -> str:
    """The id of the waiting result that this decision or reminder follows from, or ""."""
    kind, _, result = message.id.partition("-")
    return result if kind in ("decision", "request") else ""


def restart(
    waiting: Waiting,
    message_id: str,
    resumed: Mapping[str, JsonValue] | None = None,
    *,
    arguments: Mapping[str, Any] | None = None,
) -> list[Message]:
    """Make the call again, with `resumed` for its tool and the hooks to read.

    `restart(waiting, id, {"approved": True})` approves it. `arguments` replaces its input.
    """
    call = waiting.call
    if arguments is not None:
        call = call.model_copy(update={"arguments": json.dumps(dict(arguments))})
    return _handed_down(waiting, [_reissue(call, message_id, resumed or {})], message_id)


def respond(
    waiting: Waiting, message_id: str, content: str, *, status: ToolStatus = "ok"
) -> list[Message]:
    """Give the call this result without running it. `status="error"` denies it.

    A denial also ends the sub-agent that asked, so it never starts any work.
    """
    if status == "error" and waiting.via:
        content = f"The sub-agent stopped at its call of {waiting.call.name}: {content}"
        waiting = Waiting(call=waiting.via[0].call, details={})
    asking = _reissue(waiting.call, message_id, {})
    result = Message(
        id=f"{message_id}-result",
        role="tool",
        origin="tool",
        tool_call_id=asking.tool_calls[0].id,
        content=content,
        status=status,
    )
    return _handed_down(waiting, [asking, result], message_id)


def _reissue(call: ToolCall, message_id: str, resumed: Mapping[str, JsonValue]) -> Message:
    # Hashed, because providers limit the length and the characters of a call's id.
    call_id = f"call_{hashlib.sha256(message_id.encode()).hexdigest()[:24]}"
    again = ToolCall(id=call_id, name=call.name, arguments=call.arguments, resumed=dict(resumed))
    return Message(id=message_id, role="assistant", origin="resume", tool_calls=(again,))


def _handed_down(waiting: Waiting, messages: list[Message], message_id: str) -> list[Message]:
    """Wrap the messages in each hand-over on their way. Those were allowed when first made."""
    for hop in reversed(waiting.via):
        incoming: list[JsonValue] = [message.model_dump(mode="json") for message in messages]
        child: JsonValue = {"session": hop.session, "incoming": incoming}
        messages = [_reissue(hop.call, message_id, {"approved": True, CHILD: child})]
    return messages
