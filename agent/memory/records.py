"""A memory, and whose it is."""

import hashlib
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, JsonValue, StringConstraints, model_validator

from agent.messages import Record, new_id
from agent.run import Identity
from agent.search import NewerFormat

VERSION = 1
MAX_CHARS = 4000
"""The most that a model may save as one memory, and the most of one that it is shown."""
BRIEF_CHARS = 100
MAX_STANDING = 10
FEW, FEW_CHARS = 20, 4000
"""A scope within both is given whole, since a search would only hide some of it."""
FROM_OUTSIDE = ", from outside content]"
"""Ends the label of a memory that is `outside`, wherever a model is shown it."""

ScopeKind = Literal["person", "group", "team"]
MemoryType = Literal[
    "fact", "preference", "skill", "pattern", "context", "observation", "standing", "guidance"
]
CURATED: tuple[MemoryType, ...] = ("standing", "guidance")
"""A program or an operator writes these, and learning leaves them alone."""
Moment = Annotated[float, Field(gt=-62_135_596_800, lt=253_402_300_800)]
"""Seconds, within the years that a date can have."""
Content = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_CHARS)
]


@dataclass(frozen=True, slots=True)
class Scope:
    tenant: str
    kind: ScopeKind
    owner: str = ""
    """The person or the group. The team has none."""

    def __post_init__(self) -> None:
        if self.kind not in ("person", "group", "team"):
            raise ValueError(f"{self.kind!r} is no scope. Use person, group or team.")
        if not self.tenant or bool(self.owner) == (self.kind == "team"):
            raise ValueError("A scope needs a tenant, and an owner unless it is the team's.")

    @property
    def key(self) -> str:
        """Unique, and safe as a path even on a disk that ignores case."""
        return "/".join(escape(part) for part in (self.tenant, self.kind, self.owner) if part)

    @classmethod
    def parse(cls, key: str) -> Self:
        parts: list[Any] = [unquote(part) for part in key.split("/")]
        if len(parts) not in (2, 3):
            raise ValueError(f"{key!r} is not the key of a scope.")
        return cls(*parts)


def escape(name: str) -> str:
    return re.sub("[^a-z0-9_@+-]+", lambda m: f"%{m[0].encode().hex('%')}", name)


def own_scope(identity: Identity) -> Scope | None:
    """In a group it is the group's: nothing private to the speaker is read or written there."""
    if identity.group is not None:
        return Scope(identity.tenant, "group", identity.group)
    return Scope(identity.tenant, "person", identity.person) if identity.person else None


def visible_scopes(identity: Identity) -> list[Scope]:
    team = Scope(identity.tenant, "team") if identity.team else None
    return [scope for scope in (own_scope(identity), team) if scope]


class Memory(Record):
    version: int = VERSION
    id: str = Field(default_factory=new_id)
    scope: Scope
    content: str = Field(min_length=1)
    type: MemoryType = "fact"
    importance: float = Field(default=0.5, ge=0, le=1)
    tags: tuple[str, ...] = ()
    session: str = ""
    """Where it was learnt."""
    authors: tuple[str, ...] = ()
    """Who saved it or changed it, if it is the team's."""
    outside: bool = False
    """It was written while a page or a stranger's words were loaded, which may have chosen it."""
    created_at: Moment = Field(default_factory=lambda: time.time())
    updated_at: Moment | None = None
    earlier: tuple[str, ...] = ()
    """What it said before its last few edits, newest first."""
    read_through: str = ""
    """On the last memory of an extraction: the id of the last message that was read."""
    observations: tuple[str, ...] = ()
    """On a fact that was consolidated: the ids of what may have been drawn from it."""
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    """For the embedding program."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_newer(cls, fields: Any) -> Any:
        found = fields.get("version") if isinstance(fields, dict) else None
        if isinstance(found, int) and found > VERSION:
            raise NewerFormat(f"Memory {fields.get('id', '')}", found, VERSION)
        return fields

    @property
    def changed_at(self) -> float:
        return self.updated_at or self.created_at

    def line(self, chars: int = MAX_CHARS) -> str:
        """As a model sees it: on one line, so that its text cannot pose as another memory."""
        text = " ".join(self.content[:chars].split()) + "…" * (len(self.content) > chars)
        end = FROM_OUTSIDE if self.outside else "]"
        return f"- [{self.id}, {self.scope.kind}, {day(self.changed_at)}{end} {text}"

    def details(self) -> dict[str, JsonValue]:
        """What is worth storing beside its id, scope and content."""
        rest = self.model_dump(
            mode="json", exclude={"id", "scope", "content"}, exclude_defaults=True
        )
        return {"version": self.version} | rest | {"created_at": self.created_at}


@dataclass(frozen=True, slots=True)
class Match:
    memory: Memory
    relevance: float = 1.0
    """From 0 to 1, within one search."""
    uses: int = 0
    standing: bool = False
    """Recalled whatever the question, on top of the best matches."""


def are_few(memories: Collection[Memory]) -> bool:
    return len(memories) <= FEW and sum(len(memory.content) for memory in memories) <= FEW_CHARS


def with_observations(memories: Iterable[Memory]) -> list[str]:
    """The ids to delete with them. Observations come first, since only a fact leads to them."""
    doomed = list(memories)
    drawn = [id_ for memory in doomed for id_ in memory.observations]
    return list(dict.fromkeys([*drawn, *(memory.id for memory in doomed)]))


def day(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def gist(content: str) -> str:
    """Equal for texts that differ only in case, spacing or a full stop."""
    return re.sub(r"[\s\0-\x1f]+", " ", content.casefold()).strip().rstrip(".")


def stable_id(scope: Scope, *parts: str) -> str:
    """The same for a retry, so that nothing is saved twice."""
    return hashlib.sha256("\0".join((scope.key, *parts)).encode()).hexdigest()[:16]
