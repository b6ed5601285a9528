"""Writes that happen together or not at all."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

from channels.local import CONNECTED
from gateway.ids import in_tenant
from gateway.records import Entry, Letter
from gateway.store.keys import DUE, WAITS, key, milliseconds
from gateway.transcript import LetterState, TranscriptLine

State = Literal[
    "accepted", "refused", "answered", "cancelled", "failed", "delivered", "held", "dead"
]
Word = str | int | float

RECENT_MESSAGES = 1000
EXPIRY = "expiry"
"""The kind of timer that deletes the key which is its id."""
_UNCOLLECTED_SECONDS = 24 * 3600
_BRIEF_SECONDS = 15 * 60
"""What lives no longer would not have outlived a short outage either."""


@dataclass(frozen=True, slots=True)
class Lease:
    name: str
    token: str


@dataclass(frozen=True, slots=True)
class Timer:
    """A due time that this process has taken. It fires again unless set anew or cleared."""

    kind: str
    id: str
    taken_until: str


class Change:
    """Collects guards and steps for `Store.commit`. See lua/commit.lua."""

    def __init__(self) -> None:
        self.guards: list[dict[str, Any]] = []
        self.steps: list[tuple[Any, ...]] = []

    def include(self, other: "Change") -> None:
        self.guards += other.guards
        self.steps += other.steps

    def refuse(self, reason: str) -> Self:
        """Have it refused, unless an earlier guard refuses it first."""
        return self.require(reason, ("ECHO", "refused"), equals="")

    def holding(self, lease: Lease) -> Self:
        return self.require("lease", ("GET", key("lease", lease.name)), equals=lease.token)

    def firing(self, timer: Timer) -> Self:
        """Clear the timer. Of all the processes that took it, only the latest can commit."""
        due = ("ZSCORE", DUE, f"{timer.kind} {timer.id}")
        self.require("timer", due, equals=timer.taken_until)
        return self.clear_timer(timer.kind, timer.id)

    def set_timer(self, kind: str, name: str, at: float, *, keep_existing: bool = False) -> Self:
        option = "NX" if keep_existing else "CH"
        return self.step("timer", f"{kind} {name}", milliseconds(at), option)

    def clear_timer(self, kind: str, name: str) -> Self:
        return self.command("ZREM", DUE, f"{kind} {name}").command("ZREM", WAITS, f"{kind} {name}")

    def unless_repeated(self, reference: str) -> Self:
        return self.require("duplicate", ("EXISTS", key("message", reference)), equals="0")

    def turn_away(self, tenant: str, reference: str) -> Self:
        """Of a stranger's message, keep only that it came."""
        self._trace(tenant, reference)
        return self.mark(tenant, [reference], "refused", detail="the sender was not let in")

    def first_arrival(self, entry: Entry, state: State = "accepted", detail: str = "") -> Self:
        """Start the entry's trace. The change is refused as "duplicate" if there is one already."""
        self._trace(entry.tenant, entry.id)
        self.mark(
            entry.tenant,
            [entry.id],
            state,
            kind=entry.kind,
            session=entry.session,
            sender=entry.actor.id or entry.actor.person,
            address=entry.address.key if entry.address else "",
            detail=detail,
        )
        if entry.message and entry.kind in ("message", "command"):
            self._transcribe_message(entry, is_refused=state == "refused")
        self.command("LPUSH", key("recent", entry.tenant), entry.id)
        return self.command("LTRIM", key("recent", entry.tenant), 0, RECENT_MESSAGES - 1)

    def mark(self, tenant: str, references: Iterable[str], state: State, /, **facts: Word) -> Self:
        flat = [word for fact in facts.items() for word in fact]
        for reference in references:
            self.step("mark", tenant, reference, state, flat)
        return self

    def follow(self, letter: Letter, state: LetterState, detail: str = "") -> Self:
        """Note what has become of a letter, in its transcript and on the traces that it answers."""
        self.amend_line(letter, state=state, detail=detail, is_in_part=letter.is_rest)
        traced = "answered" if state == "sending" else state
        facts = ["detail", detail] if state in ("sending", "dead") else []
        for reference in letter.answers:
            self.step("mark_answered", letter.tenant, reference, traced, facts)
        return self

    def amend_line(self, letter: Letter, **fields: Word) -> Self:
        """Change fields of the letter's `TranscriptLine`. They must hold none of its words."""
        if letter.conversation:
            session = in_tenant(letter.tenant, letter.conversation)
            news = json.dumps({"id": letter.id} | fields)
            self.step("add_to_transcript", session, news, milliseconds(time.time()))
        return self

    def post(self, entry: Entry, settle: float = 0, *, is_upkeep: bool = False) -> Self:
        """Put the entry in its mailbox and wake the session, `settle` seconds later if idle.

        Upkeep does not count as the session's last activity.
        """
        stored = entry.model_dump_json(exclude_defaults=True)
        session = in_tenant(entry.tenant, entry.session)
        return self.step("post", session, stored, milliseconds(settle), "NX" if is_upkeep else "CH")

    def send(self, letter: Letter) -> Self:
        stored = letter.model_dump_json(exclude_defaults=True)
        if letter.conversation:
            line = TranscriptLine.of_letter(letter)
            line = line.withheld() if letter.relays else line
            self._transcribe(letter.tenant, letter.conversation, line)
        if letter.author:
            self.note_writer(letter.tenant, letter.author, letter.conversation)
        if letter.to.address.channel not in CONNECTED:
            return self.step("send", letter.route, stored)
        self.command("RPUSH", key("outbox", letter.route), stored)
        self.expire(key("outbox", letter.route), _UNCOLLECTED_SECONDS)
        return self.signal("mail", to=letter.route)

    def note_writer(self, tenant: str, person: str, conversation: str) -> Self:
        """A conversation besides their own has words of theirs, so their erasure must visit it."""
        return self.command("SADD", key("wrote-in", in_tenant(tenant, person)), conversation)

    def signal(self, topic: str, text: str = "", to: str = "all") -> Self:
        return self.command("PUBLISH", key("signal", to), f"{topic} {text}")

    def _trace(self, tenant: str, reference: str) -> None:
        self.unless_repeated(reference).command("HSET", key("message", reference), "tenant", tenant)

    def _transcribe_message(self, entry: Entry, *, is_refused: bool) -> None:
        conversation = entry.conversation
        line = TranscriptLine.of_message(entry, is_refused=is_refused)
        self._transcribe(entry.tenant, conversation, line)
        if not entry.private:
            self.note_writer(entry.tenant, line.person, conversation)

    def _transcribe(self, tenant: str, session: str, line: TranscriptLine) -> None:
        self.step("transcribe", tenant, session, line.row, milliseconds(time.time()))
        if line.quotes:
            self.command("SADD", key("quoted-in", in_tenant(tenant, line.quotes)), session)

    # The rest speaks Redis, so it is for this package only.

    def require(self, reason: str, command: tuple[Word, ...], **test: str | int) -> Self:
        """Refuse the change unless the answer `equals` (`or_equals`) a text or is `below` a cap."""
        self.guards.append({"reason": reason, "command": command} | test)
        return self

    def include_unless(self, other: "Change", command: tuple[Word, ...], **test: str | int) -> Self:
        """Leave out the other's guards and steps if the answer passes the test, as in `require`."""
        waiver = {"command": command} | test
        self.guards += [guard | {"unless": waiver} for guard in other.guards]
        return self.step("unless", waiver, other.steps)

    def expire(self, name: str, seconds: float) -> Self:
        """A long life ends by a timer: Redis would end it on the word of one leap of its clock."""
        if seconds > _BRIEF_SECONDS:
            return self.command("PERSIST", name).set_timer(EXPIRY, name, time.time() + seconds)
        self.command("ZREM", DUE, f"{EXPIRY} {name}")
        return self.command("PEXPIRE", name, max(milliseconds(seconds), 1))

    def create(self, name: str, value: Word, seconds: float) -> Self:
        """Set a value that expires, unless there is one."""
        if seconds <= _BRIEF_SECONDS:
            return self.command("SET", name, value, "NX", "PX", milliseconds(seconds))
        self.set_timer(EXPIRY, name, time.time() + seconds, keep_existing=True)
        return self.command("SET", name, value, "NX")

    def command(self, *words: Word) -> Self:
        return self.step("command", *words)

    def step(self, name: str, *arguments: Any) -> Self:
        self.steps.append((name, *arguments))
        return self
