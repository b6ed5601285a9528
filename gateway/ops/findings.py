"""One line of the doctor's report."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    state: Literal["ok", "warning", "failed"]
    subject: str
    what: str
    fix: str = ""
    """Empty where there is nothing to do, or `what` says it."""


Check = Callable[[], Awaitable[list[Finding]]]

fine = partial(Finding, "ok")
warning = partial(Finding, "warning")
failed = partial(Finding, "failed")
