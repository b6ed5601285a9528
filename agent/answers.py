"""What the person gets: the last message, and whatever the model meant for them on the way."""

import re
from dataclasses import dataclass

from agent.models.tokens import size_of
from agent.phrases import substance
from agent.replies import without_reasoning
from agent.run import Run

GO_ON = (
    "Your answer was cut off at the limit on length. Go on from where it stopped, beginning with "
    "its last few words. Keep the rest short."
)
CUT_OFF = "[The answer was cut off here, because it was too long.]"

_MOST_REPEATED = 400
"""How many characters of its last words a continuation may repeat."""
_NO_ACCIDENT = 8
"""So many bytes that come twice are a repeat, even if they are not whole words."""
_SAID_AGAIN = 0.9
"""A passage is left out when a later one has this share of its words."""
_WORD = r"[\w\u0900-\u0963\u0966-\u0e7f]+"
"""With the vowel signs of Indic scripts and Thai, without which a word falls into letters."""


@dataclass
class _Passage:
    text: str
    is_aside: bool
    """It came beside a tool call."""


def answer_of(run: Run) -> str:
    passages = _passages(run)
    kept = [passage.text for at, passage in enumerate(passages) if _is_meant(at, passages, run)]
    if len(kept) == 1:
        return kept[0]
    return "\n\n".join(filter(None, (run.visible(text).strip() for text in kept)))


def with_aside(aside: str, answer: str) -> str:
    """For an answer that came in a call, with more text beside it."""
    said = substance(without_reasoning(aside))[0]
    return f"{aside.strip()}\n\n{answer}" if said and not _is_said_in(said, answer) else answer


def marked_as_cut(text: str) -> str:
    closing_fence = "\n```" if _ends_in_code(text) else ""
    return f"{text.rstrip()}{closing_fence}\n\n{CUT_OFF}"


def _passages(run: Run) -> list[_Passage]:
    """Since the last point at which its words were delivered, or were sent back."""
    passages: list[_Passage] = []
    goes_on = False
    for message in run.exchange:
        if message.origin == "lint" and message.content == GO_ON:
            goes_on = True
        elif message.origin in ("lint", "resume"):
            passages = []
        elif message.role == "assistant":
            text = message.content
            if goes_on and passages:
                text = _continued(run.visible(passages.pop().text), run.visible(text))
            passages.append(_Passage(text, bool(message.tool_calls)))
            goes_on = False
    return passages


def _continued(start: str, rest: str) -> str:
    if len(start) >= _NO_ACCIDENT and rest.startswith(start[:_MOST_REPEATED]):
        return max(rest, start, key=len)  # It began again from the top.
    if _ends_in_code(start):
        rest = re.sub(r"\A\s*```\w+\n", "", rest)  # It opened the block again.
    ending, going_on = start.rstrip(), rest.lstrip(" \n.…")
    for size in range(min(_MOST_REPEATED, len(going_on)), 1, -1):
        if ending.endswith(going_on[:size]) and _is_repeat(ending, going_on, size):
            return ending + going_on[size:]
    return start + _gap(start, rest) + rest


def _gap(start: str, rest: str) -> str:
    """A new message rarely begins with its own space. Two letters may be one word, and get none."""
    if start[-1:].isspace() or _ends_in_code(start):
        return ""
    if re.match(r"(?:\d+[.)]|[-*]|#+) ", rest) and not start[-1:].isdigit():
        return "\n"
    is_new_sentence = start.endswith((".", "!", "?", ":")) and rest[:1].isupper()
    return " " if is_new_sentence or (start.endswith((",", ";")) and rest[:1].isalpha()) else ""


def _is_repeat(ending: str, going_on: str, size: int) -> bool:
    twice, before, after = going_on[:size], ending[-size - 1 : -size], going_on[size : size + 1]
    are_words = twice[0].isalnum() and before.isspace() and (" " in twice or not after.isalnum())
    return are_words or size_of(twice) >= _NO_ACCIDENT


def _ends_in_code(text: str) -> bool:
    return len(re.findall(r"(?m)^ *```", text)) % 2 == 1


def _is_meant(at: int, passages: list[_Passage], run: Run) -> bool:
    if not passages[at].is_aside:
        # An earlier answer in the exchange is one that was delivered, or that the caller gave.
        return at == len(passages) - 1
    if not (run.keeps_asides and passages[at].text):
        return False
    said, announces = substance(run.visible(passages[at].text))
    later = [run.visible(passage.text) for passage in passages[at + 1 :]]
    is_midway = at > 0 and len(later) > 1
    if not said or (announces and is_midway and len(said) < len(later[-1])):
        return False
    return not any(_is_said_in(said, text) for text in later)


def _is_said_in(said: str, text: str) -> bool:
    words = _words(said)
    return bool(words) and len(words & _words(text)) >= _SAID_AGAIN * len(words)


def _words(text: str) -> set[str]:
    return set(re.findall(_WORD, text.lower()))
