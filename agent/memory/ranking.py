"""The order in which matches are recalled."""

import math
import time
from collections.abc import Iterable, Sequence

from agent.memory.records import Match, Memory, are_few
from agent.search.words import query_terms, terms

DECAY_SECONDS = 30 * 24 * 3600
FULL_LENGTH = 200
FULL_USES = 20


def rank(matches: Iterable[Match]) -> list[Match]:
    """The other signals scale relevance, so they settle close calls and lift nothing unrelated."""
    now = time.time()
    return sorted(matches, key=lambda match: match.relevance * _boost(match, now), reverse=True)


def _boost(match: Match, now: float) -> float:
    memory = match.memory
    recency = math.exp(-max(0, now - memory.changed_at) / DECAY_SECONDS)
    length = min(1, len(memory.content) / FULL_LENGTH)
    use = min(1, math.log1p(match.uses) / math.log1p(FULL_USES))
    return 1 + 0.3 * recency + 0.3 * memory.importance + 0.1 * length + 0.1 * use


def by_overlap(query: str, memories: Iterable[Memory]) -> list[Match]:
    """A search for stores that can only list."""
    wanted = set(query_terms(query))
    shared = ((memory, len(wanted.intersection(terms(memory.content)))) for memory in memories)
    return [Match(memory, count / len(wanted)) for memory, count in shared if count]


def unasked(memories: Iterable[Memory]) -> list[Match]:
    """Memories that are offered because nothing matched."""
    return [Match(memory, relevance=0.01) for memory in memories]


def recall_from(query: str, memories: Sequence[Memory]) -> list[Match]:
    """Recall for stores that can only list."""
    whole = [Match(memory, standing=True) for memory in memories] if are_few(memories) else []
    return (by_overlap(query, memories) or unasked(memories)) + whole
