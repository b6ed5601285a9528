"""Brings the roster of tenants in step with the config."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from channels.settings import ChannelSettings
from gateway.config.memory import REDIS
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.identity import people
from gateway.core.identity.matching import (
    Listed,
    former_name,
    fresh_key,
    left_by,
    match,
    relist,
    retire,
)
from gateway.ids import reference
from gateway.store.roster import KnownTenant, Roster
from gateway.store.store import Store

UNIDENTIFIED = "?"
"""Follows the channel in the mark of a bot that is known only by its credentials."""

_REMINDED_SECONDS = 7 * 24 * 3600


def bot_mark(channel: str, settings: ChannelSettings) -> str:
    if settings.bot_id:
        return f"{channel}:{settings.bot_id}"
    return f"{channel}{UNIDENTIFIED}{reference(*settings.credentials)}"


def _marks(channel: str, settings: ChannelSettings) -> list[str]:
    own = [f"{channel}{UNIDENTIFIED}{reference(each)}" for each in settings.known_by]
    return own or [bot_mark(channel, settings)]


async def note_bot(store: Store, channel: str, settings: ChannelSettings, bot_id: str) -> None:
    """So that it is still known once its token has been replaced."""
    await Roster(store).note_bot(bot_mark(channel, settings), f"{channel}:{bot_id}")


@dataclass
class Enrolment:
    """Works on its own copy of the roster, and writes nothing."""

    roster: Roster
    written: Config
    known: list[KnownTenant]
    bot_ids: dict[str, str]
    unsure: Mapping[str, str] = field(default_factory=dict)
    """Tenants that cannot be told from a newcomer for now, and why."""
    notices: list[str] = field(default_factory=list)

    @classmethod
    async def read(cls, roster: Roster, written: Config) -> Self:
        return cls(roster, written, await roster.tenants(), await roster.bot_ids())

    def __post_init__(self) -> None:
        for record in self.known:
            record.ids = tuple(self.bot_ids.get(mark, mark) for mark in record.ids)

    def matched(self) -> dict[str, KnownTenant]:
        real = [each for each in self.known if not (_is_placeholder(each) or each.is_deleted)]
        return match(self._listed(), real, are_people=False)

    async def run(self) -> Config:
        """Return the config with keys in place of names."""
        found, is_first = self.matched(), not self.known
        unread = {
            each.name: each
            for each in left_by(found, self.known)
            if _is_placeholder(each) or await self._has_never_worked(each)
        }
        for each in self._listed():
            if each.name not in found:
                if self._is_a_leftover(each.name):
                    continue
                found[each.name] = unread.get(each.name) or await self._newcomer(each, is_first)
            relist(found[each.name], each)
            found[each.name].state = ""
        for record in left_by(found, self.known):
            retire(record, "gone")
        for record in self.known:
            _place(record, found)
        keyed = []
        for name, tenant in self.written.tenants.items():
            if name in found and name not in self.unsure:
                _note_memory(found[name], tenant)
                keyed.append(await self._with_people(tenant, found[name]))
        faults = self.written.broken | dict(self.unsure)
        return self.written.with_keys(
            keyed,
            broken={found[name].key: fault for name, fault in faults.items() if name in found},
            keys={name: record.key for name, record in found.items()},
            dormant=frozenset(each.key for each in self.known if each.state),
        )

    def _is_a_leftover(self, name: str) -> bool:
        """Whether the table is from before that tenant was deleted, as in a stale process."""
        return any(
            each.state == "deleting" or self.written.is_older_than(each.left_at)
            for each in self.known
            if each.is_deleted and each.name == name
        )

    def _listed(self) -> list[Listed]:
        """One whose table cannot be used is taken to be who it was."""
        tenants = self.written.tenants
        listed = {name: Listed(name) for name in (*tenants, *self.written.broken)}
        for name in tenants.keys() - self.unsure.keys():
            marks = (mark for bot in tenants[name].channels.items() for mark in _marks(*bot))
            listed[name] = Listed(
                name,
                tuple(self.bot_ids.get(mark, mark) for mark in marks),
                tuple(reference(token) for token, _ in tenants[name].tokens()),
            )
        return list(listed.values())

    async def _newcomer(self, listed: Listed, is_first: bool) -> KnownTenant:
        name = listed.name
        is_unknown = all(each.key != name for each in self.known)
        if is_unknown and not is_first and await self.roster.is_used(name):
            # It left before there was a roster.
            self.known.append(KnownTenant(key=name, name=name, folder=name, standing="gone"))
        for earlier in (each for each in self.known if each.folder == name == each.name):
            self.notices += [] if earlier.is_deleted else [_new_tenant(earlier)]
        key = fresh_key(listed, {each.key for each in self.known})
        self.known.append(record := KnownTenant(key=key, name=name, folder=name))
        return record

    async def _has_never_worked(self, record: KnownTenant) -> bool:
        """No platform has known its credentials, so new ones only mend a mistake."""
        marks = (*record.ids, *record.tokens)
        is_unseen = record.standing == "listed" and all(UNIDENTIFIED in mark for mark in marks)
        return is_unseen and not await self.roster.is_used(record.key)

    async def _with_people(self, tenant: Tenant, record: KnownTenant) -> Tenant:
        for name in await people.enrol(tenant, record, partial(self.roster.has_data, record.key)):
            self.notices.append(_new_person(tenant.name, name))
        return tenant.with_keys(record.key, people.naming_of(tenant, record))


def fresh_starts(known: Sequence[KnownTenant], name: str) -> Iterator[str]:
    """The last week's notices about a tenant that no move has answered. A log is easily missed."""
    since = time.time() - _REMINDED_SECONDS
    for record in (each for each in known if each.name == name and not each.is_deleted):
        if record.standing == "listed":
            displaced = (p for p in record.people or () if p.standing == "displaced")
            names = {each.name for each in displaced if each.left_at > since}
            yield from (_new_person(name, person) for person in sorted(names))
        elif record.left_at > since and record.folder != name:
            yield _new_tenant(record)


def _new_tenant(earlier: KnownTenant) -> str:
    return (
        f"{earlier.name} has none of the bots or tokens that it was known by, so it starts with "
        "nothing. If it is the same client, run "
        f"`pulsegate tenant move {former_name(earlier.key)} {earlier.name}`."
    )


def _new_person(tenant: str, name: str) -> str:
    return (
        f"{tenant}'s {name} has none of the ids or tokens that they were known by, so they start "
        "with nothing. If it is the same person, run "
        f"`pulsegate people move {name} {name} --tenant {tenant}`."
    )


def _note_memory(record: KnownTenant, tenant: Tenant) -> None:
    memory = tenant.memory
    record.memory_store = "" if memory.is_remote or memory.store == REDIS else memory.store
    record.has_remote_memory = memory.is_remote or bool(memory.vectors)


def _is_placeholder(record: KnownTenant) -> bool:
    """Its table has never been usable, so it may yet turn out to be another's new name."""
    is_bare = record.people is None and not (record.ids or record.tokens)
    return is_bare and record.standing == "listed"


def _place(record: KnownTenant, found: Mapping[str, KnownTenant]) -> None:
    """A folder has its tenant's name, until another needs that."""
    if record.standing == "listed":
        folder = record.name
    else:
        folder = former_name(record.key) if record.folder in found else record.folder
    if folder != record.folder:
        record.moving_from, record.folder = record.moving_from or record.folder, folder
