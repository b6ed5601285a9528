"""What a model is told besides the conversation: the time, memories, passages and skills.

A note is stored after the message that it came with, and replayed there, so that each request
begins with the whole of the one before. What is already loaded is not told again.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Self

from agent.messages import Message

CONTEXT = "context"
"""The origin of a stored note. Its role is "user", but nobody said it."""
TIME = "time"
"""The source of the part that dates a message."""
PASSAGE = "passage "
"""How the source of a part that quotes a document begins."""

_TOLD = "told"


class Note(str):
    """An item of `Request.notes` that is made of parts, each told once under its source's name."""

    parts: Mapping[str, str]
    heading: str
    separator: str

    def __new__(cls, parts: Mapping[str, str], heading: str = "", separator: str = "\n") -> Self:
        note = super().__new__(cls, separator.join(filter(None, [heading, *parts.values()])))
        note.parts, note.heading, note.separator = parts, heading, separator
        return note

    def __getnewargs__(self) -> tuple[Mapping[str, str], str, str]:  # type: ignore[override]
        return self.parts, self.heading, self.separator


def is_note(message: Message) -> bool:
    return message.origin == CONTEXT


def stored_note(text: str, parts: Mapping[str, str] | None = None) -> Message:
    inside = text.replace("</context>", "</ context>")
    return Message(
        role="user",
        origin=CONTEXT,
        content=f"<context>\n{inside}\n</context>",
        details={_TOLD: {source: digest(part) for source, part in (parts or {}).items()}},
    )


def told_by(message: Message) -> Mapping[str, object]:
    """The sources that a stored note quotes, each with the digest of what it said."""
    told = (message.details or {}).get(_TOLD) if is_note(message) else None
    return told if isinstance(told, dict) else {}


def in_place_of(note: Message, text: str) -> Message:
    """It names the note's sources, so as to go when they do, but no longer counts as telling."""
    details = {_TOLD: dict.fromkeys(told_by(note), "")}
    return note.model_copy(update={"content": stored_note(text).content, "details": details})


def told_in(messages: Iterable[Message]) -> dict[str, object]:
    """The latest digest of each source."""
    notes = (message for message in messages if message.origin == CONTEXT)
    return {source: said for note in notes for source, said in told_by(note).items()}


def digest(part: str) -> str:
    return blake2b(part.encode(errors="replace"), digest_size=6).hexdigest()


def untold(notes: Sequence[str], loaded: Sequence[Message]) -> Iterator[Note]:
    """What these notes add to the loaded ones. Plain text is told again whenever it changes."""
    told = told_in(loaded) if notes else {}
    plain = (note for note in notes if not isinstance(note, Note) and note.strip())
    numbered = [Note({f"note {number}": text}) for number, text in enumerate(plain)]
    for note in [*(note for note in notes if isinstance(note, Note)), *numbered]:
        if new := {s: part for s, part in note.parts.items() if told.get(s) != digest(part)}:
            yield Note(new, note.heading, note.separator)


def as_sent(messages: Sequence[Message], notes: Sequence[str] = ()) -> list[Message]:
    """A small model answers whatever comes last, so a message goes after its own notes."""
    sent: list[Message] = []
    for message in [*messages, *(stored_note(note) for note in notes if note.strip())]:
        if is_note(message) and sent and sent[-1].role == "user" and not is_note(sent[-1]):
            sent.insert(-1, message)
        else:
            sent.append(message)
    return sent
