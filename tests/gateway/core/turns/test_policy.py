"""What guards a run holds for every feature's tools, in any order of features."""

import random

import pytest

from gateway.core.feature import Feature
from gateway.problem import OperatorError
from tests.gateway.features.tools.obedient import do, id_in, obey, offered
from tests.site import ADA, MEMBER

ORDERS = ["installed", "reversed", "shuffled", "shuffled again"]


async def start_in_order(site, model, order):
    model.answer_with(obey)
    gateway = await site.start()
    if order == "reversed":
        gateway.features.reverse()
    elif order != "installed":
        random.Random(order).shuffle(gateway.features)
    return gateway


@pytest.mark.parametrize("order", ORDERS)
async def test_tools_that_are_off_are_neither_offered_nor_run(site, model, order):
    site.tenant["tools"] = {"off": ["[!r]*", "rag_*", "read_*"]}
    await start_in_order(site, model, order)

    assert "no tool named" in await site.ask(MEMBER, do("memory_save", content="Likes tea."))
    assert offered(model.requests[0]) == {"read"}


@pytest.mark.parametrize("order", ORDERS)
async def test_every_features_tools_ask_first(site, model, order):
    site.tenant["tools"] = {"ask": ["*"]}
    gateway = await start_in_order(site, model, order)
    await site.ask(ADA, "Hello")
    tools = offered(model.requests[0])
    assert tools >= {"memory_save", "read_attachment", "schedule", "task_start", "write"}

    for tool in sorted(tools):
        request = await site.ask(ADA, do(tool))
        (waiting,) = await gateway.services.approvals.waiting("acme")
        assert (waiting.id, waiting.tool) == (id_in(request), tool)
        await site.ask(ADA, "/deny")
        await site.drain()


async def test_each_tool_that_is_offered_is_declared(site, model):
    site.tenant["handover"] = True
    gateway = await start_in_order(site, model, "installed")

    await site.ask(MEMBER, "Hello")

    assert {"ask_for_person", "write"} <= offered(model.requests[0]) <= gateway.tools.keys()


async def test_a_tool_that_is_declared_twice_is_refused(site):
    class Rival(Feature):
        tools = ("bash",)

    gateway = await site.start()

    with pytest.raises(OperatorError, match="'bash' is declared twice"):
        gateway.add(Rival(gateway))
