"""What a feature is given when someone's data is erased or exported."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from agent.messages import Message, Record
from agent.run import Identity
from gateway.config.tenant import Tenant
from gateway.ids import SessionId

HasWords = Callable[[str], bool]

_LATIN = "[0-9A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]"
_GAP = r"[*~`]*[\s_][\s*_~`]*"
"""People see a reply without its Markdown, and a zone spells "New York" with an underscore."""
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")


class Order(Record):
    what: Literal["everything", "speaker", "words", "own words", "expired", "undone"]
    """With "undone", only `pending` is called, for the work that certain messages started."""
    person: str = ""
    """Whose session it is or, for "speaker" and "own words" in a room, whose messages go."""
    words: str = ""
    or_words: tuple[str, ...] = ()
    """Further phrases, any of which does as well."""
    files: tuple[str, ...] = ()
    """Files of the workspace that go too, though they lack the words."""
    before: float | None = None
    team: bool = False
    """Whether whoever asks may delete team memories that others saved."""
    request: str = ""
    """The message that asked, which is answered when all of its orders are carried out."""

    def matcher(self) -> HasWords:
        phrases = [*map(having, (self.words, *self.or_words))]
        return lambda text: any(has(text) for has in phrases)


@dataclass(frozen=True)
class Erasure:
    """One order in one session. The confirmation reads it too, so the two agree."""

    tenant: Tenant
    session: SessionId
    order: Order
    messages: list[Message] = field(default_factory=list)
    """Those that go from the history. Empty for the confirmation."""
    children: set[str] = field(default_factory=set)
    """Add the sessions that those messages started, and they are erased whole."""

    @property
    def is_whole(self) -> bool:
        """Whether nothing is to be left of the session."""
        return self.order.what == "everything"

    @property
    def is_retention(self) -> bool:
        """Whether what is older than `order.before` goes. Open work is then left alone."""
        return self.order.what == "expired"

    @property
    def takes_belongings(self) -> bool:
        """Whether it reaches the memories, files and the rest of the session's person or group."""
        return self.session.is_chat and self.order.what in ("everything", "words")

    @property
    def who(self) -> Identity:
        person, group = self.order.person, self.session.room
        return Identity(tenant=self.tenant.name, session=self.session, person=person, group=group)

    @property
    def owner(self) -> str:
        """The person whose belongings it reaches, if they are a person's."""
        return self.order.person if self.takes_belongings and not self.who.group else ""

    @cached_property
    def has_words(self) -> HasWords | None:
        return self.order.matcher() if self.order.words else None

    def takes(self, text: str) -> bool:
        """Whether a belonging with this text goes: all do, unless the order names words."""
        return self.order.what != "undone" and (self.has_words is None or self.has_words(text))


@dataclass
class Inventory:
    """For whoever is asked to confirm. Threads share a room's things, so each is kept by its id."""

    memories: dict[str, str] = field(default_factory=dict)
    team: dict[str, str] = field(default_factory=dict)
    team_staying: set[str] = field(default_factory=set)
    team_unknown: set[str] = field(default_factory=set)
    reminders: dict[str, str] = field(default_factory=dict)
    skills: set[str] = field(default_factory=set)
    has_profile: bool = False


@dataclass(frozen=True)
class Subject:
    """All the names by which a tenant knows one person."""

    tenant: Tenant
    names: tuple[str, ...]
    """Their key, then those of any histories from before their ids were listed together."""

    @classmethod
    def of(cls, tenant: Tenant, person: str) -> Self:
        return cls(tenant, tenant.keys_of(tenant.holder_of(person)))

    @property
    def ids(self) -> tuple[str, ...]:
        return self.tenant.ids_of(self.names[0])

    @property
    def called(self) -> list[str]:
        """Their name and their ids."""
        return list(dict.fromkeys([self.tenant.name_of(self.names[0]), *self.ids]))

    def identity(self, name: str) -> Identity:
        return Identity(tenant=self.tenant.name, session=SessionId.of_person(name), person=name)

    def erasures(self) -> list[Erasure]:
        """Those that take all of their data."""
        orders = (Order(what="everything", person=name, team=True) for name in self.names)
        return [Erasure(self.tenant, SessionId.of_person(each.person), each) for each in orders]

    def folders(self, title: str, folder_of: Callable[[Identity], Path]) -> dict[str, Path]:
        """For an export: a folder for each of their names."""
        return {
            f"{title}-{number}" if number > 1 else title: folder_of(self.identity(name))
            for number, name in enumerate(self.names, 1)
        }


def having(words: str) -> HasWords:
    """Whether a text has these whole words in this order, whatever their case and spacing."""
    words = _plain(words).strip()
    phrase = _GAP.join(map(re.escape, words.split()))
    # Other scripts have no spaces or join endings on, so a word may begin or end anywhere in them.
    start = f"(?<!{_LATIN})" if re.match(_LATIN, words[:1]) else ""
    end = f"(?!{_LATIN})" if re.match(_LATIN, words[-1:]) else ""
    pattern = re.compile(start + phrase + end, re.IGNORECASE)
    return lambda text: pattern.search(_plain(text)) is not None


def _plain(text: str) -> str:
    """Keyboards and apps differ in how they write an accent, a quote or a dash."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
