"""The operator's chat. Spent budgets are in tests/gateway/spend."""

import pytest

from gateway.features.heartbeats.service import wake_heartbeat
from tests.agent.mcp.test_tools import tiny
from tests.fakes.model import Failure, FakeModel
from tests.site import ADA, MEMBER
from tests.waiting import until


@pytest.fixture
def notices(slack, site):
    """Ada is an owner on Telegram, and the operator's room is another tenant's, on Slack."""
    room = slack.room(1)
    site.add_channel(slack, tenant="ops")
    site.settings["operator"] = {"tenant": "ops", "to": f"slack:{room}"}
    return lambda: slack.replies(room)


async def test_a_dead_letter_is_told_once_for_each_chat(notices, site, telegram):
    await site.start()
    telegram.fail(403)

    for count, text in enumerate("ab", 1):
        await telegram.say(telegram.user(MEMBER), text)
        await until(lambda count=count: len(site.model.requests) == count)
        await site.drain()

    (notice,) = notices()
    assert f"acme/telegram:{telegram.user(MEMBER)} could not be delivered" in notice


async def test_a_bots_refused_token_is_told_without_the_token(notices, site, telegram):
    telegram.revoked = True
    await site.start()

    (notice,) = await until(notices)

    assert "acme's telegram bot is refused" in notice
    assert telegram.token not in notice


async def test_a_failing_heartbeat_is_told_once_and_on_recovery(notices, site, telegram, model):
    site.tenant["heartbeat"] = {"every": "1h", "prompt": "Check the queue."}
    gateway = await site.start()
    model.will(Failure(400), Failure(400), "HEARTBEAT_OK")

    for _ in range(3):
        assert await wake_heartbeat(gateway, gateway.config.tenants["acme"], "default")
        await site.drain()

    failing, recovered = notices()
    assert failing.startswith('acme: Heartbeat "default" is failing')
    assert recovered == 'acme: Heartbeat "default" works again.'
    assert len(telegram.replies(telegram.user(ADA))) == 2


@pytest.mark.parametrize("fallbacks", [[], ["backup"]])
async def test_repeated_rejections_are_told_whoever_answers(notices, site, model, fallbacks):
    model.answer_with(lambda body: Failure(404, "The model `fake-model` has been retired."))
    async with FakeModel() as backup:
        site.tables["models"]["backup"] = backup.settings()
        site.tables["models"]["default"]["fallbacks"] = fallbacks
        await site.start()

        told = []
        for _ in range(7):
            assert (await site.ask(MEMBER, "Hello", fails=not fallbacks) == "echo: Hello") == bool(
                fallbacks
            )
            await site.drain()
            told.append(len(notices()))

    assert told == [0, 0, 1, 1, 1, 1, 1]
    assert '"default" keeps rejecting requests' in notices()[0]
    assert "has been retired" in notices()[0]


async def test_a_refused_tool_is_told_once_and_the_chat_goes_on(notices, site, model):
    site.tenant |= {"mcp": {"docs": tiny("good", "bad")}, "sandbox": "none"}
    refusal = Failure(400, "JSON schema conversion failed")
    model.answer_with(lambda body: refusal if "mcp_docs_bad" in str(body["tools"]) else "Fine.")
    await site.start()

    assert [await site.ask(ADA, "Hello") for _ in range(4)] == ["Fine."] * 4
    await site.drain()

    (notice,) = notices()
    assert "goes without mcp_docs_bad. The provider said" in notice
    assert "mcp_docs_good" in str(model.requests[-1]["tools"])
