"""The results of a run of scenarios, and what changed between two runs."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, Field, ValidationError, computed_field

from agent.evals.scenarios import EvalError
from agent.faults import faults_of
from agent.messages import Record

VERSION = 1


class Result(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    scenario: str
    mode: str
    runs: int
    passed: bool = Field(validation_alias="pass", serialization_alias="pass")
    pass_count: int
    fail_count: int
    reasons: Sequence[str] = ()
    avg_llm_calls: float
    avg_duration_ms: float
    lint_violations: dict[str, int] = Field(default_factory=dict)
    status: str
    final_text: str = ""


class Results(Record):
    version: int = VERSION
    timestamp: datetime = Field(default_factory=lambda: datetime.now(UTC))
    profile: str
    results: list[Result]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[str, int]:
        passed = sum(result.passed for result in self.results)
        return {"total": len(self.results), "pass": passed, "fail": len(self.results) - passed}

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        stamp = f"{self.timestamp:%Y%m%dT%H%M%S.%f}"[:-3]
        path = folder / f"{stamp}Z-{self.profile}.json"
        path.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        return path


class Difference(NamedTuple):
    scenario: str
    what: str
    regression: bool = False


def read_results(path: Path) -> Results:
    try:
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict) and (version := fields.get("version", VERSION)) != VERSION:
            raise EvalError(f"{path} is in format {version}. Upgrade Pulsegate to read it.")
        return Results.model_validate(fields)
    except ValidationError as error:
        raise EvalError(f"{path} holds no eval results: {faults_of(error)[0]}") from None
    except (OSError, ValueError) as error:
        raise EvalError(f"{path} holds no eval results: {error}") from None


def diff(old: Results, new: Results) -> list[Difference]:
    before = {result.scenario: result for result in old.results}
    changes = []
    for now in new.results:
        was, name = before.pop(now.scenario, None), now.scenario
        if was is None:
            verdict = "passes" if now.passed else "fails"
            changes.append(Difference(name, f"is new, and {verdict}", not now.passed))
            continue
        if was.passed != now.passed:
            what = "now passes" if now.passed else f"now fails: {'; '.join(now.reasons)}"
            changes.append(Difference(name, what, not now.passed))
        for measure in ("pass_count", "status", "avg_llm_calls", "lint_violations"):
            if (then := getattr(was, measure)) != (since := getattr(now, measure)):
                changes.append(Difference(name, f"{measure}: {then} -> {since}"))
    return changes + [Difference(name, "is gone") for name in before]
