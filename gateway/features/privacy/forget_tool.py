"""The tool `forget`. It erases nothing: it has `/forget`'s question put when the turn ends.

Only then, so that the question also shows whatever else the turn writes.
"""

import re
from dataclasses import replace

from agent.journal import results
from agent.run import Run
from agent.sessions.trimming import gist
from agent.tools.base import ToolContext, ToolError, ToolResult, tool
from gateway.core.turns.turn import NOTHING_TO_ADD, Turn
from gateway.features.privacy.forget_command import ForgetCommand
from gateway.features.privacy.survey import MOST_NAMED

_MOST_PHRASES = 10
_WORDS = "to_forget"
"""In its result's details."""
_QUOTED_CHARS = 500
_AS_A_WHOLE = (
    "Their request and these messages would go whole. If one also holds another fact worth "
    "keeping, memory_save that now, without the phrases:"
)
_QUESTION = (
    "When you have answered, the user is shown what would go (messages: {}, memories: {}, "
    "reminders: {}, files: {}), with a button that erases it. Add only what that leaves out, or "
    f"else answer just {NOTHING_TO_ADD}."
)


class ForgetTool:
    def __init__(self, command: ForgetCommand) -> None:
        self._command = command
        self.tool = replace(tool(self.forget), repeatable=True)

    async def forget(self, context: ToolContext, words: list[str]) -> ToolResult:
        """For "forget X": offer to erase each message, memory, reminder and file with one of
        these phrases. Give every name and place that belongs to X."""
        turn: Turn = context.run.deps
        if context.run.parent:
            raise ToolError("A sub-agent cannot ask that. Say in your answer what is to go.")
        if _asked_for(context.run):
            raise ToolError(
                "One at a time. Say that they can ask for this once the first is erased."
            )
        if len(words) > _MOST_PHRASES:
            raise ToolError(f"Give {_MOST_PHRASES} phrases at most.")
        words = [each.strip() for each in words if re.search(r"\w", each)]
        survey = await self._command.survey(turn, words) if words else None
        if survey is None or survey.is_empty:
            self._command.drop_question(turn, turn.actor.person)
            raise ToolError("Nothing has exactly those words. Try one word that the user wrote.")
        going = survey.count, len(survey.memories), len(survey.reminders), len(survey.files)
        result, turn.ending.confirmed = _QUESTION.format(*going), True
        if made := ", ".join(survey.made_and_staying):
            result += f" A second button also takes the other files that came of them: {made}"
        if said := [f"- {gist(each, _QUOTED_CHARS)}" for each in survey.said[-MOST_NAMED:]]:
            result = "\n".join([_AS_A_WHOLE, *said, result])
        return ToolResult(result, details={_WORDS: [*words]})

    async def ask(self, turn: Turn, run: Run) -> None:
        if words := _asked_for(run):
            await self._command.offer(turn, words, by_the_model=True)


def _asked_for(run: Run) -> list[str]:
    found = ((result.details or {}).get(_WORDS) for _, result in results(run.exchange))
    return [str(phrase) for each in found if isinstance(each, list) for phrase in each]
