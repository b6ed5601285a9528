"""The keys of a tenant's table that say who it talks to, where and how."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from string import Template
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    InstanceOf,
    PlainValidator,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from channels.registry import channel_names, settings_for
from channels.settings import ChannelSettings
from gateway.config.sentences import Language, Replacements, check_replacements, wording
from gateway.config.values import ConfigTable, Duration, Lowered, Many, Name, Zone, suggestion

OPERATOR = "operator"
"""The person that the terminal and the admin token stand for."""
CONSOLE = "console"
"""The person that a tenant's console token stands for."""
BUILT_IN_OWNERS = (OPERATOR, CONSOLE)


@dataclass(frozen=True, slots=True)
class Naming:
    """What a tenant and its people are called now, against the keys of their stored data."""

    label: str = ""
    """The tenant's name in the file."""
    by_name: Mapping[str, str] = field(default_factory=dict)
    by_id: Mapping[str, str] = field(default_factory=dict)
    """For ids that `people` does not list. Any other is its own key."""
    names: Mapping[str, str] = field(default_factory=dict)
    """For every key that has been given out, to those who have left too."""
    heirs: Mapping[str, str] = field(default_factory=dict)
    """For a history that lies beside a person's own, that person's key."""


@dataclass(frozen=True, slots=True)
class Overlay:
    """What a table must remember once a client's changes are laid over it."""

    instructions: str | None = None
    """The operator's."""
    raised: Mapping[str, Literal["owner", "member", "guest"]] = field(default_factory=dict)
    """For each person whom the client has given a higher role, the one that the config gives."""
    blocked: frozenset[str] = frozenset()
    """Both ids and keys."""


def _settings_class(channel: str) -> type[ChannelSettings]:
    try:
        return settings_for(channel)
    except KeyError:
        fix = suggestion(channel, channel_names())
        raise ValueError(f'there is no channel named "{channel}". {fix}') from None


@cache
def _channels_model(names: tuple[str, ...]) -> type[BaseModel]:
    fields: dict[str, Any] = {name: _settings_class(name) for name in names}
    return create_model("Channels", **fields)


def _parse_channels(tables: Any) -> dict[str, ChannelSettings]:
    if not isinstance(tables, dict):
        raise ValueError("must hold one table for each channel, such as channels.telegram")
    return dict(_channels_model(tuple(tables)).model_validate(tables))


def clean_id(written: str) -> str:
    """A "<channel>:<id>" as that channel spells it."""
    channel, colon, rest = written.partition(":")
    if not colon:
        raise ValueError(f'needs its channel before it, such as "telegram:{written}"')
    channel = channel.strip().lower()
    return f"{channel}:{_settings_class(channel).clean_id(rest)}"


class Person(ConfigTable):
    role: Annotated[Literal["owner", "member", "guest"], Lowered] = "member"
    """What they may do."""
    ids: Many[Annotated[str, AfterValidator(clean_id)]] = ()
    """Their platform ids, such as "telegram:1000". All of them share one private history."""
    timezone: Zone | None = None
    """Their own time zone, where it is not the tenant's."""


class TurnLimits(ConfigTable):
    rounds: int = Field(default=50, ge=0)
    """Model calls in one turn, before a closing call without tools. 0 means the default."""
    time: Duration = 900
    """How long one turn may take."""
    tokens: int = Field(default=2_000_000, ge=1)
    """Tokens that one turn may use."""


class GuestRates(ConfigTable):
    per_minute: int = Field(default=10, ge=1)
    """Messages that each guest may send in a minute."""
    per_day: int = Field(default=100, ge=1)
    """Messages that each guest may send in a day."""


