"""What a model's answer means: all is well, or these things are wrong. Doubt is never quiet."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from agent.heartbeat.records import PURPOSE, Finding, Problem
from agent.heartbeat.rewording import recognised
from agent.hooks import Hook
from agent.messages import Message, ToolCall
from agent.models.base import ModelError, Request
from agent.outcome import Outcome
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult

QUIET = "HEARTBEAT_OK"
HOW_TO_ANSWER = (
    f"This is a background check. If nothing needs attention, answer only {QUIET}. "
    "Otherwise call heartbeat_report. If you cannot, say what is wrong."
)
ASK_AGAIN = f"Answer only {QUIET} if nothing needs attention. Otherwise say only what is wrong."
NOBODY_TO_APPROVE = (
    "Not run: it needs an approval, and there is nobody to ask now. "
    "If it matters, report what should be done."
)
BREAKDOWN = "error_during_execution"
"""The cause of a failure that was not the model's."""
BLANK = Finding(key="blank-answer", text="The heartbeat's model gave an empty answer.")

_WORD = r"HEARTBEAT\\?_OK"
_MARKS = r"""(?:[\s*_`~"'“”#>\[\]().!✅-]|</?(?:b|i|p|em|strong|code)>)"""
_BARE = re.compile(rf"(?:```\w+\n)?{_MARKS}*+{_WORD}{_MARKS}*+", re.IGNORECASE)
_WRAPPED = rf"[*_`]{{0,3}}{_WORD}[*_`]{{0,3}}"
_AT_AN_END = re.compile(rf"\A{_WRAPPED}[\s.,:;!\u2013\u2014]*(?:- )?|{_WRAPPED}[.!]?\Z")


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    findings: tuple[Finding, ...] = ()
    complete: bool = True
    """Whether a problem that is not among the findings has cleared."""
    dropped: str = ""
    """Words beside the token that did not become an alert."""
    needs_approval: bool = False
    """The run stopped at a call that has been put to someone."""
    raw: str = ""
    error: str = ""
    cause: str = ""
    rounds: int = 0

    @classmethod
    def failed(cls, error: str, cause: str = BREAKDOWN) -> Self:
        return cls(complete=False, error=error, cause=cause)


