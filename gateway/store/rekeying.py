"""Puts an exported tenant's data under another key, where its own is taken.

`tenant_data` says where a key's name has the tenant's. This adds where values do.
"""

from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic_core import from_json, to_json

from agent.memory.records import escape
from agent.sessions.rows import Resealing, owner_mark
from gateway.ids import tenant_and_name, tenant_of
from gateway.store.archive import HISTORY, Archive, session_dir
from gateway.store.change import EXPIRY
from gateway.store.keys import key
from gateway.store.snapshots import SavedKey
from gateway.store.tenant_data import Share, is_by_timer, split_at_tenant

_LISTS_OF_IDS = ("sessions", "active", "ready", "holders", "passed", "outboxes", "overheard-in")
_NOT_OURS = ("arguments", "details", "metadata")
"""Fields in which "tenant" would be a model's word, or a person's."""


class _Filed(NamedTuple):
    """How many rows of a history are in files, and how many only in Redis."""

    rows: int
    beyond: int

    @classmethod
    def of(cls, session: SavedKey) -> Self:
        position, archived = (int(session.fields.get(f, 0)) for f in ("position", "archived"))
        return cls(archived, position - archived)


class Rekeying:
    def __init__(self, old: str, new: str, folder: Path, saved: Iterable[SavedKey]) -> None:
        """The histories in `folder` are sealed anew as their keys pass. `saved` are those keys."""
        self._old, self._new, self._folder = old, new, folder
        self._filed = {
            each.name.removeprefix(key("session", "")): _Filed.of(each)
            for each in saved
            if each.name.startswith(key("session", ""))
        }

    def __call__(self, parts: Iterable[SavedKey]) -> Iterator[SavedKey]:
        for part in filterfalse(_is_of_traces, parts):
            kind, _, own = part.name.removeprefix("pg:").partition(":")
            if kind == "session" and not self._filed[own].beyond:
                self._resealed(own, [])
            if kind == "ledger":
                # Copies of filed rows are left out. The next message brings them back.
                if not (beyond := self._filed[own].beyond if own in self._filed else 0):
                    continue
                words = self._resealed(own, part.words[-beyond:])
            else:
                words = list(map(self._record, part.words))
                step = 2 if part.kind in ("hash", "zset") else 1
                words[::step] = [self._member(part, each) for each in words[::step]]
            name = part.name if isinstance(part, Share) else self._key(part.name)
            yield part.model_copy(update={"name": name, "words": words})

    def _resealed(self, own: str, rows: list[str]) -> list[str]:
        """Seal a session's files anew, and then the rows that follow them."""
        _, session = tenant_and_name(own)
        reseal = Resealing(owner_mark(self._old, session), owner_mark(self._new, session))
        files = Archive(session_dir(self._folder, session) / HISTORY)
        files.rewrite_each(self._filed[own].rows, reseal)
        return list(map(reseal, rows))

    def _member(self, part: SavedKey, member: str) -> str:
        kind = part.name.split(":")[1]
        if is_by_timer(part.name):
            timer, _, own = member.partition(" ")
            return f"{timer} {self._key(own) if timer == EXPIRY else self._id(own)}"
        if isinstance(part, Share):
            return self._id(member)
        if kind in _LISTS_OF_IDS:
            return " ".join(map(self._id, member.split(" ")))
        if kind == "memory-heads":
            return escape(self._new) + member.removeprefix(escape(self._old))
        if kind == "copies":
            return self._key(key("flag", member)).removeprefix(key("flag", ""))
        return member

    def _key(self, name: str) -> str:
        start, rest, spelt = split_at_tenant(name)
        old = spelt(self._old)
        return start + spelt(self._new) + rest.removeprefix(old) if tenant_of(rest) == old else name

    def _id(self, text: str) -> str:
        return self._new + text.removeprefix(self._old) if tenant_of(text) == self._old else text

    def _record(self, word: str) -> str:
        if not word.startswith(("{", "[")):
            return word
        try:
            before = from_json(word)
        except ValueError:
            return word
        return word if (after := self._fields(before)) == before else to_json(after).decode()

    def _fields(self, value: Any, name: str = "") -> Any:
        match name, value:
            case "tenant", str():
                return self._id(value)
            case "timer", [kind, str(own)]:
                return [kind, self._id(own)]
            case _, list():
                return [self._fields(item) for item in value]
            case _, dict() if name not in _NOT_OURS:
                return {field: self._fields(item, field) for field, item in value.items()}
        return value


def _is_of_traces(part: SavedKey) -> bool:
    """A reference is made from the old key, so it could pass for one of that key's holder."""
    is_an_expiry = part.words[0].startswith(f"{EXPIRY} {key('message', '')}")
    return part.name.startswith((key("message", ""), key("recent", ""))) or (
        isinstance(part, Share) and is_an_expiry
    )
