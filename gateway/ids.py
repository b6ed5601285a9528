"""How ids are spelled. They are stored, in keys and as folders' names, so the spelling is fixed.

person:ada                  a person's private session
room:slack:C1               a room's
room:slack:C1%2F17.5        a thread's in that room
heartbeat:disk              any other kind's
person:ada~task-1f          a child: a task, a sub-agent or a command answered on the side
acme/person:ada             whatever is kept for all tenants together begins with the tenant
"""

import hashlib
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import quote, unquote

from pydantic_core import CoreSchema, core_schema

_PERSON, _ROOM = "person", "room"
_CHILD, _THREAD = "~", "%2F"
_LONGEST_FOLDER_NAME = 200


def reference(*parts: str) -> str:
    """An entry's id that is the same whenever the same thing arrives again."""
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()


class SessionId(str):
    """A session within its tenant. `SessionId(text)` reads one that was stored."""

    __slots__ = ()

    @classmethod
    def of(cls, kind: str, key: str) -> Self:
        """It is safe as a folder's name, whatever a platform puts in its ids."""
        name = f"{kind}:{quote(key, safe=':+@')}".replace(_CHILD, "%7E")
        return cls(name if len(name) <= _LONGEST_FOLDER_NAME else f"{kind}:{reference(key)}")

    @classmethod
    def of_person(cls, person: str) -> Self:
        return cls.of(_PERSON, person)

    @classmethod
    def of_room(cls, address_key: str) -> Self:
        return cls.of(_ROOM, address_key)

    @property
    def kind(self) -> str:
        """A child has its parent's."""
        return self.partition(":")[0]

    @property
    def key(self) -> str:
        """What `of` was given, unless that was too long to keep."""
        return unquote(self.conversation.partition(":")[2])

    @property
    def person(self) -> str:
        """Whose private session it is, or is a child of. Otherwise ""."""
        return self.key if self.kind == _PERSON else ""

    @property
    def in_room(self) -> bool:
        return self.kind == _ROOM

    @property
    def room(self) -> "SessionId | None":
        """The room that it is, or is a thread or child in. They all share its memory."""
        return SessionId(self.conversation.partition(_THREAD)[0]) if self.in_room else None

    @property
    def is_with_people(self) -> bool:
        """A person's or a room's, or a child of one."""
        return self.kind in (_PERSON, _ROOM)

    @property
    def is_chat(self) -> bool:
        """A conversation with people, as opposed to a heartbeat, a trigger or a task."""
        return self.is_with_people and not self.is_child

    @property
    def is_child(self) -> bool:
        return _CHILD in self

    @property
    def conversation(self) -> "SessionId":
        """Itself, or for a child, the session that it descends from."""
        return SessionId(self.partition(_CHILD)[0])

    @property
    def child_names(self) -> list[str]:
        """The names that lead from its conversation down to it."""
        return self.split(_CHILD)[1:]

    def child(self, name: str) -> "SessionId":
        return SessionId(f"{self}{_CHILD}{name}")

    @property
    def aside(self) -> "SessionId":
        """The child that answers commands while a turn is running."""
        return self.child("aside")

    def before_child(self, beginning: str) -> "SessionId":
        """The parent of the first child in it whose name begins so, or else itself."""
        return SessionId(self.partition(_CHILD + beginning)[0])

    def belongs_to(self, parent: str) -> bool:
        """It is that session, or descends from it."""
        return self == parent or self.startswith(parent + _CHILD)

    def shown_with(self, name_of: Callable[[str], str]) -> str:
        """For people to read: a private session, with a name in place of its person's key."""
        name = name_of(self.conversation.partition(":")[2])
        return _CHILD.join([f"{self.kind}:{name}", *self.child_names])

    @property
    def children_prefix(self) -> str:
        return self + _CHILD

    @property
    def threads_prefix(self) -> str:
        return self + _THREAD

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


def in_tenant(tenant: str, name: str) -> str:
    return f"{tenant}/{name}"


def tenant_of(scoped: str) -> str:
    return scoped.partition("/")[0]


def tenant_and_name(scoped: str) -> tuple[str, str]:
    """Of "<tenant>/<name>", such as a timer's id or a route. The name may have parts of its own."""
    tenant, _, name = scoped.partition("/")
    return tenant, name


def tenant_and_session(scoped: str) -> tuple[str, SessionId]:
    tenant, session = tenant_and_name(scoped)
    return tenant, SessionId(session)


def parts_of(scoped: str) -> list[str]:
    """Of an id with more parts than a tenant and a name."""
    return scoped.split("/")
