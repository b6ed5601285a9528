"""What people call themselves. Anyone can pick any name, so it proves nothing."""

import asyncio
import unicodedata
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from agent.messages import Record
from gateway.config.tenant import Tenant
from gateway.core.people.people import Paired, People
from gateway.records import Actor
from gateway.store.change import Change
from gateway.store.store import Store

_LONGEST = 64
_ENOUGH = 1000
"""A search stops once it has found so many."""


class DisplayName(Record):
    name: str


class _SpeltName(DisplayName):
    """For a name that is not all ASCII, since Redis can take off neither case nor accents."""

    plain: str


class Label(NamedTuple):
    """How a person is shown."""

    name: str
    """Their id, if no name is known."""
    id: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.id})" if self.id else self.name


class DisplayNames:
    def __init__(self, store: Store, people: People) -> None:
        self.latest = store.table("names", DisplayName)
        """By id."""
        self._paired = people.paired

    def note(self, change: Change, tenant: str, actor: Actor) -> None:
        if actor.id and (name := " ".join(actor.name.split())[:_LONGEST]):
            noted = (
                DisplayName(name=name)
                if name.isascii()
                else _SpeltName(name=name, plain=_plain(name))
            )
            self.latest.put(change, tenant, actor.id, noted)

    async def of(self, tenant: Tenant, people: Collection[str]) -> dict[str, Label]:
        """For ids and people's keys. The config's name for someone comes before their own."""
        written = {who: tenant.name_of(who) for who in people}
        ids = {each for each in written.values() if ":" in each}
        paired = await self._paired.some(tenant.name, ids)
        latest = await self.latest.some(tenant.name, ids)
        names = {who: each.name for who, each in (paired | latest).items()}
        names |= {i: tenant.name_of(tenant.person_by_id[i]) for i in ids if tenant.has_a_name(i)}
        return {
            who: Label(names[own], own) if names.get(own) else Label(own)
            for who, own in written.items()
        }

    async def find(self, tenant: Tenant, words: str) -> set[str]:
        """The ids of those who have these words in any of their names, or as their id."""
        (ids,) = await self.find_in([tenant], words)
        return ids

    async def find_in(self, tenants: Sequence[Tenant], words: str) -> list[set[str]]:
        """What `find` gives for each."""
        scopes, wanted = [tenant.name for tenant in tenants], _plain(words)
        stored = await self._paired.all_of(scopes), await self.latest.sift(scopes, wanted, _ENOUGH)
        return await asyncio.to_thread(list, map(partial(_matching, wanted), tenants, *stored))

    async def find_among(self, tenant: Tenant, words: str, ids: Collection[str]) -> set[str]:
        """As `find`, among these and the config's people."""
        stored = await self._paired.some(tenant.name, ids), await self.latest.some(tenant.name, ids)
        return _matching(_plain(words), tenant, *stored)


def _matching(
    wanted: str, tenant: Tenant, paired: dict[str, Paired], latest: dict[str, DisplayName]
) -> set[str]:
    names = [(who, each.name) for who, each in paired.items()]
    names += [(who, each.name) for who, each in latest.items()]
    names += [(who, tenant.name_of(person)) for who, person in tenant.person_by_id.items()]
    return {who for who, name in names if wanted in _plain(name) or _is_id(wanted, who)}


def _is_id(wanted: str, who: str) -> bool:
    """With or without its channel."""
    return wanted in (own := who.casefold(), own.partition(":")[2])


def _plain(name: str) -> str:
    """Without case or accents, which whoever searches may not know how to type."""
    letters = unicodedata.normalize("NFKD", " ".join(name.split()).casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
