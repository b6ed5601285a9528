"""Translates what `agent` and `channels` word themselves, which is always English.

They know no languages, so their phrases are found by their text, as gettext finds a message.
"""

import re
import tomllib
from functools import cache
from pathlib import Path

from gateway.config.sentences import ENGLISH

SLOT = "$1"
"""In a phrase: a number or a name, which stays as it is."""

_WORD = r"[\w,.-]*\w"


@cache
def phrases() -> dict[str, dict[str, str]]:
    """For each English phrase, its text in each other language."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def translated(text: str, language: str) -> str:
    """For words that are all a library's, such as why a file cannot be read."""
    if language == ENGLISH:
        return text
    known, pattern = _finder()

    def in_language(found: re.Match[str]) -> str:
        phrase, *slot = (name for name, part in found.groupdict().items() if part is not None)
        return known[phrase][language].replace(SLOT, found[slot[0]] if slot else "")

    return pattern.sub(in_language, text)


def with_notice_translated(answer: str, language: str) -> str:
    """For an answer, to which the loop may have added a last paragraph of its own."""
    words, gap, last = answer.rpartition("\n\n")
    if language == ENGLISH or last not in phrases():
        return answer
    return words + gap + phrases()[last][language]


@cache
def _finder() -> tuple[dict[str, dict[str, str]], re.Pattern[str]]:
    """The translations by the name of each phrase's group. The longest phrase is tried first."""
    named = {f"p{n}": each for n, each in enumerate(sorted(phrases(), key=len, reverse=True))}
    groups = (
        f"(?P<{name}>{re.escape(phrase).replace(re.escape(SLOT), f'(?P<{name}_slot>{_WORD})')})"
        for name, phrase in named.items()
    )
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(groups)})(?!\w)")
    return {name: phrases()[phrase] for name, phrase in named.items()}, pattern
