"""What waits in a mailbox or an outbox."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import Field

from agent.messages import Record, new_id
from channels.messages import Address, InboundMessage, Part, Reply
from gateway.ids import SessionId

Role = Literal["owner", "member", "guest"]
P = TypeVar("P")


class Actor(Record):
    """Whom a turn acts as."""

    person: str
    """A name from `people`, or else the id. Empty when nobody is behind the turn."""
    role: Role
    id: str = ""
    """The platform id that they wrote from, such as "telegram:1000"."""
    name: str = ""
    grants: tuple[str, ...] | None = None
    """The only grants that it may use, in place of its role's. A heartbeat lists its own."""
    network: str = ""
    """A digest of where they write from, if they can get a new id at will."""

    @property
    def counted_as(self) -> str:
        """Whose rates and allowances they use up."""
        return self.network or self.person

    @property
    def session(self) -> SessionId:
        return SessionId.of_person(self.person)


NOBODY = Actor(person="", role="guest")


class Target(Record):
    address: Address
    recipient: str = ""
    """An id that must still be let in when the letter is sent."""


class Entry(Record):
    """One reason for a session to take a turn."""

    id: str = Field(default_factory=new_id)
    kind: str
    """Chooses the handler."""
    tenant: str
    session: SessionId
    actor: Actor
    address: Address | None = None
    """Where its reply goes, fixed at intake."""
    text: str = ""
    """Plain words, unless its kind is an `EntryKind`, which alone writes and reads it."""
    message: InboundMessage | None = None
    subject: str = ""
    """The id of what it is about, such as a heartbeat or an approval."""
    batch: str = ""
    """Consecutive entries with the same batch share a turn."""
    outside: bool = False
    """Outside content may have chosen its text."""
    came_of: str = ""
    """For a note, as in its letter."""

    @property
    def private(self) -> bool:
        return not self.session.in_room

    @property
    def conversation(self) -> SessionId:
        """The session, or for a child such as a task, the one that it belongs to."""
        return self.session.conversation

    @property
    def may_steer_session(self) -> bool:
        """A guest may not stop or reset a room, where others' work is under way."""
        return self.private or self.actor.role != "guest"

    @property
    def target(self) -> Target:
        assert self.address, "only an entry with an address can be replied to"
        return Target(address=self.address, recipient=self.actor.id)


@dataclass(frozen=True)
class EntryKind(Generic[P]):
    """A kind of entry that carries a payload, and how the payload is stored."""

    name: str
    write: Callable[[P], str]
    read: Callable[[str], P]

    def entry(self, payload: P, **fields: Any) -> Entry:
        return Entry(**fields | {"kind": self.name, "text": self.write(payload)})

    def payload(self, entry: Entry) -> P:
        """Also of a decision, which is a copy of the entry whose turn asked for it."""
        return self.read(entry.text)


class CommandLine(NamedTuple):
    name: str
    words: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.words}".strip()

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, words = text.partition(" ")
        return cls(name, words)


COMMAND = EntryKind[CommandLine]("command", str, CommandLine.parse)


class Letter(Record):
    """Something that a person must receive."""

    id: str = Field(default_factory=new_id)
    tenant: str
    to: Target
    reply: Reply
    answers: tuple[str, ...] = ()
    """The entries that led to it. Those that were answered count as delivered once this is."""
    created_at: float = Field(default_factory=lambda: time.time())
    unasked: bool = False
    """An alert or a reminder, which a person can opt out of."""
    fallbacks: tuple[Target, ...] = ()
    """The same person's other channels, for an unasked letter."""
    note_in: str = ""
    """The session whose history it joins once delivered."""
    conversation: str = ""
    """The session whose transcript shows it."""
    quotes: str = ""
    """Another conversation, whose erasure must take these words from that transcript."""
    author: str = ""
    """The person whose words it passes on to another."""
    came_of: str = ""
    """The watch whose alert it is. Its note keeps this, so as to be erased with the watch."""
    relays: bool = False
    """It repeats what no erasure would look for here, so the transcript does not keep its words."""
    stand_in: str = ""
    """Its text has a link for its reader alone. Wherever others could see it, this is shown."""
    timer: tuple[str, str] | None = None
    """The kind and id of one that is to fire once this is delivered, however late."""
    parts: tuple[Part, ...] = ()
    """What is left to send of a letter that was set aside half way."""
    is_rest: bool = False
    """The platform has taken other parts than those."""
    held_at: float | None = None
    came_round: bool = False
    """A channel with a closed window has already been moved to the end of `fallbacks`."""
    for_operator: bool = False

    @property
    def route(self) -> str:
        return route_of(self.tenant, self.to.address)

    def without_secret(self) -> Self:
        if not self.stand_in:
            return self
        reply = Reply(text=self.stand_in, verbatim=True)
        return self.model_copy(update={"reply": reply, "parts": (), "is_rest": False})

    def rest(self, parts: Sequence[Part]) -> Self:
        return self.model_copy(update={"parts": tuple(parts), "is_rest": True})


def route_of(tenant: str, address: Address) -> str:
    """The name of an address's outbox."""
    return f"{tenant}/{address.key}"
