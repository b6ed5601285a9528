"""What a lint knows of the run."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent.dispatch import OUTCOME_UNKNOWN, waiting_for
from agent.ending import GAVE_UP
from agent.journal import results
from agent.lints.constraints import Action, Constraints, Deliverable
from agent.run import Run
from agent.sessions.modes import is_from_a_person

FILE_TOOLS = frozenset({"write", "edit", "bash"})
SUCCEEDED = "succeeded_tools"
"""The detail under which a sub-agent's result lists the tools that it used with success."""

_WORDS_OF_KIND = {
    "file": "write|edit|bash|save|export|file",
    "email": "mail",
    "message": "message|send|post|notify|sms",
    "reminder": "remind|schedul",
    "calendar": "calendar|event|meeting",
    "note": "note|memory_save",
    "other": "",
}
_ONLY_LOOKS = re.compile(r"(^|[_-])(read|list|search|get|fetch|find)([_-]|$)", re.I)
_FILE_CLOCK_LAG = 0.02


class Final(str):
    """A lint's reason that no retry could mend. The run ends as blocked at once."""


@dataclass(frozen=True, kw_only=True)
class LintContext:
    run: Run
    constraints: Constraints
    declared: bool = False
    """The program gave the constraints, so no model has matched them to tools."""
    retries: int = 0

    @property
    def goal(self) -> str:
        return goal_of(self.run)

    @property
    def blocked(self) -> bool:
        """The answer explains why the work cannot be done, and claims nothing."""
        return self.run.exchange[-1].finish_reason == GAVE_UP

    @property
    def available(self) -> set[str]:
        usable = {tool.name for tool in self.run.tools if not tool.refusal}
        return set() if self.constraints.forbid_tools else usable

    @cached_property
    def called(self) -> set[str]:
        """The tools that succeeded for this request. A failed call delivers nothing."""
        return succeeded(self.run)

    @property
    def acted(self) -> set[str]:
        """Those of `called` that do more than look."""
        return self.called - {tool.name for tool in self.run.tools if not tool.side_effects}

    @property
    def unrepeatable(self) -> set[str]:
        """The tools with a call that was put to a person, or that may have taken effect."""
        return {
            waiting_for(call, result).call.name if result.status == "waiting" else call.name
            for call, result in results(self.run.exchange)
            if result.status == "waiting" or call.resumed == {} or result.content == OUTCOME_UNKNOWN
        }

    def tools_for(self, demand: Deliverable | Action) -> set[str]:
        """The available tools that could meet a demand."""
        if demand.satisfied_by:
            also = FILE_TOOLS if demand.satisfied_by in FILE_TOOLS else set()
            return self.available & {demand.satisfied_by, *also}
        if not self.declared and demand.kind != "file":
            return set()
        words = re.compile(_WORDS_OF_KIND[demand.kind], re.I)
        acting = {tool.name for tool in self.run.tools if tool.side_effects}
        return {n for n in self.available & acting if words.search(n) and not _ONLY_LOOKS.search(n)}

    def wrote(self, path: str) -> bool | None:
        """Whether this request left something in the file. None if it lies where we cannot look."""
        folder = self.run.workspace
        if not (folder or self.declared):
            return None
        folder = (folder or Path()).resolve()
        try:
            file = (folder / path.removeprefix("/workspace/").removeprefix("~/")).resolve()
            # A path out of a request must not become a way to probe the host.
            if not (self.declared or file.is_relative_to(folder)):
                return None
            found = file.stat()
        except (OSError, ValueError, RuntimeError):
            return False
        began = self.run.exchange[0].created_at - _FILE_CLOCK_LAG
        return bool(self.called) and found.st_size > 0 and found.st_ctime >= began


Lint = Callable[[str, LintContext], str | Awaitable[str | None] | None]
"""Takes the answer. Returns None to pass it, or the reason that the model is given."""


def goal_of(run: Run) -> str:
    return "\n\n".join(message.content for message in run.exchange if is_from_a_person(message))


def succeeded(run: Run) -> set[str]:
    names = set()
    for call, result in results(run.exchange):
        if result.status == "ok":
            names.add(call.name)
        if isinstance(nested := (result.details or {}).get(SUCCEEDED), list):
            names.update(map(str, nested))
    return names
