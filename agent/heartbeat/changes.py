"""What differs between two texts. `difflib` can take quadratic time, and a page is a stranger's."""

import re
from collections import Counter
from itertools import pairwise

_LONG_LINE = 300
_PIECE_END = re.compile(r"(?<=[.!?;] )|(?<=[,。])")
_BEFORE = 2
"""How many pieces before a change are shown with it, as what it is about."""


def changed_passages(text: str, other: str) -> str:
    """Those of `text` that `other` lacks, or has after something else."""
    pieces, spare = _pieces(text), Counter(pairwise(["", *_pieces(other), ""]))
    shown: set[int] = set()
    for at, pair in enumerate(pairwise(["", *pieces, ""])):
        spare[pair] -= 1
        if spare[pair] < 0:
            shown.update(range(max(at - _BEFORE, 0), min(at + 1, len(pieces))))
    return "".join(
        pieces[at] if at == 0 or at - 1 in shown else f"…\n{pieces[at]}" for at in sorted(shown)
    ).strip()


def _pieces(text: str) -> list[str]:
    """Lines, and the clauses of long ones: JSON often comes as one line."""
    lines = (f"{line}\n" for line in text.splitlines())
    return [p for line in lines for p in (_PIECE_END.split(line) if line[_LONG_LINE:] else [line])]
