"""One line of the doctor's report."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True, slots=True)
class Diagnosis:
    state: Literal["ok", "warning", "failed"]
    subject: str
    what: str
    fix: str = ""
    """Empty where there is nothing to do, or `what` says it."""


Check = Callable[[], Awaitable[list[Diagnosis]]]

fine = partial(Diagnosis, "ok")
warning = partial(Diagnosis, "warning")
failed = partial(Diagnosis, "failed")
