"""What people wrote and were sent. A history is what the model is shown, which is not the same."""

import re
import time
from collections.abc import Callable, Sequence
from typing import Literal, Self

from agent.messages import Message, Record
from agent.tools.masking import Masker
from channels.messages import Reply
from gateway.records import Entry, Letter

LONGEST_TEXT = 100_000
LONGEST_REFUSED_TEXT = 1000
"""No rate holds back what is refused."""

LetterState = Literal["sending", "held", "delivered", "dead"]


class TranscriptLine(Record):
    id: str
    """A message's reference, or a letter's id."""
    at: float
    address: str
    reply: Reply = Reply()
    """The words and buttons, and the files that we sent."""
    is_cut: bool = False
    is_withheld: bool = False
    """Its words are not kept, since an erasure that should reach them would not look here."""

    # A message.
    person: str = ""
    sender: str = ""
    attachments: tuple[str, ...] = ()

    # A letter.
    answers: tuple[str, ...] = ()
    unasked: bool = False
    quotes: str = ""
    state: LetterState | None = None
    detail: str = ""
    whole_as: Literal["", "file", "link"] = ""
    """How it went, if only its start went as a message."""
    start_chars: int = 0
    is_in_part: bool = False
    """Its state, short of "delivered", is that of only some of its parts."""

    @classmethod
    def of_message(cls, entry: Entry, *, is_refused: bool) -> Self:
        message, longest = entry.message, LONGEST_REFUSED_TEXT if is_refused else LONGEST_TEXT
        assert message
        return cls(
            id=entry.id,
            at=time.time(),
            address=message.address.key,
            reply=Reply(text=message.text[:longest], verbatim=True),
            is_cut=len(message.text) > longest,
            person=entry.actor.person,
            sender=entry.actor.id,
            attachments=tuple(file.name or file.kind for file in message.attachments),
        )

    @classmethod
    def of_letter(cls, letter: Letter) -> Self:
        text = letter.reply.text
        return cls(
            id=letter.id,
            at=letter.created_at,
            address=letter.to.address.key,
            reply=letter.reply.model_copy(update={"text": text[:LONGEST_TEXT]}),
            is_cut=len(text) > LONGEST_TEXT,
            answers=letter.answers,
            unasked=letter.unasked,
            quotes=letter.quotes,
            state="sending",
        )

    @property
    def row(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @property
    def is_letter(self) -> bool:
        return self.state is not None

    @property
    def is_request(self) -> bool:
        return not (self.is_letter or self.is_withheld or self.reply.text.startswith("/"))

    @property
    def texts(self) -> list[str]:
        """Its words. An approval shows arguments as JSON, where white space is escaped."""
        unescaped = re.sub(r"\\[nrt]", " ", self.reply.text)
        files = (file.name for file in self.reply.files)
        return [self.reply.text, unescaped, *self.attachments, *files]

    def masked(self, masker: Masker) -> Self:
        """A letter's secrets are masked only as it is sent."""
        reply = self.reply.model_copy(update={"text": masker.mask(self.reply.text)})
        return self.model_copy(update={"reply": reply})

    def withheld(self) -> Self:
        wordless = {"reply": Reply(), "attachments": (), "quotes": "", "is_cut": False}
        return self.model_copy(update=wordless | {"is_withheld": True})


def with_letters(
    lines: Sequence[TranscriptLine],
    chosen: Callable[[TranscriptLine], bool],
    erased: Sequence[Message] = (),
) -> list[TranscriptLine]:
    """The chosen lines, those of `erased` messages, and the letters that they led to."""
    asked = {each.id for each in erased} | {line.id for line in lines if chosen(line)}
    requests = {line.id for line in lines if line.is_request}
    texts = {each.content for each in erased if each.role == "assistant" and each.content}
    found, answering = [], False
    for line in lines:
        answering = line.id in asked if line.is_request else answering
        # An approved call's result, a reminder or a task's report names no request.
        is_loose = line.is_letter and requests.isdisjoint(line.answers)
        follows = is_loose and (answering or line.reply.text in texts)
        if follows or not asked.isdisjoint([line.id, *line.answers]):
            found.append(line)
    return found
