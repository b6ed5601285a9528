"""Reading scenario files."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from agent.faults import faults_of
from agent.lints import BUILT_IN, CHAT, Lint
from agent.lints.hook import name_of

LINTS: dict[str, Lint] = {name_of(lint): lint for lint in (*BUILT_IN, *CHAT)}
SUFFIXES = (".yaml", ".yml")
LARGEST_FILE = 1 << 20


class EvalError(Exception):
    """A scenario or a results file cannot be used."""


def _known_lint(name: str) -> str:
    if name not in LINTS:
        raise ValueError(f"there is no lint {name!r}; the lints are {', '.join(LINTS)}")
    return name


def _valid_pattern(pattern: str) -> str:
    try:
        matches(pattern, "")
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def matches(pattern: str, text: str) -> bool:
    if pattern.startswith("re:"):
        return re.search(pattern.removeprefix("re:"), text) is not None
    return pattern in text


LintName = Annotated[str, AfterValidator(_known_lint)]
Pattern = Annotated[str, AfterValidator(_valid_pattern)]
Count = Annotated[int, Field(ge=0)]


class _Strict(BaseModel):
    """A misspelt expectation would otherwise pass without checking anything."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class StubTool(_Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str = ""
    result: str = ""


class Violations(_Strict):
    lint: LintName
    count: Count = 0


class Expect(_Strict):
    status: Literal["completed", "blocked", "error"]
    final_text_match: Pattern = ""
    final_text_must_not_match: Pattern = ""
    tool_calls: dict[str, Pattern] = {}
    """For a tool's name, what the JSON of one of its calls' arguments must match."""
    llm_calls: Count = 0
    max_tools_offered: Count | None = None
    lint_violations: list[Violations] | None = None
    max_lint_violations: dict[LintName, Count] = {}


class Scenario(_Strict):
    name: str
    input: str = Field(pattern=r"\S")
    description: str = ""
    mode: Literal["mock", "live"] = "mock"
    agent: str = "Responder"
    runs: Count = 1
    register_lints: list[str] = []
    tools: list[StubTool] = []
    constraints: str = ""
    llm_replies: list[str] = []
    expect: Expect

    @property
    def lints(self) -> list[Lint]:
        """The built-in lints are always on, as they are for any run. Others come after them."""
        named = (name.strip() for name in self.register_lints)
        more = (LINTS[_known_lint(name)] for name in named if name not in ("", "default"))
        return list(dict.fromkeys([*BUILT_IN, *more]))

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        if self.mode == "mock" and not self.llm_replies:
            raise ValueError("a mock scenario needs at least one of llm_replies")
        if self.mode == "live" and (self.llm_replies or self.tools or self.constraints):
            raise ValueError("a live scenario takes no llm_replies, tools or constraints")
        if len({tool.name for tool in self.tools}) < len(self.tools):
            raise ValueError("two tools have the same name")
        _ = self.lints
        return self


class _TextLoader(yaml.SafeLoader):
    """Keeps `no`, `1.10` and `08:00` as they were typed, and refuses a repeated key."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is repeated", key.start_mark)
            seen.add(str(key.value))
        return {k: v for k, v in super().construct_mapping(node, deep).items() if v is not None}


def load_scenarios(paths: Iterable[Path]) -> list[Scenario]:
    """Read files, and the YAML files in folders. One `EvalError` names every fault."""
    scenarios: dict[str, Scenario] = {}
    faults = []
    for file in dict.fromkeys(file for path in paths for file in _files_in(path)):
        try:
            scenario = _read(file)
            if scenarios.setdefault(scenario.name, scenario) != scenario:
                raise EvalError("another scenario has this name")
        except ValidationError as error:
            faults += [f"{file}: {fault}" for fault in faults_of(error)]
        except (EvalError, OSError, yaml.YAMLError, RecursionError) as error:
            faults.append(f"{file}: {error}")
    if faults:
        raise EvalError("\n".join(faults))
    return list(scenarios.values())


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file for file in path.iterdir() if not file.name.startswith("."))
    if found := sorted(file for file in files if file.suffix.lower() in SUFFIXES):
        return found
    raise EvalError(f"{path}: there is no .yaml or .yml file in this folder")


def _read(file: Path) -> Scenario:
    if file.stat().st_size > LARGEST_FILE:
        raise EvalError("a scenario is at most 1 MiB")
    with file.open("rb") as stream:
        fields = yaml.load(stream, _TextLoader)
    if not isinstance(fields, dict):
        raise EvalError("a scenario is a YAML mapping with a name, an input and expect")
    scenario = Scenario.model_validate(fields)
    if scenario.name != file.stem:
        raise EvalError(f"name: is {scenario.name!r}, but must be the file's name, {file.stem!r}")
    return scenario
