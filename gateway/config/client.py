"""What a client has changed in their console, and how it is laid over the operator's table."""

from typing import Annotated, Any, Literal, Self

from agent.messages import Record
from gateway.config.console import ConsoleKeys
from gateway.config.memory import MemoryKeys
from gateway.config.people import BUILT_IN_OWNERS, Overlay, Person
from gateway.config.values import Lowered, Many
from gateway.records import Role

Part = Literal["instructions", "knowledge", "people"]

_RANKS = ("guest", "member", "owner")


class ClientChanges(Record):
    """None of it is read as config: it can name no variable, file or table."""

    version: Literal[1] = 1
    instructions: str = ""
    guests_know: bool | None = None
    """In place of `knowledge.guests`."""
    roles: dict[str, Role] = {}
    """By id, so they follow a rename and can never join two ids."""
    blocked: frozenset[str] = frozenset()


class ClientKeys(ConsoleKeys, MemoryKeys):
    locked: Many[Annotated[Part, Lowered]] = ()
    """What the client may not change: any of "instructions", "knowledge" and "people"."""

    def is_operators(self, person: str, notified: str) -> bool:
        """Whether only the config may change their standing. `notified` gets operator's notices."""
        listed = self.people.get(person)
        is_owner = listed and listed.role == "owner" and person not in self.overlay.raised
        return bool(is_owner) or person in (*BUILT_IN_OWNERS, *self.api_tokens, notified)

    def overlaid(self, changes: ClientChanges, notified: str) -> Self:
        """For a table that has its keys, and no overlay yet."""
        people, raised, blocked = dict(self.people), dict[str, Role](), set[str]()
        for own in sorted(changes.roles.keys() | changes.blocked):
            if not (person := self.key_of(own)) or self.is_operators(person, notified):
                continue
            given = self.people.get(person) or self._unlisted(own)
            roles = {changes.roles.get(each) for each in given.ids}
            if own in changes.blocked:
                blocked |= {person, *given.ids}
                if person in people:
                    people[person] = given.model_copy(update={"role": "guest"})
            elif len(roles) == 1 and person not in blocked and self.knows(own):
                people[person] = given.model_copy(update={"role": changes.roles[own]})
                if _RANKS.index(changes.roles[own]) > _RANKS.index(given.role):
                    raised[person] = given.role
        overlay = Overlay(self.instructions, raised, frozenset(blocked))
        keys: dict[str, Any] = {"people": people, "overlay": overlay}
        if changes.instructions and "instructions" not in self.locked:
            keys["instructions"] = changes.instructions
        if changes.guests_know is not None and "knowledge" not in self.locked:
            keys["knowledge"] = self.knowledge.model_copy(update={"guests": changes.guests_know})
        return self.replacing(**keys)

    def _unlisted(self, own: str) -> Person:
        channel, _, bare = own.partition(":")
        is_allowed = channel in self.channels and bare in self.channels[channel].allow
        return Person.model_construct(role="member" if is_allowed else "guest", ids=(own,))
