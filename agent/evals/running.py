"""Running a scenario and judging what happened."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agent.dispatch import parse_arguments
from agent.evals.results import Result
from agent.evals.scenarios import EvalError, Expect, Scenario, StubTool, matches
from agent.events import Event
from agent.facade import Agent
from agent.hooks import Hook
from agent.lints import LintFailed, Lints
from agent.lints.extraction import PURPOSE
from agent.messages import Message, ToolCall
from agent.models.base import OnText, Request
from agent.models.scripted import ScriptedModel
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolResult
from agent.tools.policy import ApprovalPolicy


@dataclass
class _Observed(Hook):
    """What one run did. The call that extracts constraints is not among `llm_calls`."""

    status: str = ""
    text: str = ""
    error: str = ""
    llm_calls: int = 0
    tools_offered: int = 0
    violations: Counter[str] = field(default_factory=Counter)
    calls: list[tuple[str, str]] = field(default_factory=list)

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        arguments = json.dumps(parse_arguments(call), ensure_ascii=False, sort_keys=True)
        self.calls.append((call.name, arguments))
        return call

    async def before_model(self, request: Request, run: Run) -> Request:
        self.llm_calls += 1
        self.tools_offered = max(self.tools_offered, len(request.tools))
        return request

    def note(self, event: Event) -> None:
        if isinstance(event, LintFailed):
            self.violations[event.lint] += 1


class _MockModel:
    name = "mock"

    def __init__(self, scenario: Scenario) -> None:
        self._replies = ScriptedModel(*map(_reply, scenario.llm_replies))
        self._constraints = ScriptedModel(scenario.constraints or "{}")

    async def complete(self, request: Request, on_text: OnText | None = None) -> Message:
        script = self._constraints if request.purpose == PURPOSE else self._replies
        return await script.complete(request, on_text)


async def run_scenario(scenario: Scenario, live: Agent | None = None) -> Result:
    """`live` is the agent for a live scenario. Each run has a fresh history and workspace."""
    began = time.perf_counter()
    runs = [await _run_once(scenario, live) for _ in range(scenario.runs or 1)]
    faults = ["; ".join(_faults(scenario.expect, run)) for run in runs]
    reasons = [f"run {n}/{len(runs)}: {fault}" for n, fault in enumerate(faults, 1) if fault]
    return Result(
        scenario=scenario.name,
        mode=scenario.mode,
        runs=len(runs),
        passed=not reasons,
        pass_count=len(runs) - len(reasons),
        fail_count=len(reasons),
        reasons=reasons,
        avg_llm_calls=sum(run.llm_calls for run in runs) / len(runs),
        avg_duration_ms=round((time.perf_counter() - began) * 1000 / len(runs), 1),
        lint_violations=sum((run.violations for run in runs), Counter()),
        status=runs[-1].status,
        final_text=runs[-1].text,
    )


async def _run_once(scenario: Scenario, live: Agent | None) -> _Observed:
    if scenario.mode == "mock":
        tools = [_stub(tool) for tool in scenario.tools]
        unasked = ApprovalPolicy(auto=["*"])
        agent = Agent(_MockModel(scenario), name=scenario.agent, tools=tools, hooks=[unasked])
    elif live:
        agent = live
    else:
        raise EvalError(f"{scenario.name} is a live scenario, and needs an agent to run on.")
    seen = _Observed()
    own = [] if any(isinstance(hook, Lints) for hook in agent.hooks) else [Lints(scenario.lints)]
    with tempfile.TemporaryDirectory() as workspace:
        outcome = await agent.run(
            scenario.input,
            hooks=[*agent.hooks, *own, seen],
            listeners=[seen.note, *agent.listeners],
            workspace=workspace,
        )
    seen.status = "error" if outcome.status == "failed" else outcome.status
    seen.text, seen.error = outcome.text, str(outcome.error or "")
    return seen


def _faults(expect: Expect, seen: _Observed) -> Iterator[str]:
    if seen.status != expect.status:
        yield f"status is {seen.status}, not {expect.status} ({seen.error or seen.text!r})"
    if (wanted := expect.final_text_match) and not matches(wanted, seen.text):
        yield f"the answer does not match {wanted!r}: {seen.text!r}"
    if (unwanted := expect.final_text_must_not_match) and matches(unwanted, seen.text):
        yield f"the answer matches {unwanted!r}: {seen.text!r}"
    for tool, pattern in expect.tool_calls.items():
        if not any(name == tool and matches(pattern, given) for name, given in seen.calls):
            yield f"no call of {tool} matches {pattern!r}: {seen.calls}"
    yield from _faults_of_counts(expect, seen)


def _faults_of_counts(expect: Expect, seen: _Observed) -> Iterator[str]:
    if expect.llm_calls and seen.llm_calls != expect.llm_calls:
        yield f"llm_calls is {seen.llm_calls}, not {expect.llm_calls}"
    if (most := expect.max_tools_offered) is not None and seen.tools_offered > most:
        yield f"{seen.tools_offered} tools were offered, more than {most}"
    if expect.lint_violations is not None:
        exact = Counter({each.lint: each.count for each in expect.lint_violations})
        if seen.violations != exact:
            yield f"lint_violations is {dict(seen.violations)}, not {dict(exact)}"
    for lint, most in expect.max_lint_violations.items():
        if seen.violations[lint] > most:
            yield f"{lint} fired {seen.violations[lint]} times, more than {most}"


def _reply(line: str) -> str | ToolCall:
    if not line.startswith("tool:"):
        return line
    name, arguments, *_ = *line.removeprefix("tool:").split(maxsplit=1), "", ""
    return ToolCall(id="", name=name, arguments=arguments or "{}")


def _stub(stub: StubTool) -> Tool:
    async def execute(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        return ToolResult(stub.result.strip() or "ok")

    parameters = {"type": "object", "properties": {}}
    return Tool(
        name=stub.name, description=stub.description, parameters=parameters, execute=execute
    )
