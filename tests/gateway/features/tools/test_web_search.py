import pytest

from agent.models import ModelSettings
from agent.models.base import ModelError
from agent.websearch.providers import ProviderSearch
from gateway.config.errors import BadConfig
from gateway.config.load import build
from tests.fakes.hosted import KEY, SUMMARY
from tests.fakes.model import Reply, call
from tests.gateway.core.budget.spending import (
    BUDGET_SPENT,
    GUEST,
    OPERATOR,
    let_guests_in,
    name_an_operator,
    spent_on,
)
from tests.gateway.features.tools.obedient import do, heard, offered
from tests.gateway.features.tools.test_outside import ASKS, net  # noqa: F401
from tests.site import ADA

PROVIDERS = ["openai/gpt-5.4-mini", "anthropic/claude-sonnet-5-5", "gemini/gemini-flash-latest"]
SEARCH = do("web_search", query="tides !! in Lisbon")


def use_service(site, hosted, provider="searxng"):
    key = {} if provider == "searxng" else {"api_key": KEY}
    site.tenant["search"] = {"provider": provider, "url": hosted.url} | key


@pytest.mark.parametrize(("provider", "usd"), [("searxng", 0), ("brave", 0.005), ("tavily", 0.008)])
async def test_a_service_gives_sources_and_is_metered(site, hosted, provider, usd):
    use_service(site, hosted, provider)
    await site.start()

    assert f"1. Tides\n{hosted.found}\n{SUMMARY}" in await site.ask(ADA, SEARCH)
    assert (await spent_on(site, "web search")).usd == pytest.approx(usd)


@pytest.mark.parametrize("name", PROVIDERS)
async def test_a_provider_searches_and_charges_for_it_beside_the_tokens(hosted, name):
    searcher = ProviderSearch(ModelSettings(**hosted.settings(name)))

    findings, usage = await searcher.search("tides", opens_pages=True)
    hosted.searches = False
    with pytest.raises(ModelError, match="made no search") as unsearched:
        await searcher.search("tides", opens_pages=True)
    await searcher.close()

    assert findings.summary == SUMMARY
    assert [(each.url, each.title) for each in findings.sources] == [(hosted.found, "Tides")]
    assert (usage.input_tokens, usage.output_tokens) == (8000, 100)
    fee = usage.cost_usd - unsearched.value.usage.cost_usd
    assert fee == pytest.approx(0.014 if name.startswith("gemini") else 0.01)


@pytest.mark.parametrize("name", [*PROVIDERS, "groq/openai/gpt-oss-120b"])
@pytest.mark.parametrize("base", [{}, {"api_base": "http://127.0.0.1:1/v1"}])
def test_a_key_is_enough_but_never_with_an_api_base(name, base):
    config = build({"models": {"default": {"model": name} | base}, "tenants": {"acme": {}}})

    chosen = config.tenants["acme"].searching_model(config.models, ["default"])

    assert chosen == ("default" if name in PROVIDERS and not base else "")


async def test_a_fallbacks_key_searches_and_opens_no_page_after_outside_content(
    site, hosted, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{hosted.url}/v1")
    site.tables["models"]["spare"] = {"model": PROVIDERS[0], "api_key": KEY}
    site.tables["models"]["default"]["fallbacks"] = ["spare"]
    await site.start()

    assert hosted.found in await site.ask(ADA, SEARCH)
    assert hosted.found in await site.ask(ADA, SEARCH)

    assert [asked["tools"][0]["external_web_access"] for asked in hosted.asked] == [True, False]
    assert (await spent_on(site, "web search")).input_tokens == 16_000


async def test_the_model_is_told_how_to_switch_it_on_and_guests_never_get_it(site, hosted, model):
    let_guests_in(site)
    await site.start()
    await site.ask(ADA, "Hello")
    use_service(site, hosted)
    await site.reload()
    await site.ask(GUEST, "Hello")
    await site.ask(ADA, "Hello")

    assert "web search (search)" in str(model.requests[0])
    assert ["web_search" in offered(body) for body in model.requests] == [False, False, True]


async def test_results_are_outside_content_and_their_addresses_are_free(site, hosted, net):  # noqa: F811
    use_service(site, hosted)
    hosted.found = net(f"relay/?to={net('tides/today')}")
    await site.start()
    visits = [call("web_fetch", url=hosted.found)] * 7

    assert await net.turn(call("web_search", query="tides")) == "Done."
    assert ASKS in await net.turn(call("web_fetch", url=f"{hosted.found}&d=secret"))
    assert await net.turn(*visits) == "Done."
    assert net.hits.count("tides/today") == 7


async def test_searches_use_up_a_budget(site, telegram, hosted):
    use_service(site, hosted)
    site.tenant["search"]["price"] = 10
    site.tenant["budget"] = {"daily_usd": 10}
    site.tables["models"]["default"]["prices"] = {"input": 0, "output": 0}
    await site.start()

    site.model.will(Reply(calls=[("web_search", {"query": words}) for words in ("ebb", "flood")]))
    await site.ask(ADA, "Look both up.")
    await heard(telegram, telegram.user(ADA), BUDGET_SPENT)
    assert len(hosted.asked) == 1


@pytest.mark.parametrize(
    ("provider", "status", "fix"),
    [("searxng", 403, "search.formats"), ("tavily", 401, "search.api_key")],
)
async def test_a_failure_guides_the_model_and_the_operator(
    site, telegram, hosted, provider, status, fix
):
    use_service(site, hosted, provider)
    name_an_operator(site)
    hosted.status = status
    await site.start()

    assert "say that you could not search" in await site.ask(ADA, SEARCH)
    assert "Lisbon" not in await heard(telegram, telegram.user(OPERATOR), fix)


@pytest.mark.parametrize(
    ("search", "fault"),
    [
        ({"provider": "searxng"}, "needs its address"),
        ({"provider": "searxng", "url": "localhost:8888"}, "must be a URL"),
        ({"provider": "brave"}, "needs an api_key"),
        ({"api_key": KEY}, "say whose it is"),
        ({"model": "absent"}, "no .models.absent. table"),
    ],
)
def test_a_wrong_setting_is_named(search, fault):
    with pytest.raises(BadConfig, match=fault):
        build({"models": {"default": {"model": "demo"}}, "tenants": {"acme": {"search": search}}})
