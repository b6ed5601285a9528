"""What one order reaches. The confirmation and the erasure both read it here, so they agree."""

import asyncio
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents.rag import own_folder
from agent.memory import Memory, Scope, own_scope
from agent.messages import Message
from agent.run import Identity
from agent.tools.versions import MOUNT
from gateway.config.tenant import Tenant
from gateway.features.files.assets import SessionAssets, session_dir
from gateway.features.handover.service import Handovers
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.heartbeats.state import HeartbeatStates
from gateway.features.history.speakers import Speakers
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.outside.hosts import allowed_hosts, set_hosts
from gateway.features.privacy.authors import Authorship
from gateway.features.privacy.orders import Order, chosen_messages
from gateway.features.privacy.words import FileSearch, attached_with, having
from gateway.features.tools.file_versions import versions_of
from gateway.ids import SessionId
from gateway.store.change import Change
from gateway.store.ledger import sessions_named
from gateway.store.schedules import Jobs, Stored

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


@dataclass(frozen=True)
class Holdings:
    gateway: "Gateway"
    tenant: Tenant
    session: str
    order: Order

    @property
    def are_own(self) -> bool:
        """Whether it reaches the memories, files and the rest of the session's person or group."""
        return SessionId(self.session).is_chat and self.order.what in ("everything", "words")

    @property
    def who(self) -> Identity:
        person, group = self.order.person, SessionId(self.session).room
        return Identity(tenant=self.tenant.name, session=self.session, person=person, group=group)

    async def further(self) -> dict[str, Order]:
        """The orders that follow from it: for its children, and for the rooms that one wrote in."""
        if not self.are_own:
            return {}
        store, tenant, order = self.gateway.store, self.tenant.name, self.order
        found = await sessions_named(store, tenant, SessionId(self.session).children_prefix)
        children: dict[str, Order] = dict.fromkeys(found, order)
        if self.who.group:
            return children
        visited = await self.gateway.feature(Speakers).rooms(tenant, order.person)
        rooms = {*visited, *await store.transcripts.rooms(tenant, order.person)}
        theirs = order.model_copy(update={"what": "own words" if order.words else "speaker"})
        return children | dict.fromkeys(rooms, theirs)

    async def chosen(self, messages: list[Message]) -> list[Message]:
        gateway, tenant, found = self.gateway, self.tenant.name, set[str]()
        if words := self.order.words:
            assets = gateway.feature(SessionAssets).assets(gateway.config, tenant)
            found = await attached_with(having(words), assets, tenant, self.session, messages)
        return await asyncio.to_thread(chosen_messages, messages, self.order, found)

    async def memories(self) -> list[Memory]:
        scope = own_scope(self.who)
        return self._with_words(await self._export(scope)) if scope else []

    async def team_memories(self) -> list[Memory]:
        """Those that this person wrote, or that were saved in this room. Words may take more."""
        memories = self._with_words(await self.all_of_the_team())
        if self.order.words and self.order.team:
            return memories
        author = None if self.who.group else self.order.person
        theirs = (await self.authorship(memories)).theirs
        return [
            each
            for each in memories
            if SessionId(each.session).belongs_to(self.session)
            or author in each.authors
            or each.id in theirs
        ]

    async def authorship(self, team: list[Memory]) -> Authorship:
        if self.who.group:
            return Authorship()
        return await Authorship.of(self.gateway, self.tenant.name, self.order.person, team)

    async def all_of_the_team(self) -> list[Memory]:
        return await self._export(Scope(self.tenant.name, "team"))

    async def schedules(self) -> list[Stored]:
        """A room's are their creators', and go only if they have the words."""
        jobs, tenant, rooms = Jobs(self.gateway.store), self.tenant, self.gateway.people.rooms
        if not self.who.group:
            found = await jobs.of_people(tenant.name, [self.order.person])
        else:
            here = [
                job.name
                for job in (await jobs.of_tenant(tenant.name) if self.order.words else ())
                if job.asked_in
                and await rooms.session(tenant, job.asked_in.address) == self.session
            ]
            found = list((await jobs.many(here)).values())
        has = having(self.order.words)
        made = (each for each in found if not each.job.declared)
        return [each for each in made if not self.order.words or has(each.job.text)]

    @property
    def folders(self) -> dict[Path, str]:
        """Each, with what the names of its files begin with."""
        config, tenant = self.gateway.config, self.tenant.name
        found = {own_folder(config.tenant_dir(tenant), self.who): "documents"}
        found[session_dir(config.tenant_dir(tenant), self.session) / "sent"] = "sent"
        for session, prefix in [(self.session, ""), *((b.session, b.name) for b in self._beats)]:
            workspace = config.workspace(tenant, session)
            found = {workspace: prefix} | found | {versions_of(workspace): MOUNT}
        return found

    async def files_with_words(self) -> FileSearch:
        search = FileSearch(self.folders)
        await search.run(having(self.order.words), self.gateway.feature(SessionAssets).processors)
        return search

    async def erase_words(self, change: Change) -> None:
        """From the files, the schedules, allowed hosts, a hand-over and a heartbeat's findings."""
        gateway, store, has = self.gateway, self.gateway.store, having(self.order.words)
        await asyncio.to_thread((await self.files_with_words()).remove, has)
        async with gateway.feature(TenantIndexes).of(self.tenant) as shelf:
            if (documents := shelf.documents.own(self.who)).folder.exists():
                await documents.sync()
        while schedules := await self.schedules():
            await store.attempt(*(each.remove(Change()) for each in schedules))
        if not self.who.group:
            hosts = await allowed_hosts(store, self.tenant.name, self.order.person)
            set_hosts(store, change, self.tenant.name, self.order.person, filterfalse(has, hosts))
        desk, books = Handovers(gateway), HeartbeatStates(store)
        for handover in await desk.open_ones([self.tenant.name]):
            if handover.session == self.session and any(has(each.text) for each in handover.lines):
                await desk.withdraw(self.tenant, handover.code)
        for beat in self._beats:
            if has((await books.logbook(beat)).model_dump_json().replace("\\n", " ")):
                await books.forget(change, beat.id)

    @property
    def _beats(self) -> list[TenantHeartbeat]:
        """The heartbeats that have this person's context."""
        beats = TenantHeartbeat.every(self.gateway.config, self.tenant)
        return [b for b in beats if b.person and SessionId.of_person(b.person) == self.session]

    async def _export(self, scope: Scope) -> list[Memory]:
        async with self.gateway.feature(TenantIndexes).of(self.tenant) as shelf:
            return await shelf.memory.export(scope)

    def _with_words(self, memories: list[Memory]) -> list[Memory]:
        if not self.order.words:
            return memories
        has = having(self.order.words)
        return [each for each in memories if any(map(has, (each.content, *each.earlier)))]
