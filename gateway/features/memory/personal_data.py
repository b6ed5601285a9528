"""The memories and documents of a person or group, to list, erase or export."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from agent.memory import Memory, Scope, Unsupported, own_scope
from agent.messages import Message
from agent.sessions.erasure import standing, with_answers
from gateway.core.personal_data import Erasure, Inventory, Subject, having
from gateway.features.history.compaction import open_session
from gateway.features.history.speakers import Speakers, speaker
from gateway.features.memory.indexes import TenantIndexes
from gateway.ids import SessionId

_SAVED = re.compile(r"Saved to team memory as (\S+)\.")


@dataclass(frozen=True)
class Belongings:
    indexes: TenantIndexes
    erasure: Erasure

    async def take_stock(self, inventory: Inventory) -> None:
        order, tenant = self.erasure.order, self.erasure.tenant
        inventory.memories |= {each.id: each.content for each in await self.own_memories()}
        inventory.team |= {each.id: each.content for each in await self.team_memories()}
        if order.team and not (order.words or self.erasure.who.group):
            names = having(tenant.name_of(order.person).replace("_", " "))
            team = await self._export(Scope(tenant.name, "team"))
            inventory.team_staying |= {each.id for each in team if names(each.content)}
            inventory.team_unknown |= (await self._authorship(team)).unknown

    async def erase(self) -> None:
        words, who = self.erasure.order.words, self.erasure.who
        own = await self.own_memories() if words else []
        team = await self.team_memories()
        async with self.indexes.of(self.erasure.tenant) as shelf:
            for chosen in filter(None, (own, team)):
                await shelf.memory.discard(chosen[0].scope, chosen)
            if not words and (scope := own_scope(who)):
                await shelf.documents.forget(who)
                await shelf.memory.erase(scope)

    async def own_memories(self) -> list[Memory]:
        scope = own_scope(self.erasure.who)
        return self._taken(await self._export(scope)) if scope else []

    async def team_memories(self) -> list[Memory]:
        """Those that this person wrote, or that were saved in this room. Words may take more."""
        erasure, order = self.erasure, self.erasure.order
        memories = self._taken(await self._export(Scope(erasure.tenant.name, "team")))
        if order.words and order.team:
            return memories
        author = None if erasure.who.group else order.person
        theirs = (await self._authorship(memories)).theirs
        return [
            each
            for each in memories
            if SessionId(each.session).belongs_to(erasure.session)
            or author in each.authors
            or each.id in theirs
        ]

    async def _authorship(self, team: list[Memory]) -> "Authorship":
        who, person = self.erasure.who, self.erasure.order.person
        if who.group:
            return Authorship()
        return await Authorship.of(self.indexes.speakers, who.tenant, person, team)

    async def _export(self, scope: Scope) -> list[Memory]:
        async with self.indexes.of(self.erasure.tenant) as shelf:
            return await shelf.memory.export(scope)

    def _taken(self, memories: list[Memory]) -> list[Memory]:
        return [m for m in memories if any(map(self.erasure.takes, (m.content, *m.earlier)))]


async def memories_of(indexes: TenantIndexes, subject: Subject) -> list[Memory] | str:
    """Or else why their store cannot list them."""
    scopes = [Scope(subject.tenant.name, "person", name) for name in subject.names]
    try:
        async with indexes.of(subject.tenant) as shelf:
            found = [memory for scope in scopes for memory in await shelf.memory.export(scope)]
        for erasure in subject.erasures():
            found += await Belongings(indexes, erasure).team_memories()
        return found
    except Unsupported as error:
        return str(error)


@dataclass
class Authorship:
    """Who saved the team memories that do not say, since format 1 kept only their session.

    Of those that were saved in rooms where one person wrote, by id.
    """

    theirs: set[str] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    """The room's history no longer shows who asked."""

    @classmethod
    async def of(cls, speakers: Speakers, tenant: str, person: str, team: list[Memory]) -> Self:
        rooms = await speakers.rooms(tenant, person)
        unsigned = [m for m in team if not m.authors and SessionId(m.session).conversation in rooms]
        found = cls(unknown={each.id for each in unsigned})
        for room in {each.session for each in unsigned} & rooms.keys():
            messages = await standing(open_session(speakers.store, tenant, room))
            own = with_answers(messages, lambda each: speaker(each) == person)
            found.theirs |= found.unknown & _saved(own)
            found.unknown -= _saved(messages)
        return found


def _saved(messages: Iterable[Message]) -> set[str]:
    results = (_SAVED.fullmatch(each.content) for each in messages if each.role == "tool")
    return {result[1] for result in results if result}