class CoreKeys(ConfigTable):
    name: str = Field(exclude=True)
    """After `with_keys`, this and each mention of a person is a key, which no rename changes."""
    naming: InstanceOf[Naming] = Field(default=Naming(), exclude=True)
    overlay: InstanceOf[Overlay] = Field(default=Overlay(), exclude=True)
    instructions: str = "You are a helpful assistant in a chat. Be brief and plain."
    """The agent's standing instructions."""
    model: str = "default"
    """The name of a table under `[models]`."""
    models: Many[str] = ()
    """Other models that an owner may switch a chat to with `/model`."""
    timezone: Zone = ZoneInfo("UTC")
    """An IANA name."""
    language: Language = "en"
    """That of the bot's own sentences, unless a person's is known."""
    channels: Annotated[dict[str, ChannelSettings], PlainValidator(_parse_channels)] = {}
    """The tenant's bots, one table for each platform."""
    people: dict[Name, Person] = {}
    """Those who have a name, a role, or several ids."""
    pairing: bool = True
    """Whether a stranger is sent a pairing code, or only told that the bot is private."""
    while_busy: Annotated[Literal["collect", "queue", "steer", "interrupt"], Lowered] = "collect"
    """What happens to messages that arrive during a turn."""
    previews: bool = True
    """Whether a slow reply is shown as it is written."""
    limits: TurnLimits = TurnLimits()
    """What one turn may use."""
    guests: GuestRates = GuestRates()
    """How often each guest may write."""
    stop_loops: bool = True
    """Whether the bot pauses when a sender [acts like a bot](../guides/chat.md#other-bots)."""
    sentences: Annotated[Replacements, AfterValidator(check_replacements)] = {}
    """Replacements for built-in sentences, by name. `pulsegate sentences` lists them."""

    @field_validator("people", mode="before")
    @classmethod
    def _bare_ids_belong_to_the_only_channel(cls, people: Any, info: ValidationInfo) -> Any:
        channels = list(info.data.get("channels", ()))
        if len(channels) != 1 or not isinstance(people, dict):
            return people

        def qualified(person: Any) -> Any:
            if not isinstance(person, dict) or "ids" not in person:
                return person
            ids = person["ids"] if isinstance(person["ids"], list) else [person["ids"]]
            return person | {"ids": [i if ":" in str(i) else f"{channels[0]}:{i}" for i in ids]}

        return {name: qualified(person) for name, person in people.items()}

    @model_validator(mode="after")
    def _each_id_is_one_person(self) -> Self:
        for name in self.people.keys() & BUILT_IN_OWNERS:
            raise ValueError(f"people.{name}: that name is kept for Pulsegate's use. Pick another")
        for name, person in self.people.items():
            for listed in person.ids:
                if (other := self.person_by_id[listed]) != name:
                    raise ValueError(f'"{listed}" is listed for both {name} and {other}. Keep one')
        return self

    @cached_property
    def person_by_id(self) -> dict[str, str]:
        return {listed: name for name, person in self.people.items() for listed in person.ids}

    @property
    def owners(self) -> list[str]:
        return [name for name, person in self.people.items() if person.role == "owner"]

    @property
    def operators_instructions(self) -> str:
        """Those in the config, whatever the client has put in their place."""
        written = self.overlay.instructions
        return self.instructions if written is None else written

    @property
    def label(self) -> str:
        """What people call it: its name in the file."""
        return self.naming.label or self.name

    @property
    def names(self) -> list[str]:
        """Those of its people."""
        return [self.name_of(person) for person in self.people]

    def with_keys(self, key: str, naming: Naming) -> Self:
        changes: dict[str, Any] = {"name": key, "naming": naming}
        if any(name != own for name, own in naming.by_name.items()):
            changes |= self.people_named(lambda name: naming.by_name.get(name, name))
        return self.replacing(**changes)

    def replacing(self, **changes: Any) -> Self:
        """Unlike `model_copy`, this carries over nothing that was cached."""
        changed = self.model_copy(update=changes)
        for cached in vars(changed).keys() - type(self).model_fields.keys():
            del vars(changed)[cached]
        return changed

    def people_named(self, key_of: Callable[[str], str]) -> dict[str, Any]:
        """Each key that names people, with their keys instead. A subclass adds its own."""
        return {"people": {key_of(name): person for name, person in self.people.items()}}

    def key_of(self, written: str) -> str:
        """Of the person with that name or id. Someone else's key does not pass for a name."""
        naming = self.naming
        found = naming.by_name.get(written) or self.person_by_id.get(written)
        return found or naming.by_id.get(written) or ("" if written in naming.names else written)

    def name_of(self, person: str) -> str:
        """What people call whoever has that key."""
        return self.naming.names.get(person, person)

    def holder_of(self, person: str) -> str:
        """The key under which whoever has that one writes now."""
        if person in self.naming.names:
            return self.naming.heirs.get(person, person)
        return self.key_of(person) if ":" in person else person

    def has_a_name(self, own: str) -> bool:
        """Whether the config lists that id in `people`. A client's people have only their id."""
        return own in self.person_by_id and self.name_of(self.person_by_id[own]) != own

    def ids_of(self, person: str) -> tuple[str, ...]:
        if listed := self.people.get(person):
            return listed.ids
        own = self.name_of(person)
        return (own,) if ":" in own and self.key_of(own) == person else ()

    def keys_of(self, person: str) -> tuple[str, ...]:
        """Theirs, then those of histories from before their ids were listed together."""
        earlier = (key for key, heir in self.naming.heirs.items() if heir == person)
        bare = (own for own in self.ids_of(person) if own not in self.naming.names)
        return tuple(dict.fromkeys([person, *earlier, *bare]))

    def models_named(self) -> dict[str, Sequence[str]]:
        """Each key that names tables under `[models]`. A subclass adds its own."""
        return {"model": (self.model,), "models": self.models}

    def knows(self, name: str) -> bool:
        """Whether it names one of the tenant's people, or a chat on one of its channels."""
        channel, _, chat = name.partition(":")
        return name in self.people or (channel in self.channels and bool(chat))

    def model_for(self, chosen: str | None) -> str:
        """A chat's own choice holds only while the tenant offers it."""
        return chosen if chosen and chosen in self.models else self.model

    def zone_of(self, person: str) -> ZoneInfo:
        listed = self.people.get(person)
        return (listed and listed.timezone) or self.timezone

    def say(self, sentence: str, /, **values: object) -> str:
        """In the tenant's language. For a person or a room, use their `Audience`."""
        return self.say_in(self.language, sentence, **values)

    def say_in(self, language: str, sentence: str, /, **values: object) -> str:
        text = wording(self.sentences, language, sentence)
        return Template(text).safe_substitute({"prefix": "/"} | values)
