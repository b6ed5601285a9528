"""Scenarios in AgentGo's format, run against a scripted model or a live one."""

from agent.evals.results import Difference, Result, Results, diff, read_results
from agent.evals.running import run_scenario
from agent.evals.scenarios import EvalError, Scenario, load_scenarios

__all__ = [
    "Difference",
    "EvalError",
    "Result",
    "Results",
    "Scenario",
    "diff",
    "load_scenarios",
    "read_results",
    "run_scenario",
]
