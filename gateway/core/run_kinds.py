"""The kinds of run, and how they differ."""

from dataclasses import dataclass
from typing import Literal

from agent.heartbeat.records import PURPOSE


@dataclass(frozen=True, slots=True)
class RunKind:
    name: str
    """Stored as the purpose of its model calls. An unattended run's mailbox entry has it as its
    kind too, and its request as its origin."""
    is_unattended: bool = True
    """Nobody is waiting for it, so it pauses while the model's account has no credit."""
    lints: Literal["chat", "task", "none"] = "chat"
    compacts: bool = True


CHAT = RunKind("chat", is_unattended=False)
TASK = RunKind("task", lints="task")
SCHEDULE = RunKind("schedule")
TRIGGER = RunKind("trigger")
# Its verdict has rules of its own, it must stay cheap, and it keeps no history.
HEARTBEAT = RunKind(PURPOSE, lints="none", compacts=False)

_BY_NAME = {kind.name: kind for kind in (CHAT, TASK, SCHEDULE, TRIGGER, HEARTBEAT)}


def kind_of(purpose: str) -> RunKind:
    """Calls that serve a run, such as a summary's or a sub-agent's, are treated as a chat's."""
    return _BY_NAME.get(purpose, CHAT)
