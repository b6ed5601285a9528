"""The one gate that every tool call passes."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json, to_json

from agent.events import ToolEnd, ToolStart, ToolUpdate
from agent.journal import last_round, unanswered_calls
from agent.messages import Message, ToolCall, ToolStatus
from agent.models.aliases import with_real_names
from agent.models.base import ModelError
from agent.outcome import Abort, Delegation, Stop, Waiting
from agent.run import Run
from agent.tools.arguments import as_meant
from agent.tools.base import Interrupt, Tool, ToolContext, ToolError, ToolResult

log = logging.getLogger(__name__)

OUTCOME_UNKNOWN = (
    "This call was cut short and may or may not have taken effect. "
    "Do not repeat it: check its effect, or ask the user."
)
NOT_RUN = "This call was not run, because the request was stopped."
CUT_SHORT = "Not run: this call was cut off at the limit on length. Do the work in smaller calls."
DELEGATED = "sub_agent_waiting"
"""The detail under which an interrupt carries a sub-agent's waiting call."""

SAME_FAILURES = 4
FAILED_ROUNDS = 10


def result_of(call: ToolCall, result: ToolResult, status: ToolStatus = "ok") -> Message:
    return Message(
        role="tool",
        origin="tool",
        tool_call_id=call.id,
        # A lone surrogate, as in an odd file name, could be neither stored nor sent.
        content=result.content.encode(errors="replace").decode(),
        media=result.media,
        details=result.details,
        status=status,
    )


def parse_arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
    except (ValueError, TypeError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Send them again.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object. Send them again.")
    return arguments


async def run_open_calls(run: Run) -> None:
    """Make the calls of the last message that have no result yet, one at a time."""
    calls = unanswered_calls(run.exchange)
    for call in calls:
        run.check_limits()
        await dispatch(call, run)
    if calls and not run.waiting:
        _stop_if_stuck(run.exchange)


async def dispatch(asked: ToolCall, run: Run) -> None:
    """Make one call, saving its intent before and its result after."""
    call, began, ending = asked, time.monotonic(), None
    run.emit(ToolStart, call=call)
    await run.backlog.done()
    try:
        call = _as_meant(call, _find(call, run), run)
        for hook in run.hooks:
            call = await hook.before_tool(call, run)
        tool, arguments = _find(call, run), parse_arguments(call)
    except (ToolError, Interrupt) as refusal:
        result = _failure(asked, refusal)
    else:
        await run.save()
        run.check_limits()
        run.running = asked
        run.ran.append(call.name)
        try:
            result = result_of(asked, await tool.execute(arguments, ToolContext(run, call)))
        except Abort:
            raise
        except Stop as stop:
            status: ToolStatus = "ok" if stop.status == "completed" else "error"
            result, ending = result_of(asked, ToolResult(str(stop)), status), stop
        except Exception as error:
            result = _failure(asked, error)
    for hook in run.hooks:
        result = await hook.after_tool(call, result, run)
    run.unsaved.append(result)
    run.running = None
    if result.status == "waiting":
        run.waiting.append(waiting_for(asked, result))
        run.emit(ToolUpdate, call=call, text=result.content)
    await run.save()
    run.emit(ToolEnd, call=call, result=result, seconds=time.monotonic() - began)
    if ending:
        raise ending


def waiting_for(call: ToolCall, result: Message) -> Waiting:
    """What a waiting result asks for. For a sub-agent that is its own call, not the hand-over."""
    details = result.details or {}
    if DELEGATED not in details:
        return Waiting(call=call, details=details, id=result.id)
    inner = Waiting.model_validate(details[DELEGATED])
    hop = Delegation(call=call, session=str(details["session"]))
    return inner.model_copy(update={"via": (hop, *inner.via), "id": result.id})


def close_calls(calls: Sequence[ToolCall], begun: ToolCall | None) -> list[Message]:
    """Results for calls that will never run, so that the history stays valid."""
    return [
        result_of(call, ToolResult(OUTCOME_UNKNOWN if call == begun else NOT_RUN), "error")
        for call in calls
    ]


def _find(call: ToolCall, run: Run) -> Tool:
    for tool in run.tools:
        if tool.name == call.name:
            if tool.refusal:
                raise ToolError(tool.refusal)
            return tool
    offered = ", ".join(tool.name for tool in run.tools) or "none"
    raise ToolError(f"There is no tool named {call.name!r}. Your tools: {offered}.")


def _as_meant(call: ToolCall, tool: Tool, run: Run) -> ToolCall:
    """Before any hook, so that a policy judges the very arguments that the tool will get."""
    asking = last_round(run.exchange)[0]
    is_cut = asking.finish_reason == "length" and call == asking.tool_calls[-1]
    if is_cut and (call.arguments == "{}" or not call.arguments.rstrip().endswith("}")):
        raise ToolError(CUT_SHORT)
    arguments = parse_arguments(call)
    meant = as_meant(with_real_names(arguments, tool.parameters), tool.parameters)
    if meant == arguments:
        return call
    return call.model_copy(update={"arguments": to_json(meant).decode()})


def _failure(call: ToolCall, error: Exception) -> Message:
    if isinstance(error, Interrupt):
        return result_of(call, ToolResult(str(error), details=error.details), "waiting")
    if isinstance(error, ToolError):
        return result_of(call, ToolResult(str(error)), "error")
    log.warning("tool %s failed", call.name, exc_info=error)
    if isinstance(error, ModelError):  # Its text is for the operator, and may quote a key.
        return result_of(call, ToolResult(f"A model call failed ({error.failure})."), "error")
    return result_of(call, ToolResult(f"{type(error).__name__}: {error}"), "error")


def _stop_if_stuck(exchange: Sequence[Message]) -> None:
    """End a run that, since its last success, repeats one failing call or keeps rewording it."""
    rounds: list[Message] = []
    for message in reversed(exchange):
        if message.role == "tool" and message.status != "error":
            break
        if message.tool_calls:
            rounds.append(message)
    repeats = Counter(
        key for failed in rounds for key in {(c.name, c.arguments) for c in failed.tool_calls}
    )
    if len(rounds) >= FAILED_ROUNDS or any(n >= SAME_FAILURES for n in repeats.values()):
        text = "I stopped, because the step that I was trying kept failing."
        raise Stop("blocked", "repeated_failure", text)
