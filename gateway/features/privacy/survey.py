"""What an erasure will take and what it will leave, for whoever is asked to confirm it."""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from posixpath import normpath
from typing import TYPE_CHECKING, Self

from agent.dispatch import parse_arguments
from agent.journal import results
from agent.messages import Message
from agent.sandbox.layout import WORKSPACE
from agent.sessions.erasure import standing
from agent.sessions.modes import is_request
from agent.sessions.rows import SUMMARY
from agent.sessions.trimming import gist
from agent.tools.base import ToolError
from gateway.core.personal_data import Erasure, Inventory
from gateway.core.turns.turn import NOTHING_TO_ADD
from gateway.features.history.compaction import open_session
from gateway.features.history.speakers import Speakers, speaker
from gateway.features.outside.exposure import own_part
from gateway.features.privacy.orders import further
from gateway.features.privacy.selection import (
    chosen_lines,
    chosen_messages,
    files_with_words,
    folders_of,
)
from gateway.features.privacy.words import files_in
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

MOST_NAMED = 15

_LINE_CHARS = 100
_MAKERS = ("write", "send_file")
_FILE_NAME = re.compile(r"[\w./-]+")


@dataclass(kw_only=True)
class Survey(Inventory):
    first: Erasure
    messages: int = 0
    written: list[str] = field(default_factory=list)
    """Those of the messages that stood in the chat, if it goes by words."""
    said: list[str] = field(default_factory=list)
    """Those of them that a person wrote to the bot, with no outside content."""
    files: dict[object, str] = field(default_factory=dict)
    unread: dict[object, str] = field(default_factory=dict)
    made: set[str] = field(default_factory=set)
    """The files that the answers which go have written or sent."""

    @classmethod
    async def of(cls, gateway: "Gateway", erasures: Iterable[Erasure], asking: str = "") -> Self:
        """`asking` is the message that asks. As a command, it does not count."""
        every, speakers = list(erasures), Speakers(gateway)
        survey = cls(first=every[0])
        for erasure in every:
            orders = await further(speakers, erasure)
            every += [Erasure(erasure.tenant, *each) for each in orders.items()]
            await survey._count_messages(gateway, erasure, asking)
            if erasure.takes_belongings:
                await survey._add_files(gateway, erasure)
                for feature in gateway.features:
                    await feature.take_stock(erasure, survey)
        return survey

    @property
    def is_empty(self) -> bool:
        belongings = self.memories, self.team, self.has_profile, self.reminders, self.files
        return not (self.messages or self.skills or any(belongings))

    @property
    def count(self) -> int:
        """Of the messages that their person saw, if any. A call or a note is none to them."""
        return len(self.written) or self.messages

    @property
    def made_and_staying(self) -> list[str]:
        return sorted(self.made - {*self.files.values()})

    def told(self, say: Callable[..., str], *, in_private: bool, briefly: bool = False) -> str:
        """A room may have guests, so the team's memories are only counted there."""
        is_quoted = in_private and self.first.order.words
        going = [
            *_item(say, "messages", self.count, self.written if is_quoted else ()),
            *_item(
                say, "memories", len(self.memories), self.memories.values() if is_quoted else ()
            ),
            *_item(say, "team_memories", len(self.team), self.team.values() if in_private else ()),
            *_item(say, "profile", self.has_profile),
            *_item(say, "skills", len(self.skills), sorted(self.skills)),
            *_item(say, "reminders", len(self.reminders), self.reminders.values()),
            *_item(say, "files", len(self.files), self.files.values()),
        ]
        stays = {
            "told_stays": bool(self.team),
            "rest_stays": bool(self.first.order.words),
            "room_stays" if self.first.who.group else "groups_stay": True,
            "outside_stays": True,
        }
        # A sent copy has no name of its own, and goes or stays with its original.
        unread = [n for n in self.unread.values() if not (n in self.made or n.startswith("sent/"))]
        if briefly:
            stays, unread = {"told_stays": bool(self.team), "others_stay": True}, []
        staying = [
            *_item(
                say, "team_stays", len(self.team_staying - self.team.keys() - self.team_unknown)
            ),
            *_item(say, "team_unknown", len(self.team_unknown - self.team.keys())),
            *_item(say, "made_stay", len(self.made_and_staying), self.made_and_staying),
            *_item(say, "unread", len(unread), unread),
            *(f"- {say(f'forget_{name}')}" for name, is_so in stays.items() if is_so),
        ]
        lines = [say("forget_going"), *going, ""] if going else []
        return "\n".join([*lines, say("forget_staying"), *staying])

    async def _count_messages(self, gateway: "Gateway", erasure: Erasure, asking: str) -> None:
        store, tenant, session = gateway.store, erasure.tenant.name, erasure.session
        every = await standing(open_session(store, tenant, session))
        # Not the work on the message that asks, in which the model has repeated the words.
        last = next((at for at, each in enumerate(every) if each.id == asking), len(every))
        messages = every[: last + 1]
        chosen = await chosen_messages(gateway, erasure, messages)
        found: Collection[object] = [
            each
            for each in chosen
            if each.role != "user" or is_request(each) or each.origin == SUMMARY
        ]
        if erasure.order.words:
            self.written += [_shown(each, erasure) for each in chosen if _was_seen(each)]
            self.said += filter(None, (own_part(each) for each in chosen if each.id != asking))
        if erasure.order.words and erasure is self.first:
            workspace = gateway.config.workspace(tenant, session)
            going = await chosen_messages(gateway, erasure, every) if every[last + 1 :] else chosen
            self.made |= await asyncio.to_thread(_files_made, going, every, workspace)
        if not found:  # Commands, and what a provider refused, are in no history.
            lines: list[TranscriptLine] = await store.transcripts.read(tenant, session)
            earlier = [line for line in lines if line.id != asking]
            found = await asyncio.to_thread(chosen_lines, earlier, erasure.order, [])
        self.messages += len(found)

    async def _add_files(self, gateway: "Gateway", erasure: Erasure) -> None:
        if erasure.order.words:
            search = await files_with_words(gateway, erasure)
            self.files |= {file.inode: file.name for file in search.found}
            self.unread |= {
                file.inode: file.name for file in search.unread if not _is_ours(file.name)
            }
        else:
            folders = folders_of(gateway, erasure)
            every = (file for file, _ in files_in(folders) if not _is_ours(file.name))
            self.files |= await asyncio.to_thread(lambda: {f.inode: f.name for f in every})


