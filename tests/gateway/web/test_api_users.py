import json

import openai
import pytest

from gateway.config.load import BadConfig, load_config
from tests.admin import TOKENS, give_tokens
from tests.gateway.features.memory.remembering import in_redis
from tests.gateway.web.test_api import Caller


@pytest.fixture
async def api(site):
    give_tokens(site)
    site.tenant["api_users"] = {"max": "guest", "ada": "member"}
    caller = Caller(site)
    yield caller
    await caller.client.close()


def shown(model):
    return json.dumps(model.requests[-1]["messages"])


@pytest.mark.parametrize("other", ["bob", "Alice", "ada", "../ålice ~" * 40])
async def test_each_user_has_a_history_of_their_own(site, api, model, other):
    await site.start()
    await api.ask("My PIN is zqx1", user="alice", key="same")

    for token, user in [
        ("max", other),
        ("ada", "alice"),
        ("max", openai.omit),
        ("ada", openai.omit),
    ]:
        assert await api.ask("Hello", TOKENS[token], user=user) == "echo: Hello"
        assert "zqx1" not in shown(model)

    await api.ask("And mine?", safety_identifier="alice")
    assert "zqx1" in shown(model)
    assert "Hello" not in shown(model)


async def test_users_have_the_role_that_the_config_gives_and_rates_of_their_own(site, api):
    site.tenant["guests"] = {"per_minute": 1}
    await site.start()

    assert "(member)" in await api.ask("/status", TOKENS["ada"], user="alice")
    assert "api:max:alice (guest)" in await api.ask("/status", user="alice")
    with pytest.raises(openai.RateLimitError):
        await api.ask("Hello", user="alice")
    assert await api.ask("Hello", user="bob") == "echo: Hello"


async def test_a_token_for_one_takes_one_user_and_refuses_a_second(site, api, model):
    await site.start()
    for _ in range(2):
        assert await api.ask("Hello", TOKENS["gus"], user="alice") == "echo: Hello"

    with pytest.raises(openai.PermissionDeniedError, match="api_users"):
        await api.ask("What did she say?", TOKENS["gus"], user="bob")

    assert len(model.requests) == 2


async def test_users_follow_a_rename_and_can_be_erased(site, api, model, redis, pulsegate):
    await site.start()
    await api.ask("I am zqx1", user="alice")
    await api.ask("I am zqx2", user="bob")
    for table in ("people", "api_tokens", "api_users"):
        site.tenant[table]["app"] = site.tenant[table].pop("max")
    await site.reload()
    await api.ask("Who am I?", user="alice")
    assert "zqx1" in shown(model)

    done = await pulsegate(
        "erase", "api:max:alice", "--tenant=acme", "--yes", "--config", site.path
    )

    assert done.exit_code == 0, done.output
    assert (in_redis(redis.client, "zqx2") != [], await api.ask("Hi", user="alice")) == (
        True,
        "echo: Hi",
    )
    assert "zqx1" not in shown(model)


@pytest.mark.parametrize(
    ("users", "fault"), [({"mx": "guest"}, "has no token"), ({"gus": "member"}, "is a guest")]
)
async def test_api_users_must_fit_a_token(site, api, users, fault):
    site.tenant["api_users"] = users
    with pytest.raises(BadConfig, match=fault):
        load_config(site.write())
