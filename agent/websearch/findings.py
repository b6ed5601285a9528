"""What a search found, and what can make one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from agent.messages import Usage

MOST_SOURCES = 8
_LONGEST_TITLE, _LONGEST_EXCERPT = 150, 500


@dataclass(frozen=True, slots=True)
class Source:
    url: str
    title: str = ""
    excerpt: str = ""


@dataclass(frozen=True, slots=True)
class Findings:
    sources: list[Source]
    summary: str = ""
    """What a provider's model made of them."""

    @classmethod
    def of(cls, sources: Iterable[Source], summary: str = "") -> "Findings":
        """Keeps the first few web addresses, once each."""
        kept: dict[str, Source] = {}
        for each in sources:
            if each.url.startswith(("http://", "https://")) and each.url.split() == [each.url]:
                kept.setdefault(each.url, each)
        return cls(list(kept.values())[:MOST_SOURCES], summary.strip())

    def __str__(self) -> str:
        if not self.sources:  # Words with no source may be the model's own.
            return "Nothing was found. Try fewer or other words."
        blocks = [self.summary, "Sources. Give the address of each that your answer uses:"]
        for number, each in enumerate(self.sources, 1):
            title = _one_line(each.title, _LONGEST_TITLE)
            lines = [title, each.url, _one_line(each.excerpt, _LONGEST_EXCERPT)]
            blocks.append(f"{number}. " + "\n".join(filter(None, lines)))
        return "\n\n".join(filter(None, blocks))


class Searcher(Protocol):
    @property
    def name(self) -> str: ...

    async def quote(self) -> Usage: ...

    async def search(self, query: str, *, opens_pages: bool) -> tuple[Findings, Usage]:
        """Raises `ModelError`. Without `opens_pages`, no site can be sent what the query holds."""


def _one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"
