"""What the two sides of a hand-over are sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from channels.markup import visible
from channels.messages import Button, File, Reply
from channels.notes import lines, note
from gateway.config.people import CONSOLE, OPERATOR
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.people import phrasing
from gateway.core.people.profiles import Audience
from gateway.features.handover.files import enclosed
from gateway.features.handover.history import beside
from gateway.ids import SessionId
from gateway.records import Letter, Target
from gateway.store.change import Change
from gateway.store.handovers import Handover

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_EARLIER_LINES, _EARLIER_CHARS = 20, 500


@dataclass(frozen=True, slots=True)
class Words:
    gateway: "Gateway"
    tenant: Tenant
    handover: Handover
    asker: Audience
    holder: Audience

    def call(
        self, change: Change, staff: Audience, chats: Sequence[Target], *, is_busy: bool
    ) -> None:
        """Tell one of the staff. One who is busy must not think that they can just answer."""
        names = [note("File", file.name) for file in self.handover.files]
        text = self._say(staff, chats[0], "handover_wanted", text=lines(self._so_far(), *names))
        if is_busy:
            text += f"\n{self._say(staff, chats[0], 'handover_elsewhere')}"
        take = Button(label=staff.say("handover_take"), command=f"/take {self.handover.code}")
        reply = Reply(text=text, verbatim=True, buttons=(take,))
        session = SessionId.of_person(staff.person)
        change.send(unasked(self.tenant.name, chats, reply, session, quotes=self.handover.session))

    async def recount(self, change: Change) -> None:
        """Send the holder the end of the conversation so far."""
        handover, said = self.handover, []
        transcript = await self.gateway.store.transcripts.read(self.tenant.name, handover.session)
        for line in beside(handover, transcript)[-_EARLIER_LINES:]:
            text = lines(visible(line.reply.text), *(note("File", n) for n in line.attachments))
            text = text if len(text) <= _EARLIER_CHARS else f"{text[:_EARLIER_CHARS]}…"
            said.append(" ".join(text.split()) if line.is_letter else _quoted(text))
        if said:
            self.tell_holder(change, "handover_earlier", text=lines(*said))

    async def catch_up(self, change: Change, sentence: str) -> None:
        await self._pass_to_holder(change, sentence, self._so_far(), self.handover.files)

    async def forward(self, change: Change, text: str, files: Sequence[File]) -> None:
        await self._pass_to_holder(change, "handover_heard", _quoted(text), files)

    async def answer(self, change: Change, text: str, files: Sequence[File]) -> Letter:
        extra = await enclosed(self.gateway, self.tenant.name, self.handover.to, files)
        return self.tell_asker(change, "handover_said", extra.files, text=lines(text, extra.text))

    def opening(self) -> str:
        """When the asker can expect an answer, with the zone, since theirs may be a guess."""
        opens, zone = self.handover.opens_at or 0, self.asker.zone.key
        return f"{phrasing.moment_at(opens, zone, self.asker.language)} ({zone})"

    def tell_asker(
        self, change: Change, sentence: str, files: tuple[File, ...] = (), /, **values: str
    ) -> Letter:
        """It joins their history too, so the bot knows afterwards what was said."""
        to, session = self.handover.to, self.handover.session
        text = self._say(self.asker, to, sentence, **values)
        reply = Reply(text=text, verbatim=True, files=files)
        letter = Letter(
            tenant=self.tenant.name, to=to, reply=reply, conversation=session, note_in=session
        )
        change.send(letter)
        return letter

    def tell_holder(
        self, change: Change, sentence: str, files: tuple[File, ...] = (), /, **values: str
    ) -> None:
        if (holder := self.handover.holder) and (to := self.handover.holder_chat):
            text = self._say(self.holder, to, sentence, **values)
            letter = Letter(
                tenant=self.tenant.name,
                to=to,
                reply=Reply(text=text, verbatim=True, files=files),
                conversation=holder.session,
                quotes=self.handover.session,
            )
            change.send(letter)

    async def _pass_to_holder(
        self, change: Change, sentence: str, text: str, files: Sequence[File]
    ) -> None:
        if to := self.handover.holder_chat:
            extra = await enclosed(self.gateway, self.tenant.name, to, files)
            self.tell_holder(change, sentence, extra.files, text=lines(text, extra.text))

    def _so_far(self) -> str:
        said = (each for each in self.handover.lines if each.text)
        name_of = self.tenant.name_of
        return lines(*(f"{name_of(e.by)}: {e.text}" if e.by else _quoted(e.text) for e in said))

    def _say(self, reader: Audience, to: Target, sentence: str, **values: str) -> str:
        handover, bots = self.handover, self.gateway.bots
        holder = self.tenant.name_of(handover.holder.person) if handover.holder else ""
        return reader.say(
            sentence,
            prefix=bots.capabilities(self.tenant.name, to.address.channel).command_prefix,
            code=handover.code,
            who=handover.who,
            # To a customer, "console" would not sound like a person.
            name=OPERATOR if holder == CONSOLE else holder,
            **values,
        ).strip()


def _quoted(text: str) -> str:
    """So that no line of theirs can pass for ours, or for another person's."""
    return "\n".join(f"> {line}" for line in text.splitlines())
