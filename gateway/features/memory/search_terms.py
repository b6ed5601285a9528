"""What the names and dates in a search of history mean for a tenant."""

from collections.abc import Collection, Mapping
from datetime import tzinfo

from agent.messages import Message
from agent.run import Run
from agent.sessions.search import SearchTerms, Visible
from gateway.config.tenant import Tenant
from gateway.core.people.names import DisplayNames
from gateway.core.turns.turn import Turn
from gateway.features.history.speakers import speaker


class TenantTerms(SearchTerms):
    def __init__(self, tenant: Tenant, names: DisplayNames, visible: Visible) -> None:
        self._tenant, self._names, self._visible = tenant, names, visible

    def speaker(self, message: Message) -> str:
        return speaker(message)

    def zone(self, run: Run) -> tzinfo:
        turn: Turn = run.deps
        return turn.audience.zone

    async def people_called(self, name: str, run: Run) -> Collection[str]:
        tenant, who = self._tenant, run.identity
        if who.group or await self._visible(who):
            ids = await self._names.find(tenant, name)
        else:  # Nobody else has written in what they may search.
            ids = await self._names.find_among(tenant, name, tenant.ids_of(who.person or ""))
        written = [name.lower(), *ids]
        people = [tenant.person_by_id.get(each) or tenant.key_of(each) for each in written]
        turn: Turn = run.deps
        if not turn.session.in_room and name.casefold() == turn.audience.profile.name.casefold():
            people = [*people, turn.actor.person]  # The system prompt calls them that.
        return {key for person in people for key in tenant.keys_of(tenant.holder_of(person))}

    async def names_of(self, people: Collection[str]) -> Mapping[str, str]:
        labels = await self._names.of(self._tenant, people)
        return {person: label.name for person, label in labels.items()}
