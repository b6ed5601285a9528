"""Who saved a team memory that does not say. Those from format 1 have only their session."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from agent.memory import Memory
from agent.messages import Message
from agent.sessions.erasure import standing, with_answers
from gateway.features.history.compaction import open_session
from gateway.features.history.speakers import Speakers, speaker
from gateway.ids import SessionId

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_SAVED = re.compile(r"Saved to team memory as (\S+)\.")


@dataclass
class Authorship:
    """Of those that were saved in rooms where one person wrote, by id."""

    theirs: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    """The room's history no longer shows who asked."""

    @classmethod
    async def of(cls, gateway: "Gateway", tenant: str, person: str, team: list[Memory]) -> Self:
        rooms = await gateway.feature(Speakers).rooms(tenant, person)
        unsigned = [m for m in team if not m.authors and SessionId(m.session).conversation in rooms]
        found = cls(unknown={each.id for each in unsigned})
        for room in {each.session for each in unsigned} & rooms.keys():
            messages = await standing(open_session(gateway.store, tenant, room))
            own = with_answers(messages, lambda each: speaker(each) == person)
            found.theirs |= found.unknown & _saved(own)
            found.unknown -= _saved(messages)
        return found


def _saved(messages: Iterable[Message]) -> set[str]:
    results = (_SAVED.fullmatch(each.content) for each in messages if each.role == "tool")
    return {result[1] for result in results if result}
