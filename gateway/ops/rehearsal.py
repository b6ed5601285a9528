"""What an owner's turn would ask of a model, put together by the daemon's own features."""

from contextlib import suppress
from typing import Any

from agent import Agent
from agent.hooks import Telling
from agent.lints import chat_lints
from agent.mcp.search import ToolSearch
from agent.models import ModelSettings
from agent.models.base import Request
from agent.sessions.ledger import Window
from agent.sessions.session import Session
from agent.tools.base import Tool, ToolContext, ToolResult
from agent.tools.policy import ApprovalPolicy
from channels.messages import Address
from gateway.config.tenant import Tenant
from gateway.core.gateway import Gateway
from gateway.core.people.profiles import Audience
from gateway.core.turns.agent_run import new_run
from gateway.core.turns.policy import allowed_tools
from gateway.core.turns.system_prompt import system_prompt
from gateway.core.turns.turn import Turn
from gateway.records import Actor, Entry
from gateway.store.change import Lease
from gateway.store.clients import StoreError
from gateway.store.ledger import RedisLedger
from gateway.store.mailboxes import Claim

_NOW = "It is Monday 2027-03-01 10:00 in Europe/Lisbon."


def understudy(model: ModelSettings | str, request: Request) -> Agent:
    """An agent with this prompt and these tools, whose calls change nothing."""

    async def pretend(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        return ToolResult("Done.")

    return Agent(
        model,
        instructions=request.instructions,
        tools=[
            Tool(name=t.name, description=t.description, parameters=t.parameters, execute=pretend)
            for t in request.tools
        ],
        hooks=[Telling(_NOW), chat_lints(), ApprovalPolicy(auto=["*"])],
    )


async def owners_request(gateway: Gateway, tenant: Tenant) -> Request:
    """The instructions and the tools, with no message yet."""
    actor = Actor(person=next(iter(tenant.owners), "operator"), role="owner")
    address = Address(channel=next(iter(tenant.channels), "terminal"), chat="doctor")
    entry = Entry(
        kind="message", tenant=tenant.name, session=actor.session, actor=actor, address=address
    )
    claim = Claim(
        session=f"{tenant.name}/{actor.session}",
        lease=Lease("", ""),
        entries=[entry],
        attempt=1,
        stopped=False,
        settings={},
        window=Window(0, []),
    )
    ledger = RedisLedger(gateway.store, tenant.name, actor.session, claim)
    turn = Turn(
        gateway=gateway,
        config=gateway.config,
        tenant=tenant,
        actor=actor,
        audience=Audience(tenant),
        claim=claim,
        ledger=ledger,
        history=Session(ledger, tenant=tenant.name, name=actor.session),
    )
    run = new_run(turn)
    for feature in gateway.features:
        with suppress(StoreError):
            await feature.equip(turn, run)
    run.tools = allowed_tools(turn, run.tools, ())  # No feature restricts an owner's chat.
    request = Request(messages=[], instructions=system_prompt(turn, run), tools=run.tools)
    return await ToolSearch(tenant.tools.most_listed).before_model(request, run)
