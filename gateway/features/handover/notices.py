"""What the two sides of a hand-over are sent."""

from collections.abc import Sequence
from dataclasses import dataclass

from channels.messages import Button, Reply
from gateway.config.people import CONSOLE, OPERATOR
from gateway.config.tenant import Tenant
from gateway.core.bots.bots import Bots
from gateway.core.delivery.letters import unasked
from gateway.core.people.profiles import Audience
from gateway.ids import SessionId
from gateway.records import Letter, Target
from gateway.store.change import Change
from gateway.store.handovers import Handover


@dataclass(frozen=True, slots=True)
class Words:
    bots: Bots
    tenant: Tenant
    handover: Handover
    asker: Audience
    holder: Audience

    def call(
        self, change: Change, owner: Audience, chats: Sequence[Target], *, is_busy: bool
    ) -> None:
        """Tell one owner. One who is busy with another must not think that they can just answer."""
        text = self._say(owner, chats[0], "handover_wanted", text=self._so_far())
        if is_busy:
            text += f"\n{self._say(owner, chats[0], 'handover_elsewhere')}"
        take = Button(label=owner.say("handover_take"), command=f"/take {self.handover.code}")
        reply = Reply(text=text, verbatim=True, buttons=(take,))
        session = SessionId.of_person(owner.person)
        change.send(unasked(self.tenant.name, chats, reply, session, quotes=self.handover.session))

    def catch_up(self, change: Change, sentence: str) -> None:
        self.tell_holder(change, sentence, text=self._so_far())

    def forward(self, change: Change, text: str) -> None:
        self.tell_holder(change, "handover_heard", text=_quoted(text))

    def tell_asker(self, change: Change, sentence: str, **values: str) -> Letter:
        """It joins their history too, so the bot knows afterwards what was said."""
        to, session = self.handover.to, self.handover.session
        reply = Reply(text=self._say(self.asker, to, sentence, **values), verbatim=True)
        letter = Letter(
            tenant=self.tenant.name, to=to, reply=reply, conversation=session, note_in=session
        )
        change.send(letter)
        return letter

    def tell_holder(self, change: Change, sentence: str, **values: str) -> None:
        if (holder := self.handover.holder) and (to := self.handover.holder_chat):
            reply = Reply(text=self._say(self.holder, to, sentence, **values), verbatim=True)
            letter = Letter(
                tenant=self.tenant.name,
                to=to,
                reply=reply,
                conversation=holder.session,
                quotes=self.handover.session,
            )
            change.send(letter)

    def _so_far(self) -> str:
        lines = self.handover.lines
        return "\n".join(f"{e.by}: {e.text}" if e.by else _quoted(e.text) for e in lines)

    def _say(self, reader: Audience, to: Target, sentence: str, **values: str) -> str:
        handover = self.handover
        holder = handover.holder.person if handover.holder else ""
        return reader.say(
            sentence,
            prefix=self.bots.capabilities(self.tenant.name, to.address.channel).command_prefix,
            code=handover.code,
            who=handover.who,
            # To a customer, "console" would not sound like a person.
            name=OPERATOR if holder == CONSOLE else holder,
            **values,
        ).strip()


def _quoted(text: str) -> str:
    """So that no line of theirs can pass for ours, or for another person's."""
    return "\n".join(f"> {line}" for line in text.splitlines())
