"""Clients send one act as several messages: a long paste, an album, a comment and its forwards."""

from typing import NamedTuple

from channels.messages import InboundMessage

MOMENT_SECONDS = 1.0
"""The parts that a client makes come within this of each other."""
TYPING_SECONDS = 10.0
"""A question that is typed under a file or a forward takes longer."""
FULL_ALBUM = 10
"""More files than that go as several albums."""
MOST_PARTS = 100
"""As many as Telegram forwards at once."""

_CUT_CHARS = 2000
"""Clients cut a paste at about 4,000 characters, or at a paragraph's end in the half before."""


class Shape(NamedTuple):
    """All that tells whether two messages belong together. It has none of their words."""

    sent_at: float
    album: str
    place_in_album: int
    is_partial: bool
    """More is likely to follow."""
    lacks_question: bool

    @classmethod
    def of(cls, message: InboundMessage, after: "Shape | None" = None) -> "Shape":
        has_file = any(file.kind != "audio" for file in message.attachments)
        lacks_question = message.forwarded or (has_file and not message.text)
        is_partial = lacks_question or bool(message.album) or len(message.text) >= _CUT_CHARS
        album = "" if message.forwarded else message.album
        place = after.place_in_album + 1 if after and album and after.album == album else 1
        return cls(message.sent_at or 0, album, place, is_partial, lacks_question)

    def leads_to(self, message: InboundMessage) -> bool:
        """For one sender's next message in a room, where not all that they write is for the bot."""
        later = Shape.of(message)
        if self.album and later.album and self.place_in_album < FULL_ALBUM:
            return self.album == later.album
        is_question = message.addressed and self.lacks_question
        longest = TYPING_SECONDS if is_question else MOMENT_SECONDS + 1  # Dates are whole seconds.
        is_soon = abs(later.sent_at - self.sent_at) <= longest
        return is_soon and (self.is_partial or later.is_partial)