class _Report(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    problems: list[Finding | str]


async def _refuse(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
    raise ToolError("Not recorded. Call it again, alone, with `problems`: each a key and a text.")


REPORT = Tool(
    name="heartbeat_report",
    description="Finish, listing all that needs attention now. Nothing else reaches a person.",
    parameters={
        "type": "object",
        "properties": {
            "problems": {
                "type": "array",
                "items": {
                    "type": "object",
                    "properties": {
                        "key": {"type": "string", "description": "Short, stable: disk-full-db1"},
                        "text": {"type": "string", "description": "The message to send."},
                    },
                    "required": ["key", "text"],
                },
            }
        },
        "required": ["problems"],
    },
    # A good report never gets this far: `Reporting` makes it the run's answer.
    execute=_refuse,
    side_effects=False,
)


class Reporting(Hook):
    """Serves one run, which must also have the tool `REPORT`."""

    def __init__(
        self,
        ack_max_chars: int | None = None,
        visible: Callable[[str], str] = str,
        *,
        may_ask: bool = False,
    ) -> None:
        """`visible` removes what a model writes for itself. `may_ask` lets a call wait."""
        self._ack_max_chars, self._visible, self._may_ask = ack_max_chars, visible, may_ask
        self._run: Run | None = None

    async def before_model(self, request: Request, run: Run) -> Request:
        self._run, run.purpose, run.keeps_asides = run, PURPOSE, False
        return replace(request, purpose=run.purpose)

    async def after_model(self, message: Message, run: Run) -> Message:
        reports = [_findings(call) for call in message.tool_calls]
        if not reports or None in reports:
            return message
        found = [finding for report in reports for finding in report or ()]
        answer = {
            "content": "\n\n".join(finding.text for finding in found) or QUIET,
            "details": {"problems": [finding.model_dump() for finding in found]},
        }
        plain = {"tool_calls": (), "provider_data": None, "finish_reason": "stop"}
        return message.model_copy(update=answer | plain)

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        if self._may_ask or result.status != "waiting":
            return result
        refusal = {"status": "error", "content": NOBODY_TO_APPROVE, "details": None}
        return result.model_copy(update=refusal)

    async def review(self, answer: str, run: Run) -> str | None:
        exchange, text = run.exchange, self._visible(answer).strip()
        if run.closing or exchange[-1].details or any(m.content == ASK_AGAIN for m in exchange):
            return None
        doubtful = not text or (re.search(_WORD, text) and not self._is_quiet(text))
        return ASK_AGAIN if doubtful else None

    def for_child(self) -> None:
        return None

    async def verdict(self, outcome: Outcome, known: Sequence[Problem]) -> Verdict:
        """Plain words get the key of the `known` problem that they repeat."""
        verdict = self._read(outcome)
        if self._run is None or verdict.error or len(verdict.findings) != 1:
            return verdict
        finding = await recognised(verdict.findings[0], known, self._run.model, self._visible)
        return replace(verdict, findings=(finding,))

    def _read(self, outcome: Outcome) -> Verdict:
        said = [m for m in (self._run.exchange if self._run else ()) if m.role == "assistant"]
        texts = [self._visible(m.content).strip() for m in said if not m.tool_calls]
        stray = tuple(_stray(said))
        if outcome.waiting:
            return Verdict(
                findings=stray, complete=False, needs_approval=True, rounds=outcome.rounds
            )
        if outcome.status != "completed":
            verdict = _failure(outcome)
            unheard = stray or tuple(Finding(text=_words(t)) for t in texts if _words(t))
            return replace(verdict, findings=unheard, rounds=outcome.rounds)
        text = self._visible(outcome.text).strip()
        verdict = Verdict(raw=outcome.text, rounds=outcome.rounds)
        dropped = "\n".join(filter(None, map(_words, texts)))
        if said and said[-1].details:
            found = _listed(_Report.model_validate(said[-1].details))
            return replace(verdict, findings=found, dropped="" if found else dropped)
        if self._is_quiet(text):
            return replace(verdict, findings=stray, complete=not stray, dropped=dropped)
        words = _words(text) or dropped
        return replace(verdict, findings=(Finding(text=words) if words else BLANK,), complete=False)

    def _is_quiet(self, text: str) -> bool:
        if _BARE.fullmatch(text):
            return True
        limit = self._ack_max_chars
        return limit is not None and bool(_AT_AN_END.search(text)) and len(_words(text)) <= limit


def _words(text: str) -> str:
    """What a person should read of an answer."""
    return "" if _BARE.fullmatch(text) else _AT_AN_END.sub("", text).strip()


def _findings(call: ToolCall) -> tuple[Finding, ...] | None:
    """None unless the call is a well-formed report."""
    if call.name != REPORT.name:
        return None
    try:
        found = _listed(_Report.model_validate_json(call.arguments))
    except ValidationError:
        return None
    return found if all(finding.text.strip() for finding in found) else None


def _listed(report: _Report) -> tuple[Finding, ...]:
    return tuple(Finding(text=each) if isinstance(each, str) else each for each in report.problems)


def _stray(said: Sequence[Message]) -> Iterable[Finding]:
    """What was reported beside other calls, by a model that may think that it was heard."""
    return (found for m in said for call in m.tool_calls for found in _findings(call) or ())


def _failure(outcome: Outcome) -> Verdict:
    if isinstance(error := outcome.error, ModelError):
        return Verdict.failed(f"{error.failure}: {error}", error.failure)
    return Verdict.failed(outcome.text or outcome.reason, outcome.reason)
