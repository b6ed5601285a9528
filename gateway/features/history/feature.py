"""A chat's past: who said what, what guests are shown of it, and keeping it small."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.outcome import Outcome
from agent.run import Run
from agent.sessions import Folding
from gateway.core.feature import ChatCommand, EntryHandler, Feature, Restriction, TimerHandler
from gateway.core.personal_data import Erasure
from gateway.core.turns.turn import Turn
from gateway.features.history.compaction import SUMMARY, Compaction
from gateway.features.history.guests import guests_view, note_asides, opened_if_a_guests
from gateway.features.history.speakers import Speakers, signed
from gateway.records import Entry
from gateway.store import background_jobs
from gateway.store.ledger import ARCHIVE
from gateway.store.transcripts import TRANSCRIPT

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class History(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self.speakers = Speakers(gateway)
        self.compaction = Compaction(gateway, self.speakers)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("compact", self.compaction.command, aside=True)]

    def entries(self) -> Mapping[str, EntryHandler]:
        return {SUMMARY.name: self.compaction.apply}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {
            "compact": partial(background_jobs.do, self.store, self.compaction.in_background),
            ARCHIVE: partial(background_jobs.do, self.store, self.compaction.archive),
            TRANSCRIPT: partial(background_jobs.do, self.store, self.compaction.archive_transcript),
        }

    async def compose(self, turn: Turn, entry: Entry, message: Message) -> Message:
        self.speakers.note_visit(turn)
        return opened_if_a_guests(turn, entry, signed(message, entry.actor.person))

    async def equip(self, turn: Turn, run: Run) -> None:
        await self.compaction.equip(turn, run)

    async def restrict(self, turn: Turn, run: Run) -> Restriction | None:
        view = guests_view(run.identity)
        # First, so that no hook goes by what is hidden. Last, since one may add a summary.
        return Restriction(first=[*view, Folding()], last=view)

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        if turn.entry.message:
            self.speakers.note_visit(turn)
        await self.compaction.conclude(turn, outcome)
        note_asides(turn, outcome)

    async def give_up(self, turn: Turn) -> None:
        """What the failed turn had saved is theirs all the same."""
        if turn.entry.message:
            self.speakers.note_visit(turn)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.order.what == "speaker":
            self.speakers.leave(turn.change, turn.tenant.name, erasure.order.person, turn.session)
