"""What a tenant checks on an interval."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, SecretStr, model_validator

from agent.heartbeat.hours import ActiveHours
from gateway.config.budget import PersonName
from gateway.config.people import clean_id
from gateway.config.tools import ToolKeys
from gateway.config.values import (
    ConfigTable,
    Duration,
    Lowered,
    Many,
    Name,
    Zone,
    parse_duration,
    suggestion,
)

DEFAULT = "default"
"""The name of the heartbeat under `[tenants.x.heartbeat]`."""

USUAL_TOOLS = (
    *("bash", "read", "write", "web_fetch"),
    *("memory_recall", "rag_query", "resolve-skill", "mcp_*"),
)


def _parse_hours(written: Any) -> ActiveHours:
    return ActiveHours.parse(str(written))


Hours = Annotated[ActiveHours, PlainValidator(_parse_hours)]


def _parse_reminder(written: Any) -> float | None:
    return None if written is False or written == "never" else parse_duration(written)


def _clean_target(written: str) -> str:
    channel, colon, chat = written.partition(":")
    with suppress(ValueError):  # A room's id need not pass for a person's.
        if colon and "@" not in chat:
            return clean_id(written)
    return channel.strip().lower() + colon + chat.strip()


def _check_ping(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


class HeartbeatSettings(ConfigTable):
    every: Duration = 1800
    """The time between ticks."""
    prompt: str = ""
    """What the model is asked to check."""
    checklist: str | None = None
    """A file of things to check, in the tenant's shared folder. With no `prompt`: HEARTBEAT.md."""
    check: str = ""
    """A command that needs no approval. The model is woken only when its result changes."""
    wake_on: Annotated[Literal["status", "output"], Lowered] = "status"
    """Whether a change in the check's exit status wakes the model, or one in its output too."""
    check_timeout: Duration = 60
    """A check that takes longer has failed."""
    check_on_host: bool = False
    """Run the check outside the sandbox."""
    active_hours: Hours | None = None
    """Hours, days or both, such as "09:00-17:00" or "mon-fri 22:00-06:00"."""
    timezone: Zone | None = None
    """The zone of `active_hours`, where it is not the tenant's."""
    target: Annotated[str, AfterValidator(_clean_target)] = "last"
    """Where alerts go: "last", "none", a channel's name, or a room such as "slack:C0123"."""
    to: Many[PersonName] = ()
    """Who is alerted, by name or id. Left out, the owners."""
    context: Annotated[Literal["team", "person"], Lowered] = "team"
    """With "person", the model is also given the summary and memories of the one it alerts."""
    model: str | None = None
    """A table under `[models]`, where it is not the tenant's."""
    tools: Many[str] = USUAL_TOOLS
    """Globs of the tools that it keeps, out of a member's."""
    grants: Many[str] = ()
    """The tenant's grants that the check is given, and that the model may use."""
    remind_after: Annotated[float | None, PlainValidator(_parse_reminder)] = 24 * 3600
    """When a problem that is still open is told again, or "never"."""
    show_alerts: bool = True
    """False records alerts without sending them."""
    show_cleared: bool = True
    """Whether to say that a problem has cleared."""
    show_ok: bool = False
    """Whether to say so when all is well."""
    ack_max_chars: int | None = Field(default=None, ge=0)
    """Take HEARTBEAT_OK as quiet even beside this many other characters."""
    ping_url: Annotated[SecretStr, AfterValidator(_check_ping)] | None = None
    """Fetched after each tick that did not fail, so that an outside monitor notices silence."""

    @property
    def has_fixed_chat(self) -> bool:
        return ":" in self.target


class HeartbeatKeys(ToolKeys):
    heartbeat: HeartbeatSettings | None = None
    """The heartbeat named "default"."""
    heartbeats: dict[Name, HeartbeatSettings] = {}
    """More heartbeats, by name."""

    @cached_property
    def all_heartbeats(self) -> dict[str, HeartbeatSettings]:
        return ({DEFAULT: self.heartbeat} if self.heartbeat else {}) | self.heartbeats

    def heartbeat_key(self, name: str) -> str:
        return f"heartbeats.{name}" if name in self.heartbeats else "heartbeat"

    def alerted_by(self, heartbeat: HeartbeatSettings) -> list[str]:
        """The people in the file. Others may be owners by pairing."""
        named = map(self.holder_of, heartbeat.to)
        return list(dict.fromkeys(named)) or self.owners

    def people_named(self, key_of: Callable[[str], str]) -> dict[str, Any]:
        def keyed(heartbeat: HeartbeatSettings) -> HeartbeatSettings:
            return heartbeat.model_copy(update={"to": tuple(map(key_of, heartbeat.to))})

        return super().people_named(key_of) | {
            "heartbeat": self.heartbeat and keyed(self.heartbeat),
            "heartbeats": {name: keyed(each) for name, each in self.heartbeats.items()},
        }

    def models_named(self) -> dict[str, Sequence[str]]:
        return super().models_named() | {
            f"{self.heartbeat_key(name)}.model": (heartbeat.model,)
            for name, heartbeat in self.all_heartbeats.items()
            if heartbeat.model
        }

    @model_validator(mode="after")
    def _heartbeats_name_what_is_there(self) -> Self:
        if self.heartbeat and DEFAULT in self.heartbeats:
            raise ValueError(f"heartbeats.{DEFAULT}: that is the name of `heartbeat`. Pick another")
        for name, heartbeat in self.all_heartbeats.items():
            for fault in (*self._faults_in_route(heartbeat), *self._faults_in_grants(heartbeat)):
                raise ValueError(f"{self.heartbeat_key(name)}.{fault}")
        return self

    def _faults_in_grants(self, heartbeat: HeartbeatSettings) -> Iterator[str]:
        for grant in heartbeat.grants:
            if grant not in self.grants:
                yield f'grants: there is no grant "{grant}". {suggestion(grant, self.grants)}'

    def _faults_in_route(self, heartbeat: HeartbeatSettings) -> Iterator[str]:
        target, people = heartbeat.target, self.alerted_by(heartbeat)
        plain = ("last", "none", *self.channels)
        if not (self.knows(target) if heartbeat.has_fixed_chat else target in plain):
            yield f"target: names no channel of this tenant. {suggestion(target, plain)}"
        if heartbeat.has_fixed_chat and heartbeat.to:
            yield "to: cannot go with a room as the target. Keep one"
        for person in people:
            if not self.knows(person):
                yield f'to: "{person}" is not one of the people. {suggestion(person, self.people)}'
        for person in (*people, self.person_by_id.get(target, "")):
            if person in self.people and self.people[person].role == "guest":
                yield f"to: {person} is a guest, and guests are never alerted. Make them a member"
        if heartbeat.context == "person" and (len(people) != 1 or heartbeat.has_fixed_chat):
            yield 'context: "person" alerts one person, in private. Name them with to = "ada"'
