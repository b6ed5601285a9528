"""The MCP tools that an owner has let a person use without asking, and `/allowed`."""

from typing import TYPE_CHECKING

from agent.messages import Record
from gateway.core.feature import Service
from gateway.core.turns.turn import Turn
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class AllowedTool(Record):
    version: int = 1
    person: str
    tool: str


class AllowedTools(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._table = self.store.table("allowed-tools", AllowedTool)

    async def has(self, tenant: str, person: str, tool: str) -> bool:
        return await self._table.get(tenant, _name(person, tool)) is not None

    async def of(self, tenant: str, person: str | None = None) -> list[AllowedTool]:
        """With no person, everyone's."""
        rows = sorted((await self._table.all(tenant)).items())
        return [each for _, each in rows if person in (None, each.person)]

    def allow(self, change: Change, tenant: str, person: str, tool: str) -> None:
        self._table.put(change, tenant, _name(person, tool), AllowedTool(person=person, tool=tool))

    def take_back(self, change: Change, tenant: str, allowed: AllowedTool) -> Change:
        return self._table.delete(change, tenant, _name(allowed.person, allowed.tool))

    async def command(self, turn: Turn, words: str) -> None:
        """`/allowed [remove TOOL [PERSON]]`. An owner, in private, reaches everyone's."""
        tenant, actor = turn.tenant, turn.actor
        reaches_all = actor.role == "owner" and turn.entry.private
        known = await self.of(tenant.name, None if reaches_all else actor.person)
        match words.split():
            case ["remove", tool, *whose]:
                person = tenant.key_of(whose[0]) if whose else actor.person
                if (meant := AllowedTool(person=person, tool=tool)) in known:
                    self.take_back(turn.change, tenant.name, meant)
                    turn.say("allowed_removed", tool=tool, who=tenant.name_of(person))
                    return
                turn.say("allowed_unknown", tool=tool)
        lines = [f"{each.tool} {tenant.name_of(each.person)}" for each in known]
        turn.ending.relays = any(each.person != actor.person for each in known)
        turn.say("allowed_list" if lines else "allowed_none", tools="\n".join(lines))


def _name(person: str, tool: str) -> str:
    return f"{person} {tool}"
