"""Which of a history's calls may have changed something, and so cannot be taken back."""

from collections.abc import Sequence

from agent.dispatch import NOT_RUN
from agent.hooks import Hook
from agent.journal import results
from agent.messages import Message, ToolCall
from agent.run import Run
from gateway.core.turns.turn import Turn

HARMLESS = "harmless"
"""In a result's details. One without it may have acted, so an unknown call is never hidden."""
_SENTENCES = {
    **dict.fromkeys(("schedule", "schedules", "watch"), "undo_schedules_stand"),
    **dict.fromkeys(("memory_save", "memory_update", "memory_delete"), "undo_memories_stand"),
    "profile": "undo_profile_stands",
    "skill_save": "undo_skills_stand",
}
"""For what people can put right themselves."""


class MarkHarmless(Hook):
    """Only a run knows which tools have side effects, and `/undo` has no run."""

    def for_child(self) -> None:
        return None

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        if run.running and any(tool.name == call.name and tool.side_effects for tool in run.tools):
            return result
        return result.model_copy(update={"details": (result.details or {}) | {HARMLESS: True}})


def tools_that_acted(messages: Sequence[Message]) -> list[str]:
    return [*dict.fromkeys(call.name for call, result in results(messages) if _acted(result))]


def what_stands(turn: Turn, tools: Sequence[str]) -> list[str]:
    named = dict.fromkeys(_SENTENCES[each] for each in tools if each in _SENTENCES)
    others = ", ".join(each for each in tools if each not in _SENTENCES)
    rest = [turn.sentence("undo_stands", tools=others)] if others else []
    return [*map(turn.sentence, named), *rest]


def _acted(result: Message) -> bool:
    is_denied = result.status == "error" and result.id.startswith("decision-")
    never_ran = is_denied or result.status == "waiting" or result.content == NOT_RUN
    return not (never_ran or HARMLESS in (result.details or {}))
