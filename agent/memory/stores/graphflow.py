"""`cortex`, following the names in a hit to the memories that share them."""

import re
from collections.abc import Collection
from dataclasses import replace

from agent.memory.records import Match, Scope
from agent.memory.stores.cortex import CortexStore
from agent.search.words import FILLER, words

HOPS = 2
FADE = 0.8
WIDTH = 3
"""How many memories each hop starts from, and how many it adds."""


class GraphFlowStore(CortexStore):
    """The index already maps a name to its memories, so there is no second graph to erase."""

    async def _search(self, query: str, scopes: Collection[Scope], limit: int) -> list[Match]:
        hits = await super()._search(query, scopes, limit)
        found = {(match.memory.scope, match.memory.id): match for match in hits}
        frontier, followed = hits[:WIDTH], set(words(query))
        for _ in range(HOPS):
            # In reverse, so that a name keeps the relevance of the best memory that has it.
            leads = {
                name: match.relevance * FADE
                for match in reversed(frontier)
                for name in _names(match.memory.content) - followed
            }
            followed |= leads.keys()
            frontier = []
            for match in await self._matches(" ".join(leads), scopes, limit, by_meaning=False):
                key = (match.memory.scope, match.memory.id)
                relevance = max((leads.get(n, 0) for n in _names(match.memory.content)), default=0)
                if len(frontier) < WIDTH and relevance > (
                    found[key].relevance if key in found else 0
                ):
                    found[key] = replace(match, relevance=relevance)
                    frontier.append(found[key])
            frontier.sort(key=lambda match: -match.relevance)
        return sorted(found.values(), key=lambda match: -match.relevance)[:limit]


def _names(text: str) -> set[str]:
    """Capitalised words stand in for people, places and things."""
    capitalised = " ".join(word for word in re.findall(r"\w{2,}", text) if word[0].isupper())
    return set(words(capitalised)) - FILLER
