"""A schema's `pattern`, in the plain and anchored form that a local server's grammar needs."""

import re

ANYTHING = r"([^\n]|\n)*"
"""A dot would stop at the end of a line."""
MOST_REPEATS = 1_000
"""llama.cpp gives up the grammar of every tool for one count that nears 2,000."""

_PUNCTUATION = r"[!#-/:-@\[\]-`{-~ ]"
"""Without the quote and the backslash: a grammar sees them as JSON writes them."""
_TOKEN = re.compile(
    rf"""
    \[\^?(?:[^\\\[\]"]|\\d|\\{_PUNCTUATION})+\]
    | \\d | \\{_PUNCTUATION}
    | \((?:\?:|(?!\?))
    | (?:[*+?]|\{{\d{{1,4}}(?:,\d{{0,4}})?\}})(?![*+?{{])
    | [^\\\[\]{{}}(*+?"]
    """,
    re.X,
)


def anchored(pattern: str) -> str | None:
    """A pattern that matches the same strings, or None if it takes more than plain syntax."""
    tokens = _TOKEN.findall(pattern)
    if "".join(tokens) != pattern or not _is_sound(pattern):
        return None
    branches = []
    for branch in _alternatives(tokens):
        starts, ends = branch[:1] == ["^"], branch[-1:] == ["$"]
        inner = branch[starts : len(branch) - ends]
        if "^" in inner or "$" in inner:
            return None
        branches.append(
            ANYTHING * (not starts) + "".join(map(_plain, inner)) + ANYTHING * (not ends)
        )
    return f"^({'|'.join(branches)})$" if len(branches) > 1 else f"^{branches[0]}$"


def _is_sound(pattern: str) -> bool:
    def most(after: str) -> int:
        return max(map(int, re.findall(rf"{after}\{{(?:\d+,)?(\d+),?\}}", pattern)), default=1)

    try:
        # In a class, Python warns of doubled signs, which it may one day read otherwise.
        re.compile(re.sub(r"([-&~|])\1+", r"\1", pattern))
    except (re.error, RecursionError, OverflowError):
        return False
    return most(r"[^)]") * most(r"\)") <= MOST_REPEATS


def _alternatives(tokens: list[str]) -> list[list[str]]:
    branches: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += token.startswith("(") - (token == ")")
        if token == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(token)
    return branches


def _plain(token: str) -> str:
    """A grammar has no escape but for a character's code."""

    def in_class(escape: re.Match[str]) -> str:
        if (sign := escape[1]) == "d":
            return "0-9"
        return f"\\x{ord(sign):02X}" if sign in "^-[]" else sign

    token = f"[{token}]" if token.startswith("\\") else token.replace("(?:", "(", token[0] == "(")
    return re.sub(r"\\(.)", in_class, token)
