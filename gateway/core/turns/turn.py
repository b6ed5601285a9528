"""One turn: whom it acts as, what it has taken, and its last write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.run import Identity, Run
from agent.sessions.session import Session
from channels.messages import Reply
from channels.protocol import Capabilities
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.people.profiles import Audience
from gateway.ids import SessionId
from gateway.records import Actor, Entry, Letter, Target
from gateway.store.change import Change, State
from gateway.store.ledger import RedisLedger
from gateway.store.mailboxes import Claim

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

NOTHING_TO_ADD = "OK"


class StopRequest:
    """Carries `/stop` to a running turn."""

    def __init__(self) -> None:
        self.made = False
        self.runs: list[Run] = []

    def make(self) -> None:
        self.made = True
        for run in self.runs:
            run.cancel()

    def cancels(self, run: Run) -> None:
        self.runs.append(run)
        if self.made:
            run.cancel()


@dataclass
class Ending:
    """What the turn leaves behind, besides its change."""

    state: State = "answered"
    detail: str = ""
    steps: list[dict[str, object]] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    """For the history."""
    replied: bool = False
    confirmed: bool = False
    """A tool has told the person what it did, so the model may have nothing to add."""
    relays: bool = False
    """Its replies tell of someone else."""
    is_passed_on: bool = False
    """Its messages were for a person, so their sender is not told what the bot cannot read."""
    outside: bool = False
    """Outside content may have chosen the words, or in a chat the addresses, of what it sends."""
    preview: str = ""
    """What the next reply replaces."""
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    """Called once the turn is stored, and not at all if this process dies first."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Turn:
    gateway: "Gateway"
    config: Config
    tenant: Tenant
    actor: Actor
    audience: Audience
    """Whom it speaks to: their profile, zone and language."""
    claim: Claim
    ledger: RedisLedger
    history: Session
    stop: StopRequest = field(default_factory=StopRequest)
    change: Change = field(default_factory=Change)
    """Committed when the turn ends, together with the mailbox and the history."""
    ending: Ending = field(default_factory=Ending)

    @property
    def entries(self) -> list[Entry]:
        return self.claim.entries

    @property
    def entry(self) -> Entry:
        """The latest. All of a turn's entries share a kind, an address and an actor."""
        return self.entries[-1]

    @property
    def session(self) -> SessionId:
        return self.entry.session

    @property
    def conversation(self) -> SessionId:
        """The session, or for a child such as a task, the one whose folder and memory it uses."""
        return self.entry.conversation

    @cached_property
    def workspace(self) -> Path:
        return self.config.workspace(self.tenant.name, self.conversation)

    @property
    def identity(self) -> Identity:
        return Identity(
            tenant=self.tenant.name,
            session=self.conversation,
            person=self.actor.person or None,
            group=self.session.room,
            team=self.actor.role != "guest",
        )

    @property
    def capabilities(self) -> Capabilities:
        address = self.entry.address
        return self.gateway.bots.capabilities(self.tenant.name, address.channel if address else "")

    @property
    def model_name(self) -> str:
        return self.tenant.model_for(self.claim.settings.get("model"))

    def set(self, setting: str, value: str | None) -> None:
        """Keep a value for the session's later turns, in `claim.settings`."""
        self.gateway.store.mailboxes.set(
            self.change, self.tenant.name, self.session, setting, value
        )

    def sentence(self, name: str, /, **values: object) -> str:
        given = {"prefix": self.capabilities.command_prefix, "reference": self.entry.id}
        return self.audience.say(name, **given | values)

    def say(self, name: str, /, **values: object) -> None:
        """Reply with one of the bot's own sentences."""
        self.reply(Reply(text=self.sentence(name, **values), verbatim=True))

    def reply(self, reply: Reply) -> None:
        """Send to where the entries came from, when the turn ends."""
        entry, ending = self.entry, self.ending
        if entry.address is None:
            return
        addressed = {
            "reply_to": entry.message.platform_id if entry.message and not entry.private else "",
            "replaces": ending.preview,
            "outside": reply.outside or ending.outside,
        }
        ending.preview, ending.replied = "", True
        self.change.send(self.letter(reply.model_copy(update=addressed)))

    def already_sent(self, words: str) -> str:
        """The result of a tool that has itself sent the person these words."""
        self.ending.confirmed = True
        return (
            "The user has been sent this. Add only what it leaves out, "
            f"or else answer just {NOTHING_TO_ADD}:\n{words}"
        )

    def confide(self, reply: Reply, targets: Sequence[Target] = ()) -> None:
        """Send a link that only its reader may use: there, or else where the entries came from."""
        letter = unasked(self.tenant.name, targets, reply) if targets else self.letter(reply)
        secret = {"relays": True, "stand_in": self.sentence("link_lost")}
        self.change.send(letter.model_copy(update=secret))
        self.ending.replied |= not targets

    def letter(self, reply: Reply) -> Letter:
        """To where the entries came from."""
        return Letter(
            tenant=self.tenant.name,
            to=self.entry.target,
            reply=reply,
            answers=tuple(each.id for each in self.entries),
            conversation=self.conversation if self.session.is_with_people else "",
            relays=self.ending.relays,
        )

    async def withhold(self) -> None:
        """Keep the words of the turn's messages out of the transcript."""
        references = {each.id for each in self.entries}
        await self.gateway.store.transcripts.withhold(
            self.tenant.name, self.conversation, references
        )

    def fail(self, detail: str, sentence: str = "failed") -> None:
        """The sender gets a plain sentence and a reference. The trace gets the detail."""
        self.mark_failed(detail)
        self.say(sentence)

    def mark_failed(self, detail: str) -> None:
        self.ending.state, self.ending.detail = "failed", self.config.masker.mask(detail)[:1000]
