"""What the names and dates in a search of history mean for a tenant."""

from collections.abc import Collection, Mapping
from datetime import tzinfo

from agent.messages import Message
from agent.run import Run
from agent.sessions.search import SearchTerms
from gateway.config.tenant import Tenant
from gateway.core.people.names import DisplayNames
from gateway.core.turns.turn import Turn
from gateway.features.history.speakers import speaker


class TenantTerms(SearchTerms):
    def __init__(self, tenant: Tenant, names: DisplayNames) -> None:
        self._tenant, self._names = tenant, names

    def speaker(self, message: Message) -> str:
        return speaker(message)

    def zone(self, run: Run) -> tzinfo:
        turn: Turn = run.deps
        return turn.audience.zone

    async def people_called(self, name: str, run: Run) -> Collection[str]:
        tenant = self._tenant
        written = [name.lower(), *await self._names.find(tenant, name)]
        people = [tenant.person_by_id.get(each) or tenant.key_of(each) for each in written]
        turn: Turn = run.deps
        if not turn.session.in_room and name.casefold() == turn.audience.profile.name.casefold():
            people = [*people, turn.actor.person]  # The system prompt calls them that.
        return {key for person in people for key in tenant.keys_of(tenant.holder_of(person))}

    async def names_of(self, people: Collection[str]) -> Mapping[str, str]:
        labels = await self._names.of(self._tenant, people)
        return {person: label.name for person, label in labels.items()}
