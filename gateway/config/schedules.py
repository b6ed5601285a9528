"""A tenant's schedules and triggers."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from gateway.config.cron import Cron
from gateway.config.people import OPERATOR, CoreKeys
from gateway.config.timing import DAY, Moment, Upcoming
from gateway.config.values import ConfigTable, Duration, Many, Name, Zone, suggestion

GRACE_SECONDS = 3600
LONGEST_SPAN = 3660 * DAY
SHORTEST_SECRET = 16


def check_span(seconds: float) -> float:
    if seconds > LONGEST_SPAN:
        raise ValueError("must be ten years at most")
    return seconds


def _check_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if len(text) < SHORTEST_SECRET or not text.isascii():
        raise ValueError(
            f"must be {SHORTEST_SECRET} or more ASCII characters. `openssl rand -hex 32` makes one"
        )
    return SecretStr(text)


def _spelt_alike(name: str) -> str:
    channel, colon, chat = name.partition(":")
    return f"{channel.strip().lower()}:{chat.strip()}" if colon else name


Span = Annotated[Duration, AfterValidator(check_span)]
Secret = Annotated[SecretStr, AfterValidator(_check_secret)]
Recipient = Annotated[str, AfterValidator(_spelt_alike)]


class Schedule(ConfigTable):
    say: str = ""
    """A reminder, sent as it is written. No model is called."""
    prompt: str = ""
    """In place of `say`: what the agent is to do. Its answer is sent."""
    at: Moment | None = None
    """A date and a time: the only run, or with `every` the first."""
    every: Span | None = None
    """An interval. Whole days keep the time on the clock."""
    cron: Cron | None = None
    """Five fields, such as "0 9 * * mon-fri"."""
    timezone: Zone | None = None
    """An IANA name. Left out, the person's."""
    person: str = ""
    """Whom it runs as, and is sent to. Left out, the first owner."""
    room: Recipient = ""
    """A group chat to send to instead, such as "slack:C0123"."""
    grace: Span = GRACE_SECONDS
    """How late it may still run. After that it is reported as missed."""

    @model_validator(mode="after")
    def _says_what_and_when(self) -> Self:
        if bool(self.say) == bool(self.prompt):
            raise ValueError("needs either say, for a reminder, or prompt, for the agent")
        if bool(self.cron) == bool(self.at or self.every):
            raise ValueError("needs either cron, or at, every or both of those")
        if isinstance(self.at, Upcoming) and not self.every:
            raise ValueError('needs a date in at, as in "2030-03-01 09:00", or every to repeat')
        return self


class ScheduleLimits(ConfigTable):
    per_person: int = Field(default=50, ge=0)
    """Schedules that an owner or a member may have. With 0, they can make none."""
    per_guest: int = Field(default=10, ge=0)
    """Reminders that a guest may have."""
    shortest: Duration = 300
    """The shortest interval that an owner or a member may ask for."""
    shortest_for_guests: Duration = 3600
    """The shortest interval that a guest may ask for."""


class Trigger(ConfigTable):
    secret: Secret | None = None
    """The key of the HMAC-SHA256 that the sender signs each body with."""
    token: Secret | None = None
    """In place of `secret`: the bearer token that the sender shows."""
    prompt: str = ""
    """What the agent is to do with the payload. Left out, a notice is sent and no model called."""
    notice: str = ""
    """The notice's words, with fields of a JSON payload such as {alerts.0.status}."""
    to: Many[Recipient] = ()
    """People's names, and rooms such as "slack:C0123". Left out, the owners."""
    per_minute: int = Field(default=30, ge=1)
    """Events that are taken in a minute."""

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if bool(self.secret) == bool(self.token):
            raise ValueError("needs either secret, for signed requests, or token")
        if self.prompt and self.notice:
            raise ValueError("takes either prompt or notice, not both")
        return self


class ScheduleKeys(CoreKeys):
    schedules: dict[Name, Schedule] = {}
    """Reminders and runs of the agent at set times, by name."""
    schedule_limits: ScheduleLimits = ScheduleLimits()
    """Limits on what people schedule from chat."""
    triggers: dict[Name, Trigger] = {}
    """Webhooks at `/triggers/<tenant>/<name>` that start a turn or send a notice."""

    @model_validator(mode="after")
    def _each_reaches_someone(self) -> Self:
        for name, schedule in self.schedules.items():
            key = f"schedules.{name}"
            if schedule.person:
                self._check_person(f"{key}.person", schedule.person)
            if schedule.room:
                self._check_room(f"{key}.room", schedule.room)
            elif not self._has_a_chat(self.runs_as(schedule)):
                raise ValueError(f"{key}: reaches nobody. Give it a room, or a person with ids")
        for name, trigger in self.triggers.items():
            key = f"triggers.{name}.to"
            for recipient in trigger.to:
                if ":" in recipient:
                    self._check_room(key, recipient)
                    continue
                self._check_person(key, recipient)
                if not self._has_a_chat(recipient):
                    raise ValueError(f"{key}: {recipient} has no id on this tenant's channels")
            if not (trigger.to or any(map(self._has_a_chat, self.owners))):
                raise ValueError(f"{key}: is needed, as no owner has an id on a channel")
        return self

    def people_named(self, key_of: Callable[[str], str]) -> dict[str, Any]:
        return super().people_named(key_of) | {
            "schedules": {
                name: each.model_copy(update={"person": key_of(each.person)})
                for name, each in self.schedules.items()
            },
            "triggers": {
                name: each.model_copy(update={"to": tuple(map(key_of, each.to))})
                for name, each in self.triggers.items()
            },
        }

    def runs_as(self, schedule: Schedule) -> str:
        listed = (each for each in self.owners if each not in self.overlay.raised)
        return schedule.person or next(listed, OPERATOR)

    def _has_a_chat(self, person: str) -> bool:
        return person in self.people and any(map(self.knows, self.people[person].ids))

    def _check_person(self, key: str, name: str) -> None:
        if name not in self.people:
            fix = suggestion(name, self.people)
            raise ValueError(f'{key}: "{name}" is not one of the people. {fix}')

    def _check_room(self, key: str, room: str) -> None:
        channel, colon, chat = room.partition(":")
        if not (colon and self.knows(room)):
            raise ValueError(f'{key}: must be a chat on one of the channels, as in "slack:C0123"')
        if person := self.person_by_id.get(room):
            raise ValueError(f'{key}: "{room}" is {person}, and not a room. Name the person')
        if (listed := self.channels[channel].rooms) is not None and chat not in listed:
            raise ValueError(f'{key}: "{chat}" is not in channels.{channel}.rooms. Add it there')
