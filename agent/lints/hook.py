"""The hook that finds a request's constraints, holds the run to them, and lints its answers."""

import inspect
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, get_args
from weakref import WeakKeyDictionary

from agent.answers import GO_ON
from agent.ending import NO_ANSWER, sent_back, unverified
from agent.events import Event
from agent.hooks import Hook
from agent.lints.builtin import BUILT_IN, CHAT, CONTRACTS, GIVE_THE_WORK, cannot_deliver
from agent.lints.constraints import Constraints
from agent.lints.context import Final, Lint, LintContext, goal_of, succeeded
from agent.lints.extraction import extract
from agent.lints.signals import SIGNALS, as_answer
from agent.messages import Message, ToolCall
from agent.models.base import Request
from agent.outcome import Stop
from agent.phrases import explains_itself
from agent.run import Run
from agent.tools.base import ToolError
from agent.written_calls import WRITE_IT_PROPERLY

Extraction = Literal["always", "lazy", "off"]

REDIRECT = f"Do not give up yet. {GIVE_THE_WORK}"
_NONE = Constraints()


@dataclass(frozen=True, kw_only=True, slots=True)
class LintFailed(Event):
    lint: str
    reason: str


@dataclass(frozen=True)
class Lints(Hook):
    """One instance serves any number of runs. List it after a hook that masks secrets."""

    checks: Sequence[Lint] = BUILT_IN
    _: KW_ONLY
    retries: int = 2
    """For the whole request, shared by all checks."""
    extraction: Extraction = "always"
    """`lazy` waits until the model asks for a tool, so a plain answer costs no extra call."""
    declared: Constraints | None = None
    """Known constraints, which take the place of extraction."""
    signals: bool = True
    """Whether to offer `task_complete` and `task_blocked`."""
    warns: bool = True
    """Whether an answer that still fails after its retries comes with a warning."""
    deferring: Collection[str] = ()
    """Tools that put work off, as into a task. After one succeeds, nothing is due from this run."""
    _found: WeakKeyDictionary[Run, tuple[str, Constraints]] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if self.extraction not in get_args(Extraction):
            raise ValueError(f"extraction is 'always', 'lazy' or 'off', not {self.extraction!r}.")

    async def before_model(self, request: Request, run: Run) -> Request:
        if self.extraction == "always":
            await self._extract(run)
        if self._constraints(run).forbid_tools:
            return replace(request, tools=())
        if self.signals and not run.closing:
            return replace(request, tools=[*request.tools, *SIGNALS.values()])
        return request

    async def after_model(self, message: Message, run: Run) -> Message:
        return as_answer(message) if self.signals else message

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        if call.resumed is None:  # Otherwise it passed here before it was interrupted.
            await self._extract(run)
            if self._constraints(run).forbid_tools:
                raise ToolError("This request forbids tools. Answer without them.")
        return call

    async def review(self, answer: str, run: Run) -> str | None:
        feedback, due = sent_back(run), self._constraints(run)
        if due is not _NONE and not succeeded(run).isdisjoint(self.deferring):
            due = _NONE
        context = LintContext(
            run=run,
            constraints=due,
            declared=self.declared is not None,
            retries=sum(each not in (REDIRECT, GO_ON, WRITE_IT_PROPERLY) for each in feedback),
        )
        may_redirect = not run.closing and REDIRECT not in feedback
        if context.blocked and may_redirect and cannot_deliver(context):
            return REDIRECT
        for check in self.checks:
            verdict = check(answer, context)
            if not (reason := await verdict if inspect.isawaitable(verdict) else verdict):
                continue
            if check not in CONTRACTS or not explains_itself(answer):
                run.emit(LintFailed, lint=name_of(check), reason=reason)
                return self._retry(reason, answer, context)
            if self.declared:  # The program must be able to tell that it did not get this.
                raise Stop("blocked", "end_turn", answer)
        return None

    def for_child(self) -> "Lints":
        """A sub-agent gets a part of the work, so it need not deliver the whole."""
        return replace(self, declared=None, extraction="off") if self.declared else self

    def _retry(self, reason: str, answer: str, context: LintContext) -> str:
        """Give the feedback, or end the run if no retry is left."""
        last_word = unverified(answer) if self.warns else answer.strip() or NO_ANSWER
        if context.run.closing:
            if self.warns:
                return reason
            raise Stop("blocked", "max_turns", last_word)
        if context.retries >= self.retries or type(reason) is Final:
            raise Stop("blocked", "lint_exhausted", last_word)
        return reason

    def _constraints(self, run: Run) -> Constraints:
        return self.declared or self._found.get(run, ("", _NONE))[1]

    async def _extract(self, run: Run) -> None:
        if self.declared or self.extraction == "off":
            return
        goal = goal_of(run)
        if goal.strip() and self._found.get(run, ("", _NONE))[0] != goal:
            self._found[run] = goal, await extract(goal, run)


def chat_lints(*more: Lint) -> Lints:
    """For conversation: no extra tool, no extra call on an ordinary turn, and no warning."""
    return Lints((*CHAT, *more), extraction="off", signals=False, warns=False)


def name_of(check: Lint) -> str:
    return getattr(check, "__name__", type(check).__name__)