def _item(
    say: Callable[..., str], what: str, count: int, names: Iterable[str] = ()
) -> Iterator[str]:
    if count:
        yield f"- {say(f'forget_{what}', count=count)}"
    shown = [gist(name, _LINE_CHARS) for name in islice(names, MOST_NAMED)]
    yield from (f"    {name.encode(errors='replace').decode()}" for name in shown)
    if shown and count > len(shown):
        yield f"    {say('forget_more', count=count - len(shown))}"


def _was_seen(message: Message) -> bool:
    is_an_answer = message.role == "assistant" and message.content and not message.tool_calls
    return bool(speaker(message) or (is_an_answer and message.content != NOTHING_TO_ADD))


def _shown(message: Message, erasure: Erasure) -> str:
    """With its files, and from the first line that has the words, since it may be cut."""
    lines = message.content.splitlines()
    first = next((at for at, line in enumerate(lines) if erasure.takes(line)), 0)
    files = (f"[{each.name}]" for each in message.media if each.name)
    return " ".join([*files, *["…"][:first], *lines[first:]])


def _files_made(going: Iterable[Message], every: list[Message], workspace: Path) -> set[str]:
    """What a command wrote is not known, so a file counts if it was the first to name it."""
    ids, named, made = {each.id for each in going}, set[str](), set[str]()
    for call, result in results(every):
        with suppress(ToolError):
            given = parse_arguments(call)
            paths = {_relative(str(given["path"]))} if "path" in given else set()
            words = {*map(_relative, _FILE_NAME.findall(str(given.get("command", ""))))}
            if result.id in ids:
                made |= words - named
                made |= paths if call.name in _MAKERS and result.status == "ok" else set()
            named |= paths | words
    there = (file.name for file, _ in files_in({workspace: ""})) if made else ()
    # An attachment's copy goes with its message.
    return {name for name in there if name in made and not name.startswith("inbox/")}


def _relative(path: str) -> str:
    return normpath(path).removeprefix(f"{WORKSPACE}/")


def _is_ours(name: str) -> bool:
    """The workbench's programs keep their own files in their home, which is the workspace."""
    programs = (".cache/fontconfig/", ".cache/dconf/", ".config/libreoffice/")
    return name == "documents/.lock" or name.startswith(programs)
