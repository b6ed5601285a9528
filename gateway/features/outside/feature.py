"""Which addresses a run may fetch unasked once it has read outside content."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from agent.heartbeat.checklist import UnreadableChecklist, read_checklist
from agent.journal import results
from agent.messages import Message
from agent.run import Run
from agent.sandbox import Grant
from agent.skills import SkillError
from agent.tools.base import ToolContext
from agent.tools.web import AddressGuard
from gateway.core.feature import Feature
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.incoming import marked
from gateway.core.turns.turn import Turn
from gateway.features.approvals.hosts import allowed_hosts, set_hosts
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.heartbeats.watch import Watch
from gateway.features.outside.addresses import (
    host_of,
    is_linked,
    is_same,
    is_written,
    port_of,
    shown_addresses,
)
from gateway.features.outside.exposure import Exposure, lineage, personal_approval, unmark_files
from gateway.features.tools.toolset import skills_of
from gateway.records import Entry
from gateway.store.change import Change

LINKS_A_TURN = 5
FOUND = "found"
"""In a result's details: the addresses that a search has found."""
PAGE = "page"
"""In a result's details: it is a page, with links that nothing typed there can have made."""

_APPROVED = "hosts"
_DAY = 24 * 3600


class OutsideContent(Feature):
    async def compose(self, turn: Turn, entry: Entry, message: Message) -> Message:
        return marked(message) if entry.message and entry.message.forwarded else message

    async def equip(self, turn: Turn, run: Run) -> None:
        run.hooks = [*run.hooks, Exposure(turn), _FreeAddresses(turn)]

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.is_whole and erasure.takes_belongings:
            unmark_files(turn)
        if person := erasure.owner:
            hosts = await allowed_hosts(self.store, turn.tenant.name, person)
            left = (host for host in hosts if not erasure.takes(host))
            set_hosts(self.store, turn.change, turn.tenant.name, person, left)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        hosts = await allowed_hosts(self.store, subject.tenant.name, subject.names[0])
        return {"allowed_hosts": hosts}


class _FreeAddresses(AddressGuard):
    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    async def clear(self, route: Sequence[str], context: ToolContext) -> None:
        *earlier, host = hosts = [host_of(address) for address in route]
        # The call is the one that was shown, but where it is redirected may differ each time.
        approved = (context.call.resumed or {}).get(_APPROVED)
        if isinstance(approved, list) and host in approved:
            return
        # A redirect within a site tells it nothing new.
        if host.removeprefix("www.") in (each.removeprefix("www.") for each in earlier):
            return
        run = context.run
        if not await Exposure.of(run).is_loaded(run):
            return
        # Only a browser's page gets to read its fragment.
        address = route[-1] if context.call.name == "browser" else route[-1].partition("#")[0]
        # Some providers give each result as a redirect of their own.
        if await self._is_free(address, run) or (earlier and await _was_found(route[0], run)):
            return
        if not (await _is_a_link(address, run) and await self._count_link()):
            shown = {"url": route[0]} | ({"redirected_to": route[-1]} if earlier else {})
            raise personal_approval(
                {_APPROVED: [*hosts]}, "question_address", arguments={**shown}, host=host
            )

    async def after_model(self, message: Message, run: Run) -> Message:
        """Note whether what the turn sends is outside content itself, or may carry data off."""
        turn = self._turn
        if not (turn.entry.message and turn.session.is_chat):
            turn.ending.outside |= await Exposure.of(run).is_loaded(run)
        elif turn.capabilities.opens_links and not run.parent:
            turn.ending.outside |= await self._names_an_unfree_address(message.content, run)
        return message

    async def _names_an_unfree_address(self, text: str, run: Run) -> bool:
        addresses = await asyncio.to_thread(shown_addresses, text)
        if not (addresses and await Exposure.of(run).is_loaded(run)):
            return False
        for each in (address.partition("#")[0] for address in addresses):
            if not (
                host_of(each) and (await self._is_free(each, run) or await _is_a_link(each, run))
            ):
                return True
        return False

    async def _is_free(self, address: str, run: Run) -> bool:
        if await self._has_free_host(address) or await _was_found(address, run):
            return True
        own = await Exposure.of(run).own_words(run)
        # It was set with nothing from outside loaded, or else approved as it stands.
        if watch := await Watch.running(self._turn):
            own += [watch.job.text, watch.job.url]
        texts = chain(own, _operators_words(self._turn))
        texts_with_it = _with_its_fragment(address, texts)
        return await asyncio.to_thread(any, (is_written(address, text) for text in texts_with_it))

    async def _count_link(self) -> bool:
        """In the store, so that neither a crash nor calls made side by side can gain one."""
        store, name = self._turn.gateway.store, f"links/{self._turn.entries[0].id}"
        return await store.commit(store.flags.count(Change(), "links", name, LINKS_A_TURN, _DAY))

    async def _has_free_host(self, address: str) -> bool:
        turn, host = self._turn, host_of(address)
        tenant, person = turn.tenant, turn.actor.person
        named = tuple(each for each in tenant.tools.fetch_hosts if each.partition(":")[0] != "*")
        if Grant(hosts=named).reach(host, port_of(address)) != "nowhere":
            return True
        for each in [person] if person else tenant.owners:
            if host in await allowed_hosts(turn.gateway.store, tenant.name, each):
                return True
        return False


async def _was_found(address: str, run: Run) -> bool:
    lists = (
        (message.details or {}).get(FOUND) for message in await Exposure.of(run).since_new(run)
    )
    found = (str(each) for urls in lists if isinstance(urls, list) for each in urls)
    return any(is_same(address, each) for each in _with_its_fragment(address, found))


def _with_its_fragment(address: str, texts: Iterable[str]) -> Iterator[str]:
    _, mark, fragment = address.partition("#")
    return (text for text in texts if mark + fragment in text)


async def _is_a_link(address: str, run: Run) -> bool:
    pages = [
        result.content
        for each in lineage(run)
        for call, result in results(await each.messages())
        if (call.name == "web_fetch" and result.status == "ok") or PAGE in (result.details or {})
    ]
    giving = _with_its_fragment(address, pages)
    return await asyncio.to_thread(any, (is_linked(address, page) for page in giving))


def _operators_words(turn: Turn) -> Iterator[str]:
    """It reads from disk."""
    tenant = turn.tenant
    yield tenant.instructions
    yield from (agent.instructions for agent in tenant.agents.values())
    for beat in TenantHeartbeat.every(turn.config, tenant):
        yield beat.settings.prompt
        with suppress(UnreadableChecklist):
            yield read_checklist(beat.checklist) if beat.checklist else ""
    for skill in skills_of(turn.config, tenant).by_name.values():
        with suppress(SkillError):
            yield f"{skill.description}\n{skill.body()}"
