"""`/login`, and the upkeep of the record."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from channels.messages import Reply
from gateway.core.feature import OWNERS, ChatCommand, Feature, TimerHandler
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.staff.links import LINK_MINUTES, LoginLinks, fingerprint_of
from gateway.features.staff.record import PRUNE, StaffRecord

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Staff(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._links, self._record = LoginLinks(gateway), StaffRecord(gateway)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("login", self._send_link, OWNERS, aside=True, for_staff=True)]

    def timers(self) -> Mapping[str, TimerHandler]:
        return {PRUNE: self._record.prune}

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        if erasure.is_whole and erasure.owner:
            # Only the operator's order, which no message asked for, clears what someone did.
            as_staff = not erasure.order.request
            await self._record.unname(turn.change, turn.tenant.name, erasure.owner, as_staff)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        deeds, names = await self._record.of(subject.tenant.name), subject.names
        return {"staff_record": [each for each in deeds if each.by in names or each.about in names]}

    async def _send_link(self, turn: Turn, words: str) -> None:
        tenant, actor = turn.tenant, turn.actor
        if not (turn.entry.private and actor.id in tenant.person_by_id):
            turn.say("login_in_private")
            return
        link = self._links.make(turn.change, fingerprint_of(tenant.name, actor.person, actor.id))
        text = turn.sentence("login_link", link=link, minutes=LINK_MINUTES)
        turn.confide(Reply(text=text, verbatim=True))
