"""Gives a run the tenant's actions that are open to whoever it acts as."""

import json
import uuid
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from aiohttp import ClientSession

from agent.dispatch import parse_arguments
from agent.hooks import Hook
from agent.journal import results
from agent.messages import Message, ToolCall
from agent.proxies import proxy_for
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolResult
from agent.tools.output import cap
from channels.pool import open_pool
from gateway.config.actions import IDEMPOTENCY_KEY, SENDER, Action
from gateway.core.feature import Feature
from gateway.core.turns.incoming import marked
from gateway.core.turns.turn import Turn

if TYPE_CHECKING:
    from gateway.features.actions.request import Request


class Actions(Feature):
    _http: ClientSession | None = None

    async def equip(self, turn: Turn, run: Run) -> None:
        actions = {
            name: action
            for name, action in turn.tenant.actions.items()
            if turn.actor.role != "guest" or "guest" in action.roles
        }
        if actions:
            run.tools = [*run.tools, *(self._tool(turn, *each) for each in actions.items())]
            run.hooks = [*run.hooks, _Checks(actions)]

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def _tool(self, turn: Turn, name: str, action: Action) -> Tool:
        return Tool(
            name=name,
            description=action.description,
            parameters=action.arguments,
            execute=partial(self._call, turn, action),
            side_effects=action.method != "GET",
        )

    async def _call(
        self, turn: Turn, action: Action, arguments: dict[str, Any], context: ToolContext
    ) -> ToolResult:
        from gateway.features.actions.sending import send

        request = _request(action, arguments)
        if sender := sender_of(turn):
            request.headers[SENDER] = sender
        if action.method != "GET":
            request.headers[IDEMPOTENCY_KEY] = _idempotency_key(turn, context)
        self._http = self._http or open_pool(proxy_for)
        name = f"{turn.tenant.label}/{context.call.name}"
        text = await send(self._http, name, request, action.timeout)
        # A guest could not open the file that the rest of a long answer is kept in.
        workspace = None if turn.actor.role == "guest" else context.run.workspace
        return ToolResult(await cap(text, workspace, masker=turn.config.masker))


class _Checks(Hook):
    def __init__(self, actions: dict[str, Action]) -> None:
        self._actions = actions

    async def before_tool(self, call: ToolCall, run: Run) -> ToolCall:
        """So that nobody is asked to confirm a call that cannot be made."""
        if action := self._actions.get(call.name):
            _request(action, parse_arguments(call))
        return call

    async def after_tool(self, call: ToolCall, result: Message, run: Run) -> Message:
        """An API's words are outside content, and so are its errors."""
        is_answer = call.name in self._actions and result.status != "waiting"
        return marked(result) if is_answer else result


def _request(action: Action, arguments: dict[str, Any]) -> "Request":
    # Here, so that only a daemon with actions loads jsonschema.
    from gateway.features.actions.request import request_for

    return request_for(action, arguments)


def sender_of(turn: Turn) -> str:
    """For a header: the id that a platform vouched for, or whom a token or schedule stands for."""
    actor = turn.actor
    sender = actor.id
    if actor.person and not sender:
        name = turn.tenant.name_of(actor.person)
        sender = name if ":" in name else f"person:{name}"
    return quote(sender, safe=":+@=/")


def _idempotency_key(turn: Turn, context: ToolContext) -> str:
    """A turn that makes a call again keeps its key, unless the call is known to have worked."""
    call, exchange = context.call, context.run.exchange
    worked = [each for each, result in results(exchange) if result.status == "ok"]
    times = sum((each.name, each.arguments) == (call.name, call.arguments) for each in worked)
    # The exchange's first message tells a turn's sub-agents apart.
    facts = [turn.entries[0].id, exchange[0].id, call.name, parse_arguments(call), times]
    return str(uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(facts, sort_keys=True)))
