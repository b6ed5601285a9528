"""`/connect` and `/disconnect`."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from aiohttp import web

from agent.mcp import McpError
from channels.messages import Reply
from gateway.core.feature import ChatCommand, Feature
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.turn import Turn
from gateway.features.connections.pages import Pages
from gateway.features.connections.service import Connections
from gateway.features.connections.sign_ins import SignIns, code_in
from gateway.records import Role
from gateway.store.change import Change

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_ROLES: tuple[Role, ...] = ("owner", "member")


class ConnectionsFeature(Feature):
    def __init__(self, gateway: "Gateway", connections: Connections) -> None:
        super().__init__(gateway)
        self._connections, self._sign_ins = connections, SignIns(connections)

    def commands(self) -> Iterable[ChatCommand]:
        return [
            ChatCommand("connect", self._connect, _ROLES),
            ChatCommand("disconnect", self._disconnect, _ROLES),
        ]

    def public_routes(self) -> Iterable[web.RouteDef]:
        return Pages(self.gateway, self._sign_ins).routes()

    async def intercept(self, turn: Turn) -> bool:
        """A code may come by itself. Whatever came with it, or only looks like one, is answered."""
        if not turn.tenant.mcp:
            return False
        codes = [code_in(entry.message.text) if entry.message else "" for entry in turn.entries]
        return all([bool(code) and await self._confirm(turn, code) for code in codes])

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        if person := erasure.owner:
            await self._end(turn, person, erasure.takes)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        held = [await self._connections.of(subject.tenant.name, name) for name in subject.names]
        listed = [{"server": name, "at": each.at} for own in held for name, each in own.items()]
        return {"connections": listed}

    async def _connect(self, turn: Turn, words: str) -> None:
        if name := _server_named(turn, words):
            await self._send_link(turn, name)
        elif code := code_in(words.rpartition(" ")[2]):
            if not await self._confirm(turn, code):
                turn.say("connect_wrong_code")
        else:
            await self._list(turn)

    async def _disconnect(self, turn: Turn, words: str) -> None:
        named = words.strip().casefold()
        if ended := await self._end(turn, turn.actor.person, lambda name: name.casefold() == named):
            turn.say("disconnected", server=ended[0])
        else:
            await self._list(turn)

    async def _end(self, turn: Turn, person: str, chosen: Callable[[str], bool]) -> list[str]:
        change = Change()
        for name in filter(chosen, _connectable(turn)):
            self._sign_ins.withdraw(change, turn.tenant.name, person, name)
        if change.steps:
            await self.store.commit(change)
        return await self._connections.end(turn.tenant, person, chosen)

    async def _send_link(self, turn: Turn, name: str) -> None:
        tenant, person = turn.tenant, turn.actor.person
        try:
            link = await self._sign_ins.begin(tenant, person, name)
        except McpError as error:
            await self._sign_ins.complain(tenant, name, error)
            turn.mark_failed(str(error))
            turn.say("connect_failed", server=name)
            return
        reply = Reply(text=turn.sentence("connect_link", server=name, link=link), verbatim=True)
        if turn.entry.private:
            turn.confide(reply)
            return
        if targets := await self.gateway.people.targets(tenant, person):
            turn.confide(reply, targets)
        turn.say("connect_in_private", server=name)

    async def _confirm(self, turn: Turn, code: str) -> bool:
        # At once, so that a request which came with the code has the account.
        change = Change().holding(turn.claim.lease)
        name = await self._sign_ins.confirm(change, turn.tenant.name, turn.actor.person, code)
        if name:
            await self.store.commit_held(change)
            turn.say("connected", server=name)
        return bool(name)

    async def _list(self, turn: Turn) -> None:
        """A room is not told what anyone has connected."""
        accounts, lines = await self._connections.accounts_in(turn), []
        for name in _connectable(turn):
            whose = "none" if name not in accounts else "own" if accounts[name].folder else "team"
            lines.append(turn.sentence(f"connect_account_{whose}", server=name))
        turn.say("connect_list" if lines else "connect_nothing", servers="\n".join(lines))


def _connectable(turn: Turn) -> list[str]:
    return [name for name, server in turn.tenant.mcp.items() if server.takes_accounts]


def _server_named(turn: Turn, words: str) -> str:
    return next((n for n in _connectable(turn) if n.casefold() == words.strip().casefold()), "")
