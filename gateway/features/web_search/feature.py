"""Offers `web_search` where a search service is set, or the model's provider has its own."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from agent.models.base import ModelError
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult, tool
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.feature import Ability, Feature
from gateway.core.turns.turn import Turn
from gateway.features.outside.exposure import Exposure
from gateway.features.outside.feature import FOUND

if TYPE_CHECKING:
    from agent.websearch.findings import Searcher

LONGEST_QUERY = 400
"""Characters, which is all that Brave and Tavily take."""


class WebSearch(Feature):
    tools = ("web_search",)

    @staticmethod
    def warnings(config: Config) -> Iterable[str]:
        for name, tenant in config.tenants.items():
            if tenant.search.model and not _searching_model(config, tenant):
                yield (
                    f"tenants.{name}: web_search is off, as search.model is no model of OpenAI, "
                    "Anthropic or Gemini."
                )

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        yield Ability(name="web search", tool="web_search", setting="search")

    async def equip(self, turn: Turn, run: Run) -> None:
        has_service = turn.tenant.search.provider != "model"
        if turn.actor.role != "guest" and (
            has_service or _searching_model(turn.config, turn.tenant)
        ):
            run.tools = [*run.tools, _tool()]


async def web_search(context: ToolContext, query: str) -> ToolResult:
    """Search the web. Name your sources."""
    turn: Turn = context.run.deps
    if not 0 < len(query := query.strip()) <= LONGEST_QUERY:
        raise ToolError(f"A query has 1 to {LONGEST_QUERY} characters. Give a few key words.")
    searcher, gateway = _searcher(turn), turn.gateway
    is_exposed = await Exposure.of(context.run).is_loaded(context.run)
    try:
        estimate = await searcher.quote()
        async with gateway.models.billed(turn, searcher.name, "web search", estimate) as bill:
            findings, bill.usage = await searcher.search(query, opens_pages=not is_exposed)
    except ModelError as error:
        instead = "Fetch a page that you know, or say that you could not search."
        raise await gateway.models.tool_failure(turn, "search", error, instead) from None
    return ToolResult(str(findings), details={FOUND: [each.url for each in findings.sources]})


@cache
def _tool() -> Tool:
    return tool(web_search, side_effects=False)


def _searching_model(config: Config, tenant: Tenant) -> str:
    chat = [tenant.model, *config.models[tenant.model].fallbacks]
    return tenant.searching_model(config.models, chat)


def _searcher(turn: Turn) -> "Searcher":
    from agent.websearch.providers import ProviderSearch
    from agent.websearch.services import SearchService

    gateway, settings = turn.gateway, turn.tenant.search
    if settings.provider == "model":
        table = _searching_model(turn.config, turn.tenant)
        return gateway.models.endpoint(turn, table, ProviderSearch)
    key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    return SearchService(settings.provider, gateway.bots.http, settings.url, key, settings.price)
