"""What a client has changed in their console, and how it is laid over the operator's table."""

from typing import Annotated, Any, Literal, Self

from agent.messages import Record
from gateway.config.console import ConsoleKeys
from gateway.config.handover import HandoverKeys
from gateway.config.memory import MemoryKeys
from gateway.config.people import BUILT_IN_OWNERS, Overlay, Person
from gateway.config.values import Lowered, Many
from gateway.records import Role

Part = Literal["instructions", "knowledge", "people"]
Standing = Literal["guest", "staff", "member", "owner"]
"""A role, or "staff" for a guest who works the inbox."""

_RANKS = ("guest", "member", "owner")


class ClientChanges(Record):
    """None of it is read as config: it can name no variable, file or table."""

    version: Literal[1] = 1
    instructions: str = ""
    guests_know: dict[str, bool] = {}
    """In place of `knowledge.guests`. By `knowledge.path`, as another folder may be private."""
    roles: dict[str, Standing] = {}
    """By id, so they follow a rename and can never join two ids."""
    blocked: frozenset[str] = frozenset()


class ClientKeys(ConsoleKeys, HandoverKeys, MemoryKeys):
    locked: Many[Annotated[Part, Lowered]] = ()
    """What the [client](../guides/clients.md#locking) may not change."""

    def is_operators(self, person: str, notified: str) -> bool:
        """Whether only the config may change their standing. `notified` gets operator's notices."""
        listed = self.people.get(person)
        is_owner = listed and listed.role == "owner" and person not in self.overlay.raised
        return bool(is_owner) or person in (*BUILT_IN_OWNERS, *self.api_tokens, notified)

    def overlaid(self, changes: ClientChanges, notified: str) -> Self:
        """For a table that has its keys, and no overlay yet."""
        people, staff = dict(self.people), set(self.staff)
        raised, blocked = dict[str, Role](), set[str]()
        for own in sorted(changes.roles.keys() | changes.blocked):
            if not (person := self.key_of(own)) or self.is_operators(person, notified):
                continue
            given = self.people.get(person) or self._unlisted(own)
            standing = _standing_of(given, changes)
            if not changes.blocked.isdisjoint(given.ids):
                blocked |= {person, *given.ids}
                standing = "guest" if person in people else None
            if standing and (person in people or self.knows(own)):
                role: Role = "guest" if standing == "staff" else standing
                people[person] = given.model_copy(update={"role": role})
                (staff.add if standing == "staff" else staff.discard)(person)
                if _RANKS.index(role) > _RANKS.index(given.role):
                    raised[person] = given.role
        overlay = Overlay(self.instructions, raised, frozenset(blocked))
        keys: dict[str, Any] = {"people": people, "staff": tuple(sorted(staff)), "overlay": overlay}
        if changes.instructions and "instructions" not in self.locked:
            keys["instructions"] = changes.instructions
        guests = changes.guests_know.get(self.knowledge.path)
        if guests is not None and "knowledge" not in self.locked:
            keys["knowledge"] = self.knowledge.model_copy(update={"guests": guests})
        return self.replacing(**keys)

    def _unlisted(self, own: str) -> Person:
        channel, _, bare = own.partition(":")
        is_allowed = channel in self.channels and bare in self.channels[channel].allow
        return Person.model_construct(role="member" if is_allowed else "guest", ids=(own,))


def _standing_of(person: Person, changes: ClientChanges) -> Standing | None:
    """None unless it was given to all of their ids: the operator may have joined some since."""
    first, *others = {changes.roles.get(own) for own in person.ids}
    return None if others else first
