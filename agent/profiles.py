"""Named agents, for sub-agents and tasks."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pydantic import ConfigDict, Field

from agent.messages import Record
from agent.tools.base import Tool

# Compiled here, because as text pydantic builds it into a matcher of several megabytes.
_NAME = re.compile(r"^[\w-]{1,64}\Z")


class Profile(Record):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=_NAME)
    description: str = ""
    """Tells the model when to hand work to it."""
    instructions: str = ""
    tools: tuple[str, ...] = ("*",)
    """Patterns that narrow the tools of whoever starts it. They never add one."""
    rounds: int | None = Field(default=None, ge=0)
    """Zero means the default, as None does."""
    seconds: float | None = Field(default=None, gt=0)

    def narrow(self, tools: Sequence[Tool]) -> list[Tool]:
        return [tool for tool in tools if any(fnmatchcase(tool.name, p) for p in self.tools)]


ASSISTANT = Profile(name="assistant", description="Does any task.")
