"""Search services, which answer a query with a list of pages."""

import html
import re
from dataclasses import dataclass, field
from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout

from agent.messages import Usage
from agent.models.base import Failure, Json, ModelError
from agent.models.failures import retrying
from agent.websearch.findings import MOST_SOURCES, Findings, Source

TIMEOUT = ClientTimeout(total=20)

_HOSTS = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}
_USD_A_SEARCH = {"searxng": 0.0, "brave": 0.005, "tavily": 0.008}
_BRAVES_MOST_WORDS = 50
_FAULTS: dict[int, tuple[Failure, str]] = {
    401: ("auth", "Check search.api_key"),
    402: ("billing", "Add credit to the account"),
    403: ("auth", "Check search.api_key"),
    422: ("rejected", "Check search.api_key"),  # Brave's answer to a wrong one.
    429: ("rate_limit", "Raise the service's rate limit"),
    432: ("billing", "Raise the plan's limit"),
    433: ("billing", "Raise the account's spending limit"),
}


@dataclass(frozen=True, slots=True)
class SearchService:
    name: str
    """One of "searxng", "brave" and "tavily"."""
    http: ClientSession
    url: str | None = None
    key: str = field(default="", repr=False)
    price: float | None = None
    """Dollars for one search. Left out, the service's list price."""

    async def quote(self) -> Usage:
        return Usage(cost_usd=_USD_A_SEARCH[self.name] if self.price is None else self.price)

    async def search(self, query: str, *, opens_pages: bool) -> tuple[Findings, Usage]:
        ask = {"searxng": self._searxng, "brave": self._brave, "tavily": self._tavily}[self.name]
        try:
            sources = await retrying(lambda: ask(query))
            return Findings.of(sources), await self.quote()
        except (AttributeError, KeyError, TypeError, ValueError):
            detail = f"The answer is not in the form of {self.name}. Check search.url."
            raise ModelError("rejected", detail) from None

    async def _searxng(self, query: str) -> list[Source]:
        # "!!" would have it redirect to another site, with the query.
        asked = {"q": re.sub(r"(?<!\S)!!+", "", query), "format": "json"}
        answer = await self._ask("GET", "/search", params=asked)
        if not answer["results"] and (down := answer.get("unresponsive_engines")):
            engines = ", ".join(f"{name} ({why})" for name, why in down)
            raise ModelError("rejected", f"Engines of SearXNG did not answer: {engines}.")
        return [_source(each, "content") for each in answer["results"]]

    async def _brave(self, query: str) -> list[Source]:
        words = " ".join(query.split()[:_BRAVES_MOST_WORDS])
        answer = await self._ask(
            "GET",
            "/res/v1/web/search",
            params={"q": words, "count": MOST_SOURCES, "text_decorations": "false"},
            headers={"Accept": "application/json", "X-Subscription-Token": self.key},
        )
        found = (_source(each, "description") for each in answer.get("web", {}).get("results", []))
        return [Source(s.url, html.unescape(s.title), html.unescape(s.excerpt)) for s in found]

    async def _tavily(self, query: str) -> list[Source]:
        answer = await self._ask(
            "POST",
            "/search",
            json={"query": query, "max_results": MOST_SOURCES, "search_depth": "basic"},
            headers={"Authorization": f"Bearer {self.key}"},
        )
        return [_source(each, "content") for each in answer["results"]]

    async def _ask(self, method: str, path: str, **options: Any) -> Json:
        url = (self.url or _HOSTS[self.name]).rstrip("/").removesuffix(path) + path
        try:
            async with self.http.request(
                method, url, timeout=TIMEOUT, allow_redirects=False, **options
            ) as response:
                if response.status != 200:
                    raise self._refusal(response.status)
                answer: Json = await response.json(content_type=None)
                return answer
        except (ClientError, TimeoutError) as error:
            # Its text may quote the query, which is not the operator's to read.
            detail = f"{self.name} cannot be reached ({type(error).__name__}). Check search.url."
            raise ModelError("unavailable", detail) from None

    def _refusal(self, status: int) -> ModelError:
        otherwise: Failure = "unavailable" if status >= 500 else "rejected"
        failure, fix = _FAULTS.get(status, (otherwise, "Check search.url"))
        if (self.name, status) == ("searxng", 403):
            fix = "Add json to search.formats in its settings.yml"
        return ModelError(failure, f"{self.name} answered HTTP {status}. {fix}.")


def _source(result: Json, excerpt: str) -> Source:
    return Source(*(str(result.get(key) or "") for key in ("url", "title", excerpt)))
