"""The points at which a feature can change a run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from agent.messages import Message, ToolCall
from agent.models.base import ModelError, Request

if TYPE_CHECKING:
    from agent.run import Run


class Hook:
    """Override what you need. Hooks run in order, and any of them may raise `Stop`."""

    async def new_messages(self, run: "Run") -> Sequence[Message]:
        """Messages that arrived since the last round and should steer this run, not its child."""
        return ()

    async def before_model(self, request: Request, run: "Run") -> Request:
        """Add to `notes` at every call: the loop leaves out what the model has been told."""
        return request

    async def before_note(self, text: str, run: "Run") -> str:
        """Change a new note, whichever hook added it, before it is sent and stored."""
        return text

    async def recover(self, error: ModelError, run: "Run") -> bool:
        """Return True after removing the cause of `error`, to have the call made again."""
        return False

    async def after_model(self, message: Message, run: "Run") -> Message:
        return message

    async def before_tool(self, call: ToolCall, run: "Run") -> ToolCall:
        """Return the call to make. Raise `ToolError` to refuse it, or `Interrupt` to ask."""
        return call

    async def after_tool(self, call: ToolCall, result: Message, run: "Run") -> Message:
        return result

    async def review(self, answer: str, run: "Run") -> str | None:
        """Return feedback to send a final answer back to the model, or None to let it stand."""
        return None

    def for_child(self) -> "Hook | None":
        """The hook that a sub-agent gets. Return None only if this one guards nothing."""
        return self


class Telling(Hook):
    """Gives a run one note."""

    def __init__(self, note: str) -> None:
        self._note = note

    async def before_model(self, request: Request, run: "Run") -> Request:
        return replace(request, notes=(*request.notes, self._note))
