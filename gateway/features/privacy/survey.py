"""What an erasure will take and what it will leave, for whoever is asked to confirm it."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Self

from agent.memory import StoreError, Unsupported
from agent.sessions.erasure import standing
from agent.sessions.modes import is_request
from gateway.config.tenant import Tenant
from gateway.features.history.compaction import open_session
from gateway.features.privacy.holdings import Holdings
from gateway.features.privacy.orders import Order, chosen_lines
from gateway.features.privacy.words import files_in, having
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

MOST_NAMED = 15

_LINE_CHARS = 100


@dataclass
class Survey:
    """Threads share their room's memories and documents, so each thing is kept by its id."""

    first: Holdings
    messages: int = 0
    memories: set[str] = field(default_factory=set)
    team: dict[str, str] = field(default_factory=dict)
    team_staying: set[str] = field(default_factory=set)
    team_unknown: set[str] = field(default_factory=set)
    reminders: dict[str, str] = field(default_factory=dict)
    files: dict[object, str] = field(default_factory=dict)
    unread: dict[object, str] = field(default_factory=dict)

    @classmethod
    async def of(
        cls, gateway: "Gateway", tenant: Tenant, orders: Mapping[str, Order], asking: str = ""
    ) -> Self:
        """`asking` is the message that asks, which does not count."""
        every = [Holdings(gateway, tenant, *each) for each in orders.items()]
        survey = cls(every[0])
        for holdings in every:
            every += [Holdings(gateway, tenant, *e) for e in (await holdings.further()).items()]
            await survey._count_messages(holdings, asking)
            if holdings.are_own:
                await survey._add_files(holdings)
                survey.reminders |= {s.job.id: s.job.text for s in await holdings.schedules()}
                with suppress(Unsupported, StoreError):
                    await survey._add_memories(holdings)
        return survey

    @property
    def is_empty(self) -> bool:
        return not (self.messages or self.memories or self.team or self.reminders or self.files)

    def told(self, say: Callable[..., str], *, in_private: bool) -> str:
        """A room may have guests, so the team's memories are only counted there."""
        going = [
            *_item(say, "messages", self.messages),
            *_item(say, "memories", len(self.memories)),
            *_item(say, "team_memories", len(self.team), self.team.values() if in_private else ()),
            *_item(say, "reminders", len(self.reminders), self.reminders.values()),
            *_item(say, "files", len(self.files), self.files.values()),
        ]
        stays = {
            "told_stays": bool(self.team),
            "rest_stays": bool(self.first.order.words),
            "room_stays" if self.first.who.group else "groups_stay": True,
            "outside_stays": True,
        }
        staying = [
            *_item(
                say, "team_stays", len(self.team_staying - self.team.keys() - self.team_unknown)
            ),
            *_item(say, "team_unknown", len(self.team_unknown - self.team.keys())),
            *_item(say, "unread", len(self.unread), self.unread.values()),
            *(f"- {say(f'forget_{name}')}" for name, is_so in stays.items() if is_so),
        ]
        lines = [say("forget_going"), *going, ""] if going else []
        return "\n".join([*lines, say("forget_staying"), *staying])

    async def _count_messages(self, holdings: Holdings, asking: str) -> None:
        store, tenant, session = holdings.gateway.store, holdings.tenant.name, holdings.session
        chosen = await holdings.chosen(await standing(open_session(store, tenant, session)))
        found: Collection[object] = [
            each for each in chosen if each.role != "user" or is_request(each)
        ]
        if not found:  # Commands, and what a provider refused, are in no history.
            lines: list[TranscriptLine] = await store.transcripts.read(tenant, session)
            earlier = [line for line in lines if line.id != asking]
            found = await asyncio.to_thread(chosen_lines, earlier, holdings.order, [])
        self.messages += len(found)

    async def _add_files(self, holdings: Holdings) -> None:
        if holdings.order.words:
            search = await holdings.files_with_words()
            self.files |= {file.inode: file.name for file in search.found}
            self.unread |= {file.inode: file.name for file in search.unread}
        else:
            every = (file for file, _ in files_in(holdings.folders) if not _is_ours(file.name))
            self.files |= await asyncio.to_thread(lambda: {f.inode: f.name for f in every})

    async def _add_memories(self, holdings: Holdings) -> None:
        order, tenant = holdings.order, holdings.tenant
        self.memories |= {each.id for each in await holdings.memories()}
        self.team |= {each.id: each.content for each in await holdings.team_memories()}
        if order.team and not (order.words or holdings.who.group):
            names = having(tenant.name_of(order.person).replace("_", " "))
            team = await holdings.all_of_the_team()
            self.team_staying |= {each.id for each in team if names(each.content)}
            self.team_unknown |= (await holdings.authorship(team)).unknown


def _item(
    say: Callable[..., str], what: str, count: int, names: Iterable[str] = ()
) -> Iterator[str]:
    if count:
        yield f"- {say(f'forget_{what}', count=count)}"
    shown = [" ".join(name.split()) for name in islice(names, MOST_NAMED)]
    for name in shown:
        text = name[:_LINE_CHARS].encode(errors="replace").decode()
        yield f"    {text}{'…' * (len(name) > _LINE_CHARS)}"
    if shown and count > len(shown):
        yield f"    {say('forget_more', count=count - len(shown))}"


def _is_ours(name: str) -> bool:
    return name == "documents/.lock"
