"""One ranking from two whose scores cannot be compared."""

from collections.abc import Sequence

RANK_CONSTANT = 60
ROUND = 5
"""Over long lists, two middling ranks would outweigh the first place in one."""


def merge(*rankings: Sequence[int]) -> list[int]:
    """Reciprocal rank fusion, a few places at a time. Of equals, the earlier ranking's wins."""
    merged: list[int] = []
    for start in range(0, max(map(len, rankings)), ROUND):
        scores: dict[int, float] = {}
        for ranking in rankings:
            for rank, row in enumerate(ranking[start : start + ROUND], start + 1):
                scores[row] = scores.get(row, 0) + 1 / (RANK_CONSTANT + rank)
        merged += sorted(scores, key=lambda row: -scores[row])
    return list(dict.fromkeys(merged))


def by_place(rows: Sequence[int]) -> dict[int, float]:
    """Scores from 1 down. Fused ones are so alike that any other signal would overrule them."""
    return {row: (ROUND + 1) / (ROUND + place) for place, row in enumerate(rows, 1)}
