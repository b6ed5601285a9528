"""What a heartbeat remembers between ticks, and what a tick comes to."""

import hashlib
import math
from collections.abc import Container
from typing import Literal, Self

from pydantic import Field

from agent.messages import Record, new_id
from agent.sessions.trimming import shorten

Kind = Literal["ack", "alert", "skipped", "error"]
SkipReason = Literal["outside_hours", "busy", "errors", "empty", "unchanged"]
Why = Literal[
    "repeat", "acknowledged", "snoozed", "alerts_off", "no_recipient", "withdrawn", "judged_fine"
]

PURPOSE = "heartbeat"
"""What its model calls are counted under."""

_OUTPUT_TOKENS = 500
_LEADS = {"alert": "", "reminder": "Still open: ", "cleared": "Cleared: ", "ok": "All is well."}


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


class Reading(Record):
    """What a check that costs no tokens found. Before the first one, all is taken to be well."""

    status: int = 0
    output: str = ""
    digest: str = ""
    """Of the whole output, which may have been shortened since."""
    is_blind: bool = False
    """The check itself did not work, which no model may take for all being well."""
    account: str = Field(default="", exclude=True)
    """What the model is told of the change, in place of both outputs. It is not stored."""

    @classmethod
    def of(cls, status: int, output: str = "", *, is_blind: bool = False) -> Self:
        output = output.strip()
        kept = shorten(output, _OUTPUT_TOKENS)
        return cls(status=status, output=kept, digest=output and digest(output), is_blind=is_blind)


class Finding(Record):
    key: str = ""
    """The model's name for the problem. Plain text has none."""
    text: str


class Told(Record):
    at: float
    notice: str


class Problem(Record):
    """Something that was found and has not cleared."""

    id: str = Field(default_factory=lambda: new_id()[:8])
    key: str
    text: str
    gist: str
    since: float
    told: dict[str, Told] = {}
    """The last notice of it to each recipient."""


class Hush(Record):
    """Someone has acknowledged a problem, or snoozed it."""

    until: float | None = None
    by: str = ""

    @property
    def ends(self) -> float:
        return math.inf if self.until is None else self.until


class State(Record):
    problems: tuple[Problem, ...] = ()
    reading: Reading = Reading()
    failures: int = 0
    """Ticks in a row whose run failed."""
    cause: str = ""
    """Of the last failure."""
    failure_told: bool = False
    paused_until: float = 0

    def unheard(self, lost: Container[str]) -> Self:
        """Have a problem raised again if all the notices of it, by their ids, were lost."""
        problems = tuple(
            problem.model_copy(update={"told": {}})
            if all(told.notice in lost for told in problem.told.values())
            else problem
            for problem in self.problems
        )
        return self.model_copy(update={"problems": problems})


class Notice(Record):
    """Something to tell one recipient."""

    id: str = Field(default_factory=new_id)
    kind: Literal["alert", "reminder", "cleared", "ok"]
    to: str
    text: str = ""
    problem: str = ""


class Suppression(Record):
    """Something that was not sent, and why."""

    reason: Why
    text: str
    problem: str = ""


class Result(Record):
    kind: Kind
    at: float
    raw: str = ""
    """The model's answer, before the token is dropped."""
    notices: tuple[Notice, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
    skip_reason: SkipReason | None = None
    error: str = ""
    """Also set on an alert that is a check's own output, because the model failed."""
    cause: str = ""
    """The kind of error: a model's failure, a run's stop reason, or "checklist"."""
    health: Literal["failing", "recovered"] | None = None
    """Set on the one tick at which the owner should hear so."""
    rounds: int = 0

    @property
    def should_deliver(self) -> bool:
        return bool(self.notices)

    @property
    def text(self) -> str:
        """The notices as one message."""
        return "\n\n".join(_LEADS[notice.kind] + notice.text for notice in self.notices)
