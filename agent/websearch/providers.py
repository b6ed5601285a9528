"""A provider's own search: a call of its own to a model that has that provider's search tool."""

from dataclasses import dataclass

from agent.messages import Usage
from agent.models.base import Json, ModelError
from agent.models.endpoint import MOST_SEARCHES, SEARCH_ANSWER_TOKENS, Endpoint
from agent.websearch.findings import Findings, Source

_PROMPT = "Search the web, and report briefly what you find, citing your sources. Search for: "
_PAGE_TOKENS = 20_000
"""What the pages that one call reads are taken to hold, until the provider has said."""
_USUAL_USD_A_SEARCH = 0.01


@dataclass(frozen=True, slots=True)
class _Answer:
    findings: Findings
    usage: Usage
    searches: int
    fault: str = ""


class ProviderSearch(Endpoint):
    async def quote(self) -> Usage:
        most = Usage(input_tokens=_PAGE_TOKENS, output_tokens=SEARCH_ANSWER_TOKENS, estimated=True)
        return await self._priced(most, MOST_SEARCHES)

    async def search(self, query: str, *, opens_pages: bool) -> tuple[Findings, Usage]:
        read = _READERS[self.name.partition("/")[0]]
        answer = read(await self.call(lambda sdk: sdk.search(_PROMPT + query, opens_pages)))
        usage = await self._priced(answer.usage, answer.searches)
        if not answer.findings.sources and (answer.fault or not answer.searches):
            error = ModelError("rejected", f"{self.name} made no search. {answer.fault}".strip())
            error.usage = usage
            raise error
        return answer.findings, usage

    async def _priced(self, tokens: Usage, searches: int) -> Usage:
        listing = await self.listing()
        if (usage := listing.priced(tokens)).cost_usd is None:
            return usage
        if listing.provider == "gemini" and "web_search_billing_unit" not in listing.entry:
            searches = min(searches, 1)  # Older models charge for the prompt, not for each query.
        listed = listing.entry.get("search_context_cost_per_query", {})
        fee = searches * listed.get("search_context_size_medium", _USUAL_USD_A_SEARCH)
        return usage.model_copy(update={"cost_usd": usage.cost_usd + fee})


def _openai(body: Json) -> _Answer:
    items, used = body.get("output") or [], body.get("usage") or {}
    calls = [item for item in items if item["type"] == "web_search_call"]
    actions = [call.get("action") or {} for call in calls if call.get("status") != "failed"]
    texts = [
        part
        for item in items
        if item["type"] == "message"
        for part in item["content"]
        if part["type"] == "output_text"
    ]
    cited = [note for part in texts for note in part.get("annotations") or ()]
    read = [source for action in actions for source in action.get("sources") or ()]
    usage = Usage(
        input_tokens=used.get("input_tokens", 0),
        output_tokens=used.get("output_tokens", 0),
        cached_tokens=(used.get("input_tokens_details") or {}).get("cached_tokens", 0),
    )
    return _Answer(
        Findings.of(map(_source, [*cited, *read]), "\n".join(part["text"] for part in texts)),
        usage,
        searches=sum(action.get("type", "search") == "search" for action in actions),
    )


def _anthropic(body: Json) -> _Answer:
    blocks, used = body.get("content") or [], body.get("usage") or {}
    texts = [block for block in blocks if block["type"] == "text"]
    cited = [citation for block in texts for citation in block.get("citations") or ()]
    # A search that fails has an error in place of its list, under a status of 200.
    results = [block["content"] for block in blocks if block["type"] == "web_search_tool_result"]
    read = [page for pages in results if isinstance(pages, list) for page in pages]
    cached = used.get("cache_read_input_tokens") or 0
    written = used.get("cache_creation_input_tokens") or 0
    usage = Usage(
        input_tokens=used.get("input_tokens", 0) + cached + written,
        output_tokens=used.get("output_tokens", 0),
        cached_tokens=cached,
    )
    return _Answer(
        Findings.of(map(_source, [*cited, *read]), "".join(block["text"] for block in texts)),
        usage,
        searches=(used.get("server_tool_use") or {}).get("web_search_requests", 0),
        fault=", ".join(error["error_code"] for error in results if isinstance(error, dict)),
    )


def _gemini(body: Json) -> _Answer:
    """As litellm gives it."""
    grounds, used = body.get("vertex_ai_grounding_metadata") or [], body.get("usage") or {}
    pages = [chunk.get("web", {}) for each in grounds for chunk in each.get("groundingChunks", ())]
    sources = (Source(page.get("uri", ""), page.get("title", "")) for page in pages)
    text = "".join(choice["message"]["content"] or "" for choice in body["choices"])
    usage = Usage(
        input_tokens=used.get("prompt_tokens", 0), output_tokens=used.get("completion_tokens", 0)
    )
    searches = sum(len(each.get("webSearchQueries", ())) for each in grounds)
    return _Answer(Findings.of(sources, text), usage, searches)


def _source(page: Json) -> Source:
    return Source(page.get("url") or "", page.get("title") or "", page.get("cited_text") or "")


_READERS = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}
