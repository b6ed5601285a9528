"""The order of an answer's reasoning, texts and calls, for the wires that want it back as it was.

A text is stored as a span of the message's content, and a call by its place alone. So there is no
second copy for masking or erasure to miss.
"""

from collections.abc import Container, Iterator

from agent.models.base import Json
from agent.models.prompt import SentCall, Utterance

Placed = tuple[Json, str | SentCall | None]
"""A part with its text or call. Reasoning has neither."""

_SAID = ("text", "call")


class Layout:
    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._length = 0

    def add(self, part: Json) -> None:
        """Takes a "text", a "call" or a block of reasoning, which its reader may yet fill in."""
        self._parts.append(part)

    def place(self, text: str) -> str:
        """Note a piece of text. It comes back after a blank line, if it starts a new passage."""
        gap = ""
        if self._parts and (part := self._parts[-1])["type"] == "text":
            if "span" not in part:
                runs_on = "id" not in part and len(self._parts) > 1 and "span" in self._parts[-2]
                gap = "\n\n" if self._length and not runs_on else ""
                part["span"] = [self._length + len(gap), 0]
            part["span"][1] = self._length + len(gap) + len(text)
        self._length += len(gap) + len(text)
        return gap + text

    def stored(self) -> list[Json]:
        """Empty if the message itself says it all."""
        parts = [part for part in self._parts if part["type"] != "text" or "span" in part]
        return parts if any(p["type"] not in _SAID or "phase" in p for p in parts) else []


def replay(answer: Utterance, kinds: Container[str]) -> list[Placed]:
    """The answer's parts in order. Its reasoning is left out unless it is of these `kinds`."""
    parts = answer.reasoning.get("layout", [])
    if not all(part["type"] in _SAID or part["type"] in kinds for part in parts):
        parts = []
    placed = list(_filled(parts, answer))
    # Providers refuse reasoning that led to nothing.
    while placed and placed[-1][1] is None:
        placed.pop()
    return placed


def _filled(parts: list[Json], answer: Utterance) -> Iterator[Placed]:
    spans = [part["span"] for part in parts if "span" in part]
    is_intact = bool(spans) and spans[-1][1] == len(answer.text)
    # A text that was edited since has lost its spans, and goes whole in the first place for one.
    unplaced, calls = "" if is_intact else answer.text, iter(answer.calls)
    for part in parts:
        if part["type"] == "text":
            text, unplaced = answer.text[slice(*part["span"])] if is_intact else unplaced, ""
            if text.strip():
                yield part, text
        elif part["type"] != "call":
            yield part, None
        elif call := next(calls, None):
            yield part, call
    if unplaced:
        yield {}, unplaced
    yield from (({}, call) for call in calls)
